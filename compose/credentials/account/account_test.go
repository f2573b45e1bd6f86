package account_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/credentials/account"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	issuer   = "https://id.example"
	endpoint = `
endpoint:
  public_url: https://tools.example/mcp
  state: {file: state.db, key: [the-first-key-of-thirty-two-bytes]}
  auth: {sign_in: {issuer: "` + issuer + `", client_id: attache}}`
	mcpServer = "name: git\negress: {hosts: ['*.example']}\nupstream: {url: 'https://mcp.example/v1/mcp'}\n"
	declared  = mcpServer + `credentials:
  account: {authorize_url: "https://as.example/authorize?tenant=7", token_url: "https://as.example/token", client_id: app, scopes: [repo]}` + endpoint
	link = "https://tools.example/attache/accounts/git?for="
)

var ann, bob = &compose.Caller{Issuer: issuer, Subject: "ann"}, &compose.Caller{Issuer: issuer, Subject: "bob"}

// service is a token endpoint whose tokens are numbered and last an hour, and whose refresh tokens work once.
type service struct {
	mu     sync.Mutex
	issued int
	// refusal, where set, is the status and body of every answer.
	refusal string
	form    url.Values
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := r.PostFormValue("refresh_token")
	s.form = r.PostForm
	switch {
	case s.refusal != "":
		respond(w, s.refusal)
	case used != "" && used != fmt.Sprint("refresh-", s.issued):
		respond(w, `400 {"error":"invalid_grant"}`)
	default:
		s.issued++
		fmt.Fprintf(w, `{"access_token":"token-%d","refresh_token":"refresh-%[1]d","expires_in":"3600"}`, s.issued)
	}
}

func respond(w http.ResponseWriter, answer string) {
	var status int
	_, _ = fmt.Sscan(answer, &status)
	w.WriteHeader(status)
	io.WriteString(w, answer[min(4, len(answer)):])
}

// replica is one compilation of a file.
type replica struct {
	*account.Account
	t           *testing.T
	credentials *credentials.Credentials
}

func newReplica(t *testing.T, file string, store state.Store, handler http.HandlerFunc) replica {
	t.Helper()
	env := composetest.Env(t, file)
	env.Store, env.Transport = store, &composetest.Upstream{Handler: handler}
	creds := credentials.New(t.Context(), env)
	if report := configtest.Report(env.Problems); report != "" {
		t.Fatal(report)
	}
	return replica{account.Of(creds), t, creds}
}

// begin returns the query that the service is sent.
func (r replica) begin(caller *compose.Caller) url.Values {
	r.t.Helper()
	address, err := r.Begin(r.t.Context(), caller)
	if err != nil {
		r.t.Fatal(err)
	}
	_, query, _ := strings.Cut(address, "?")
	values, _ := url.ParseQuery(query)
	return values
}

func (r replica) connect(caller *compose.Caller) url.Values {
	r.t.Helper()
	sent := r.begin(caller)
	if err := r.Finish(r.t.Context(), caller, url.Values{"state": sent["state"], "code": {"code"}}); err != nil {
		r.t.Fatal(err)
	}
	return sent
}

// expect checks the Authorization header that a caller gets, or else the error.
func (r replica) expect(caller *compose.Caller, want string) http.Header {
	r.t.Helper()
	header, err := r.credentials.Headers(r.t.Context(), &compose.Call{Caller: caller})
	if got := fmt.Sprint(header.Get("Authorization"), err); !strings.Contains(got, want) {
		r.t.Errorf("%s got %q, want %q", caller.Subject, got, want)
	}
	return header
}

func TestConnectingByOAuth(t *testing.T) {
	at := &service{}
	r := newReplica(t, declared, state.NewMemory(), at.ServeHTTP)
	sent := r.connect(ann)
	challenge := sha256.Sum256([]byte(at.form.Get("code_verifier")))
	want := url.Values{
		"tenant": {"7"}, "response_type": {"code"}, "client_id": {"app"}, "scope": {"repo"}, "state": sent["state"],
		"redirect_uri":   {"https://tools.example/attache/accounts/git/callback"},
		"code_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])}, "code_challenge_method": {"S256"},
	}
	if sent.Encode() != want.Encode() {
		t.Errorf("the service was sent %v, want %v", sent, want)
	}
	r.expect(ann, "Bearer token-1")
	r.expect(bob, link)
	r.expect(&compose.Caller{Issuer: "https://other.example", Subject: "ann"}, "only a user who signs in")
	r.expect(&compose.Caller{Accounts: map[string]string{"git": "given"}}, "Bearer given")
	r.expect(&compose.Caller{Accounts: map[string]string{}}, "--account git=TOKEN")
}

func TestAWrongAnswerConnectsNothing(t *testing.T) {
	at := &service{}
	r := newReplica(t, declared, state.NewMemory(), at.ServeHTTP)
	for _, test := range []struct {
		as                  *compose.Caller
		reply, refusal, say string
	}{
		{ann, "code=c&state=other", "", "not the answer to your latest try"},
		{ann, "code=c", "", "not the answer to your latest try"},
		{bob, "code=c&state=STATE", "", "not the answer to your latest try"},
		{ann, "error=access_denied&state=STATE", "", "You did not allow access"},
		{ann, "error=invalid_scope&state=STATE", "", "that it said invalid_scope."},
		{ann, "error=call+555+now&state=STATE", "", "whoever runs this server."},
		{ann, "code=c&state=STATE", `400 {"error":"invalid_grant"}`, "did not accept its code"},
	} {
		at.refusal = test.refusal
		reply, _ := url.ParseQuery(strings.ReplaceAll(test.reply, "STATE", r.begin(ann).Get("state")))
		if mistake, _ := errors.AsType[account.Mistake](r.Finish(t.Context(), test.as, reply)); !strings.Contains(string(mistake), test.say) {
			t.Errorf("%s: got %q, want %q", test.reply, mistake, test.say)
		}
		r.expect(test.as, link)
	}
	at.refusal = ""
	used := url.Values{"state": r.connect(ann)["state"], "code": {"code"}}
	if err := r.Finish(t.Context(), ann, used); err == nil || at.issued != 1 {
		t.Errorf("an answer was taken twice: %v", err)
	}
	var err error
	for range 10 {
		_, err = r.Begin(t.Context(), ann)
	}
	if err == nil {
		t.Error("attempts are not bounded")
	}
	r.begin(bob)
}

func TestReplicasRefreshOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		at, store := &service{}, state.NewMemory()
		slowly := func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			at.ServeHTTP(w, r)
		}
		replicas := []replica{newReplica(t, declared, store, slowly), newReplica(t, declared, store, slowly)}
		replicas[0].connect(ann)
		for round := range 3 {
			time.Sleep(2 * time.Hour)
			var calls sync.WaitGroup
			for i := range 20 {
				calls.Go(func() { replicas[i%2].expect(ann, fmt.Sprint("Bearer token-", round+2)) })
			}
			calls.Wait()
		}

		time.Sleep(2 * time.Hour)
		leaving, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, _ = replicas[0].credentials.Headers(leaving, &compose.Call{Caller: ann})
		replicas[1].expect(ann, "Bearer token-5")

		time.Sleep(2 * time.Hour)
		time.AfterFunc(time.Second/2, func() { _ = replicas[1].Disconnect(t.Context(), ann) })
		replicas[0].expect(ann, link)
	})
}

func TestWhatBecomesOfARefreshThatFails(t *testing.T) {
	for _, test := range []struct {
		refusal       string
		after         time.Duration
		then, finally string
	}{
		{`400 {"error":"invalid_grant"}`, 2 * time.Hour, link, link},
		{`401 {"error":"invalid_client"}`, 2 * time.Hour, link, "token-2"},
		{`200 {"error":"bad_refresh_token"}`, 2 * time.Hour, link, "token-2"},
		{`503`, 2 * time.Hour, "try again shortly", "token-2"},
		{`503`, 59 * time.Minute, "token-1", "token-2"},
	} {
		synctest.Test(t, func(t *testing.T) {
			at := &service{}
			r := newReplica(t, declared, state.NewMemory(), at.ServeHTTP)
			r.connect(ann)
			time.Sleep(test.after)
			at.refusal = test.refusal
			r.expect(ann, test.then)
			at.refusal = ""
			r.expect(ann, test.then) // the failure stands for a moment
			if since, _ := r.Connected(t.Context(), ann); since.IsZero() != (test.then == link) {
				t.Errorf("%s: the page says that it is connected since %v", test.refusal, since)
			}
			time.Sleep(time.Minute)
			r.expect(ann, test.finally)
		})
	}
}

func TestATokenThatTheUpstreamRefuses(t *testing.T) {
	at := &service{}
	r := newReplica(t, declared, state.NewMemory(), at.ServeHTTP)
	r.connect(ann)
	first := r.expect(ann, "token-1")
	for range 2 { // a late 401 is about a token that has been replaced
		r.credentials.Forget(ann, first)
		r.expect(ann, "token-2")
	}

	r = newReplica(t, mcpServer+"credentials: {account: {ask: Your key}}"+endpoint, state.NewMemory(), nil)
	for key, taken := range map[string]bool{" ": false, "two\nlines": false, strings.Repeat("k", 9000): false, " typed\r\n": true} {
		if err := r.SaveKey(t.Context(), ann, key); (err == nil) != taken {
			t.Errorf("the key %.20q: %v", key, err)
		}
	}
	r.credentials.Forget(ann, r.expect(ann, "Bearer typed<nil>"))
	r.expect(ann, link)
}

// watchedStore keeps every value that is written.
type watchedStore struct {
	state.Store
	written []byte
}

func (s *watchedStore) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	s.written = append(append(s.written, key...), value...)
	return s.Store.Swap(ctx, key, old, value, ttl)
}

func TestAnAccountOpensOnlyUnderItsKeyAndItsTerms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		at, store := &service{}, &watchedStore{Store: state.NewMemory()}
		changed := func(old, fresh string) replica {
			return newReplica(t, strings.Replace(declared, old, fresh, 1), store, at.ServeHTTP)
		}
		changed("", "").connect(ann)
		if written := string(store.written); written == "" || strings.Contains(written, "token-1") || strings.Contains(written, "refresh-1") {
			t.Errorf("the store holds %q", written)
		}
		changed("as.example/token", "other.example/token").expect(ann, link)
		changed("[repo]", "[repo, admin]").expect(ann, link)
		changed("client_id: app", "client_id: app, client_secret: new").expect(ann, "token-1")
		changed("the-first", "the-other").expect(ann, link)

		time.Sleep(80 * 24 * time.Hour)
		changed("[the-first", "[the-other-key-of-thirty-two-bytes, the-first").expect(ann, "token-2")
		time.Sleep(80 * 24 * time.Hour)
		changed("the-first", "the-other").expect(ann, "token-3")
		time.Sleep(91 * 24 * time.Hour)
		changed("the-first", "the-other").expect(ann, link)
	})
}

func TestAHostFromTheEnvironmentIsNotHiddenInALink(t *testing.T) {
	t.Setenv("PUBLIC_HOST", "tools.example")
	env := composetest.Env(t, strings.Replace(declared, "tools.example", "${env.PUBLIC_HOST}", 1))
	if shown := env.Tree.Secrets.Hide(link); shown != link {
		t.Errorf("the link is shown as %s", shown)
	}
}

func TestSettingsThatCannotWork(t *testing.T) {
	rest := "egress: {hosts: [a.example]}\ntools: [{name: t, http: {url: 'https://a.example'}}]\n"
	composetest.OneProblem(t, [][2]string{
		{rest + "credentials: {account: {}}", "only a server with upstream.url can discover them"},
		{rest + "credentials: {account: {token_url: 'https://a.example'}}", "needs all of authorize_url, token_url and client_id"},
		{rest + "credentials: {account: {ask: Key, scopes: [a]}}", "scopes cannot be used with ask"},
		{mcpServer + "credentials: {account: {client_secret: s}}", "client_secret has no effect without client_id"},
		{mcpServer + "credentials: {account: {parameters: {state: s}}}", "attache sets state itself"},
	})
	for file, want := range map[string]string{
		mcpServer + "credentials: {account: {}}":            "account needs endpoint.auth.sign_in",
		strings.Replace(declared, "file: state.db,", "", 1): "connected again after a restart",
	} {
		env := composetest.Env(t, file)
		credentials.New(t.Context(), env)
		if report := configtest.Report(env.Problems); !strings.Contains(report, want) {
			t.Errorf("got %q, want %q", report, want)
		}
	}
}
