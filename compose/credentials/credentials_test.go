package credentials_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/lease"
)

const (
	client   = `token_url: "https://id.test/token", client_id: app, client_secret: "s3cr3t+"`
	shared   = `{client_credentials: {` + client + `, scopes: [a, b], resource: "urn:api"}}`
	exchange = `{token_exchange: {` + client + `, audience: api}}`
	vault    = `{lookup: {http: {url: "https://id.test/keys/${principal.sub}"}, ttl: 1m, missing: Connect first.}, headers: {x-key: "k ${result.key}"}}`
)

var (
	ada = &compose.Caller{Issuer: "i", Subject: "ada", Token: "adas-token", Claims: jsontext.Value(`{"team":"pay","bad":"a\nb"}`)}
	bob = &compose.Caller{Issuer: "i", Subject: "bob", Token: "bobs-token"}
)

// service answers in process, so that synctest's clock covers it. It counts its requests.
type service struct {
	handle   func(w http.ResponseWriter, r *http.Request, count int32)
	requests atomic.Int32
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	s.handle(recorder, r, s.requests.Add(1))
	return recorder.Result(), nil
}

func issue(w http.ResponseWriter, r *http.Request, count int32) {
	fmt.Fprintf(w, `{"access_token":"token-%d%s","token_type":"Bearer","expires_in":100}`, count, r.PostFormValue("subject_token"))
}

func load(t *testing.T, block string, to http.RoundTripper) *compose.Env {
	env := composetest.Env(t, "egress: {hosts: [api.test, id.test]}\ntools: [{name: t, http: {url: 'https://api.test'}}]\ncredentials: "+block)
	env.Transport = to
	return env
}

func compile(t *testing.T, block string, to http.RoundTripper) *credentials.Credentials {
	t.Helper()
	env := load(t, block, to)
	c := credentials.New(t.Context(), env)
	if env.Problems.Failed() {
		t.Fatal(configtest.Report(env.Problems))
	}
	return c
}

func expect(t *testing.T, c *credentials.Credentials, caller *compose.Caller, want string) http.Header {
	t.Helper()
	headers, err := c.Headers(t.Context(), &compose.Call{Caller: caller})
	got := strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(headers), "map["), "]")
	if err != nil {
		got = err.Error()
	}
	if got != want {
		t.Errorf("got %s; want %s", got, want)
	}
	return headers
}

func TestHeadersAndIdentity(t *testing.T) {
	t.Parallel()
	for block, want := range map[string]struct {
		headers   string
		perCaller bool
	}{
		`{headers: {x-key: k}}`:               {"X-Key:[k]", false},
		`{basic: {username: u, password: p}}`: {"Authorization:[Basic dTpw]", false},
		`{headers: {a: "${principal.claims.team}", b: "${?principal.claims.no}"}}`: {"A:[pay]", true},
		`{headers: {a: "${principal.token}"}}`:                                     {"A:[adas-token]", true},
		`{headers: {a: "${principal.claims.bad}"}}`:                                {"credentials: header A would hold a control character", true},
		`{headers: {a: "${principal.claims.no}"}}`:                                 {"credentials: header A reads a value that is not there", true},
		shared:   {"Authorization:[Bearer token-1]", false},
		exchange: {"Authorization:[Bearer token-1adas-token]", true},
		`{client_credentials: {` + client + `}, headers: {a: "${result.token_type} ${result.access_token}"}}`: {"A:[Bearer token-1]", false},
	} {
		c := compile(t, block, &service{handle: issue})
		expect(t, c, ada, want.headers)
		if c.PerCaller() != want.perCaller || (c.Identity(ada) != c.Identity(bob)) != want.perCaller {
			t.Errorf("%s: per caller %v, identities %q and %q", block, c.PerCaller(), c.Identity(ada), c.Identity(bob))
		}
	}
}

func TestLoadErrors(t *testing.T) {
	t.Parallel()
	for block, want := range map[string]string{
		`{headers: {a: "${result.x}"}}`:                                          `"result" does not exist here`,
		`{headers: {a: "${args.x}"}}`:                                            `"args" does not exist here`,
		`{headers: {host: h}}`:                                                   `cannot be set`,
		`{client_credentials: {` + client + `}, headers: {a: b}}`:                `no header reads result`,
		`{client_credentials: {token_url: "https://id.tset/t", client_id: app}}`: `test.yaml:3:47: token_url: id.tset is not in egress.hosts; did you mean "id.test"?`,
		`{client_credentials: {` + client + `, resource: api}}`:                  `resource: expected an absolute URI`,
		`{headers: {a: "${principal.sub}\n"}}`:                                   `a: a header would hold a control character`,
		`{lookup: {}}`:                                                           `needs headers`,
	} {
		env := load(t, block, nil)
		credentials.New(t.Context(), env)
		if got := configtest.Report(env.Problems); !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", block, got, want)
		}
	}
}

func TestTokenRequests(t *testing.T) {
	t.Parallel()
	var seen []string
	formOnly := &service{handle: func(w http.ResponseWriter, r *http.Request, count int32) {
		id, secret, basic := r.BasicAuth()
		_ = r.ParseForm()
		seen = append(seen, id+":"+secret+" "+r.PostForm.Encode())
		if basic {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		issue(w, r, count)
	}}
	expect(t, compile(t, shared, formOnly), ada, "Authorization:[Bearer token-2]")
	expect(t, compile(t, exchange, formOnly), ada, "Authorization:[Bearer token-4adas-token]")
	const access = "urn%3Aietf%3Aparams%3Aoauth%3Atoken-type%3Aaccess_token"
	for i, want := range []string{
		"app:s3cr3t%2B grant_type=client_credentials&resource=urn%3Aapi&scope=a+b",
		": client_id=app&client_secret=s3cr3t%2B&grant_type=client_credentials&resource=urn%3Aapi&scope=a+b",
		"app:s3cr3t%2B audience=api&grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Atoken-exchange" +
			"&requested_token_type=" + access + "&subject_token=adas-token&subject_token_type=" + access,
	} {
		if seen[i] != want {
			t.Errorf("request %d:\n got %s\nwant %s", i, seen[i], want)
		}
	}
}

func TestOnBehalfOfWithParameters(t *testing.T) {
	t.Parallel()
	echo := &service{handle: func(w http.ResponseWriter, r *http.Request, _ int32) {
		_ = r.ParseForm()
		fmt.Fprintf(w, `{"access_token":%q}`, r.PostForm.Encode())
	}}
	const grant = "assertion=adas-token&grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer"
	for keys, want := range map[string]string{
		`scopes: User.Read`: grant + "&requested_token_use=on_behalf_of&scope=User.Read",
		`parameters: {requested_token_use: "", tenant: acme}`: grant + "&tenant=acme",
	} {
		c := compile(t, `{jwt_bearer: {`+client+`, `+keys+`}}`, echo)
		expect(t, c, ada, "Authorization:[Bearer "+want+"]")
		expect(t, c, &compose.Caller{Peer: "agent"}, "this server acts with the caller's own access token, and the request has none")
	}
}

func TestAFailingSourceIsAskedEverLessOften(t *testing.T) {
	t.Parallel()
	for retryAfter, want := range map[string]string{"": "[0 1 2 4 8 16 32 62 92]", "45": "[0 45 90]"} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var asked []int
			c := compile(t, exchange, &service{handle: func(w http.ResponseWriter, r *http.Request, _ int32) {
				if r.PostFormValue("subject_token") == bob.Token {
					issue(w, r, 0)
					return
				}
				asked = append(asked, int(time.Since(start).Seconds()))
				w.Header().Set("Retry-After", retryAfter)
				w.WriteHeader(http.StatusTooManyRequests)
			}})
			for range 100 {
				expect(t, c, ada, "credentials.token_exchange: the token endpoint answered HTTP 429")
				time.Sleep(time.Second)
			}
			expect(t, c, bob, "Authorization:[Bearer token-0bobs-token]")
			if fmt.Sprint(asked) != want {
				t.Errorf("with Retry-After %q it was asked at %v s, want %s", retryAfter, asked, want)
			}
		})
	}
}

func TestFailuresQuoteNoBody(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		block      string
		status     int
		body, want string
	}{
		{shared, 400, `{"error":"invalid_scope","error_description":"private"}`, "credentials.client_credentials: the token endpoint answered HTTP 400, invalid_scope"},
		{shared, 500, `{"error":"private"}`, "credentials.client_credentials: the token endpoint answered HTTP 500"},
		{shared, 200, `private`, "credentials.client_credentials: the token endpoint's answer is not JSON with an access_token"},
		{exchange, 200, `{"access_token":"private","token_type":"N_A"}`, "credentials.token_exchange: the token endpoint's token_type is not Bearer, so credentials.headers must say how to send the token"},
		{shared, 200, strings.Repeat(" ", 64<<10), "credentials.client_credentials: the token endpoint's answer is not JSON with an access_token"},
		{exchange, 200, strings.Repeat(" ", 64<<10+1), "credentials.token_exchange: the token endpoint's answer (HTTP 200) is over 64KiB"},
		{vault, 403, `private`, "credentials.lookup: the service answered HTTP 403 Forbidden"},
		{vault, 404, `private`, "Connect first."},
		{vault, 0, ``, "credentials: internal error"}, // the recorder panics at this status
	} {
		expect(t, compile(t, test.block, &service{handle: func(w http.ResponseWriter, _ *http.Request, _ int32) {
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		}}), ada, test.want)
	}
}

func TestTokensAreRefreshedEarly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		issuer := &service{handle: func(w http.ResponseWriter, r *http.Request, count int32) {
			if down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			issue(w, r, count)
		}}
		c := compile(t, shared, issuer)
		for _, step := range []struct {
			wait     time.Duration
			down     bool
			want     string
			requests int32
		}{
			{0, false, "Authorization:[Bearer token-1]", 1},
			{79, false, "Authorization:[Bearer token-1]", 1},
			{2, false, "Authorization:[Bearer token-1]", 2},
			{0, false, "Authorization:[Bearer token-2]", 2},
			{81, true, "Authorization:[Bearer token-2]", 3},
			{1, true, "Authorization:[Bearer token-2]", 3},
			{14, true, "credentials.client_credentials: the token endpoint answered HTTP 503", 4},
			{0, false, "Authorization:[Bearer token-5]", 5},
		} {
			time.Sleep(step.wait * time.Second)
			down.Store(step.down)
			expect(t, c, bob, step.want)
			synctest.Wait()
			if issuer.requests.Load() != step.requests {
				t.Errorf("%+v: %d requests", step, issuer.requests.Load())
			}
		}
	})
}

func TestConcurrentCallsShareAFetchThatOutlivesTheFirst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := compile(t, shared, &service{handle: func(w http.ResponseWriter, r *http.Request, count int32) {
			if compose.Sleep(r.Context(), 2*time.Second) == nil {
				issue(w, r, count)
			}
		}})
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.Headers(impatient, &compose.Call{Caller: ada}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the first call gave %v", err)
		}
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() { expect(t, c, bob, "Authorization:[Bearer token-1]") })
		}
		group.Wait()
	})
}

func TestCallersNeverShareTheirOwn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := compile(t, vault, &service{handle: func(w http.ResponseWriter, r *http.Request, count int32) {
			fmt.Fprintf(w, `{"key":"%s-%d"}`, r.URL.Path, count)
		}})
		expect(t, c, ada, "X-Key:[k /keys/ada-1]")
		expect(t, c, bob, "X-Key:[k /keys/bob-2]")
		expect(t, c, &compose.Caller{Issuer: "other", Subject: "bob"}, "X-Key:[k /keys/bob-3]")
		expect(t, c, ada, "X-Key:[k /keys/ada-1]")
		time.Sleep(time.Minute)
		expect(t, c, ada, "X-Key:[k /keys/ada-4]")
		for _, anonymous := range []*compose.Caller{nil, {}} {
			if _, err := c.Headers(t.Context(), &compose.Call{Caller: anonymous}); !errors.As(err, new(*credentials.MissingError)) {
				t.Errorf("an anonymous caller got %v", err)
			}
		}
	})
}

func TestForgetDropsOnlyTheRefusedToken(t *testing.T) {
	t.Parallel()
	c := compile(t, shared, &service{handle: issue})
	refused := expect(t, c, ada, "Authorization:[Bearer token-1]")
	for range 2 {
		if !c.Forget(ada, refused) {
			t.Error("Forget says that there is no other token")
		}
		expect(t, c, ada, "Authorization:[Bearer token-2]")
	}
	if compile(t, `{basic: {username: u}}`, nil).Forget(ada, refused) {
		t.Error("Forget says that a fixed credential may change")
	}
}

func TestAReloadKeepsTokensWhoseSettingsAreTheSame(t *testing.T) {
	t.Parallel()
	issuer, lease := &service{handle: issue}, new(lease.Pool).New()
	defer lease.Close()
	for _, step := range [][2]string{{shared, "1"}, {"\n  " + shared, "1"}, {strings.Replace(shared, "a, b", "a", 1), "2"}} {
		env := load(t, step[0], issuer)
		env.Lease = lease
		expect(t, credentials.New(t.Context(), env), ada, "Authorization:[Bearer token-"+step[1]+"]")
	}
}

func TestWhatIsSentBecomesASecretOfTheCall(t *testing.T) {
	t.Parallel()
	answer := &service{handle: func(w http.ResponseWriter, _ *http.Request, _ int32) {
		fmt.Fprint(w, `{"access_token":"private","key":"private","token_type":"Bearer","region":"west"}`)
	}}
	for block, text := range map[string]string{
		shared: "private", vault: "private", `{headers: {authorization: Token private}}`: "private",
		`{basic: {username: u, password: private}}`: "private", `{basic: {username: user, password: p}}`: "dXNlcjpw",
	} {
		c := compile(t, block, answer)
		for range 2 { // the second call finds it cached
			call := &compose.Call{Caller: ada}
			if _, err := c.Headers(t.Context(), call); err != nil {
				t.Fatal(err)
			}
			if got := call.Secrets.Hide("Bearer west " + text); got != "Bearer west ${credentials}" {
				t.Errorf("%s: got %q", block, got)
			}
		}
	}
}

func TestOneCallersRefusalIsNoFaultOfTheSource(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		block, code string
		want        health.State
	}{
		{exchange, "invalid_grant", health.Unknown}, {exchange, "invalid_request", health.Unknown},
		{exchange, "invalid_client", health.Failing}, {exchange, "invalid_scope", health.Failing}, {shared, "invalid_grant", health.Failing},
	} {
		env := load(t, c.block, &service{handle: func(w http.ResponseWriter, _ *http.Request, _ int32) {
			http.Error(w, `{"error":"`+c.code+`"}`, http.StatusBadRequest)
		}})
		env.Health = health.New(zap.NewNop(), env.Tree.Secrets.Hide)
		_, err := credentials.New(t.Context(), env).Headers(t.Context(), &compose.Call{Caller: ada})
		if got := env.Health.Status(health.Credentials, env.Name()).State; err == nil || got != c.want {
			t.Errorf("%s, %s: %v, and the source is %s", c.block, c.code, err, got)
		}
	}
}
