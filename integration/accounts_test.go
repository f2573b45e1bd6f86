package integration

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
)

// accountsFile has a server for each way to connect. The tracker is another attache, with its own sign-in.
const accountsFile = `
name: acme
endpoint:
  public_url: %s
  state: {file: state.db, key: %s}
  audit: {file: audit.jsonl}
  toolsets: {code: {only: ["keys_*"], discovery: code}}
  auth: {sign_in: %s, tokens: {token: a-static-token, sub: robot}}
tools:
  - {name: thrice, steps: [{name: each, for_each: [1, 2, 3], tool: {name: keys_me}}]}
mounts:
  - prefix: keys
    egress: {hosts: ["127.0.0.1:*"], allow_private: true}
    credentials: {account: {ask: Your API key}, headers: {x-api-key: "${result.token}"}}
    tools: [{name: me, http: {url: %q}}, {name: about, static: needs no account}]
  - prefix: tracker
    only: [who]
    egress: {hosts: ["127.0.0.1:*"], allow_private: true}
    upstream: {url: %q}
    credentials: {account: {}}
  - name: notes
    upstream: {command: [%q], env: {SDKSERVER_KEY: "${result.token} of ${principal.sub}"}, tools: {only: [key]}}
    credentials: {account: {ask: Your notes key}}
`

const takesLinks = `{"elicitation":{"url":{}}}`

var accountLink = regexp.MustCompile(`http://\S+/attache/accounts/\w+\?for=[\w-]+`)

type accountsRig struct {
	*harness.Gateway
	tracker *harness.Gateway
	api     *harness.Backend
}

// accountUser is someone with a browser and a signed-in client.
type accountUser struct {
	harness.Client
	*harness.Browser
}

func (r accountsRig) user(t *testing.T, name string) accountUser {
	browser := harness.NewBrowser(t, name)
	return accountUser{r.SignIn(t, browser), browser}
}

func (u accountUser) typeKey(link, key string) harness.Page {
	return u.Press(u.Get(link), "Connect", url.Values{"key": {key}})
}

func (u accountUser) linkOf(t *testing.T, tool string) string {
	t.Helper()
	reply := u.Call(t, tool, "")
	reply.ExpectFailure(t, "Give the user this link")
	return accountLink.FindString(reply.Text())
}

func TestAccounts(t *testing.T) {
	t.Parallel()
	provider := harness.NewProvider(t)
	r := accountsRig{api: harness.NewBackend(t, func(w http.ResponseWriter, request *http.Request) {
		key := request.Header.Get("X-Api-Key")
		if key == "revoked-key" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, strings.ToUpper(key))
	})}
	r.tracker = harness.RunPublic(t, fmt.Sprintf("tools: [{name: who, static: '${principal.sub}'}]\nendpoint: {public_url: %s, state: {key: another-%s}, auth: {sign_in: %s}}",
		harness.OwnURL, harness.StateKey, provider.SignIn()))
	r.Gateway = harness.RunPublic(t, fmt.Sprintf(accountsFile,
		harness.OwnURL, harness.StateKey, provider.SignIn(), r.api.URL, r.tracker.URL, harness.Build(t, "./integration/sdkserver")))

	t.Run("a client that takes no links", r.linkInResult)
	t.Run("a client that takes links", r.linkByElicitation)
	t.Run("a client that takes tasks", r.linkInTask)
	t.Run("a discovered upstream", r.discovered)
	t.Run("a child for each caller", r.children)
	t.Run("commands", r.commands)

	for _, kept := range []string{r.Logs(), contentOf(t, filepath.Join(r.Dir, "audit.jsonl")), contentOf(t, filepath.Join(r.Dir, "state.db"))} {
		if strings.Contains(kept, "key-of-") {
			t.Errorf("a key can be read in: %.3000q", kept)
		}
	}
}

func (r accountsRig) linkInResult(t *testing.T) {
	ann, bob := r.user(t, "ann"), r.user(t, "bob")
	ann.Call(t, "keys_about", "").ExpectText(t, "needs no account")
	r.As("a-static-token").Call(t, "keys_me", "").ExpectFailure(t, "only a user who signs in")
	link := ann.linkOf(t, "keys_me")
	if len(r.api.Received()) > 0 {
		t.Error("a request was sent without an account")
	}

	if page := bob.Get(link); page.Status != http.StatusForbidden || !strings.Contains(page.Text(), "not made for you") {
		t.Errorf("bob opened ann's link: HTTP %d %s", page.Status, page.Text())
	}
	r.Await(t, "the refusal is audited", func() bool {
		return strings.Contains(contentOf(t, filepath.Join(r.Dir, "audit.jsonl")), "the link was made for another caller")
	})
	if page := ann.Browser.Post(r.Origin()+"/attache/accounts/keys/connect", url.Values{"key": {"planted"}}); page.Status != http.StatusForbidden {
		t.Errorf("a form from elsewhere got HTTP %d", page.Status)
	}
	harness.ExpectContains(t, ann.typeKey(link, " ").Text(), "Nothing was entered")
	if page := ann.typeKey(link, "key-of-ann"); !strings.Contains(page.Text(), "Connected on") || strings.Contains(page.HTML, "key-of-ann") {
		t.Errorf("after the key, the page is: %s", page.HTML)
	}
	ann.Call(t, "keys_me", "").ExpectText(t, "KEY-OF-ANN")

	bob.typeKey(bob.linkOf(t, "keys_me"), "revoked-key")
	bob.linkOf(t, "keys_me")

	list := ann.Get(r.Origin() + "/attache/accounts")
	harness.ExpectContains(t, list.Text(), "keys Connected", "tracker Not connected", "Harness")
	list = ann.Press(list, "Disconnect", nil)
	ann.linkOf(t, "keys_me")
	harness.ExpectContains(t, ann.Press(list, "Disconnect", nil).Text(), "keys Not connected", "No client is signed in")
}

func (r accountsRig) linkByElicitation(t *testing.T) {
	for _, era := range harness.Eras {
		const thrice = `["KEY-OF-SDK","KEY-OF-SDK","KEY-OF-SDK"]`
		for tool, want := range map[string]string{"keys_me": "KEY-OF-SDK", "thrice": thrice, "run_code": thrice} {
			u, links, args := r.user(t, era+tool), make(chan string, 3), map[string]string{}
			if tool == "run_code" {
				u.URL, args["code"] = u.URL+"/code", "return Promise.all([1, 2, 3].map(() => tools.keys_me({})))"
			}
			var completed atomic.Bool
			session := u.Connect(t, era, &sdk.ClientOptions{
				Capabilities: &sdk.ClientCapabilities{Elicitation: &sdk.ElicitationCapabilities{URL: &sdk.URLElicitationCapabilities{}}},
				ElicitationHandler: func(_ context.Context, asked *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
					links <- asked.Params.URL
					return &sdk.ElicitResult{Action: "accept"}, nil
				},
				ElicitationCompleteHandler: func(context.Context, *sdk.ElicitationCompleteNotificationRequest) { completed.Store(true) },
			})
			ended := make(chan string, 1)
			go func() {
				result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
				if err != nil {
					ended <- err.Error()
					return
				}
				content, _ := result.Content[0].MarshalJSON()
				ended <- gjson.GetBytes(content, "text").Str
			}()
			select {
			case link := <-links:
				u.typeKey(link, "key-of-sdk")
			case got := <-ended:
				t.Fatalf("%s %s ended without a link: %s", era, tool, got)
			}
			if got := <-ended; got != want || len(links) > 0 {
				t.Errorf("%s %s gave %q, after %d more links", era, tool, got, len(links))
			}
			r.Await(t, "a legacy client hears that the user is done", func() bool { return era == harness.Modern || completed.Load() })
		}

		u := r.user(t, era+"-declines")
		u.Capabilities = takesLinks
		reply, err := u.In(t, era).Converse(t.Context(), "1", `{"name":"keys_me"}`, `{"action":"decline"}`)
		if err != nil {
			t.Fatal(err)
		}
		reply.ExpectFailure(t, "/attache/accounts/keys?for=")
	}
}

func (r accountsRig) linkInTask(t *testing.T) {
	u := r.user(t, "tess")
	u.Capabilities = `{"elicitation":{"url":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	id := u.Call(t, "keys_me", "").Get("result", "taskId")
	await := func(status string) (task gjson.Result) {
		r.Await(t, "the task is "+status, func() bool {
			task = gjson.Parse(u.Request(t, "tasks/get", `{"taskId":`+id+`}`).Get("result"))
			return task.Get("status").Str == status
		})
		return task
	}
	for key, question := range await("input_required").Get("inputRequests").ForEach {
		u.Request(t, "tasks/update", fmt.Sprintf(`{"taskId":%s,"inputResponses":{%q:{"action":"accept"}}}`, id, key.Str))
		await("working")
		u.typeKey(question.Get("params.url").Str, "key-of-tess")
	}
	harness.ExpectContains(t, await("completed").Raw, "KEY-OF-TESS")
}

func (r accountsRig) discovered(t *testing.T) {
	dan, eve := r.user(t, "dan"), r.user(t, "eve")
	var changes [2]atomic.Int32
	for i, u := range []accountUser{dan, eve} {
		u.Connect(t, harness.Modern, &sdk.ClientOptions{ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changes[i].Add(1) }})
	}
	expectTools := func(u accountUser, want ...string) {
		t.Helper()
		if got := slices.DeleteFunc(u.Tools(t), func(name string) bool { return !strings.HasPrefix(name, "tracker_") }); !slices.Equal(got, want) {
			t.Errorf("%s is listed %q, want %q", u.User, got, want)
		}
	}
	expectTools(dan, "tracker_connect_account")

	// The two gateways are one host to a cookie jar, so the tracker is visited in another browser.
	dan.StopAt = r.tracker.Origin()
	toTracker := dan.Press(dan.Get(dan.linkOf(t, "tracker_connect_account")), "Connect", nil).Location().String()
	there := harness.NewBrowser(t, "dan-at-the-tracker")
	there.StopAt = r.Origin() + "/attache/accounts"
	back := there.Press(there.Get(toTracker), "Allow", nil).Location().String()
	harness.ExpectContains(t, eve.Get(back).Text(), "it is someone else's")
	harness.ExpectContains(t, dan.Get(back).Text(), "Connected on")

	r.Await(t, "the client is told of the new tools", func() bool { return changes[0].Load() > 0 })
	expectTools(dan, "tracker_who")
	expectTools(eve, "tracker_connect_account")
	dan.Call(t, "tracker_who", "").ExpectText(t, "dan-at-the-tracker")
	if changes[1].Load() > 0 {
		t.Error("another user's client was told too")
	}

	// A client may still know a tool that is no longer listed.
	eve.Capabilities = takesLinks
	harness.ExpectContains(t, eve.Call(t, "tracker_who", "").Get("result", "inputRequests"), "/attache/accounts/tracker?for=")
	if strings.Contains(r.Logs(), "does not list") {
		t.Errorf("the connect tool was taken for the upstream's list:\n%s", r.Logs())
	}
}

func (r accountsRig) children(t *testing.T) {
	for _, name := range []string{"fay", "gus"} {
		u := r.user(t, name)
		u.typeKey(u.linkOf(t, "connect_notes_account"), "key-of-"+name)
		r.Await(t, "the child lists", func() bool { return slices.Contains(u.Tools(t), "key") })
		u.Call(t, "key", "").ExpectText(t, "key-of-"+name+" of "+name)
	}
}

func (r accountsRig) commands(t *testing.T) {
	harness.Files{"cases.yaml": fmt.Sprintf(`server: tools.yaml
cases:
  - name: connected
    call: keys_me
    upstream: [{request: {url: %q, headers: {x-api-key: "${credentials}"}}, response: {body: mine}}]
    expect: {text: mine}
  - {name: not connected, as: {sub: ann}, connected: false, call: keys_me, expect: {error: Connect your keys account}}
`, r.api.URL)}.WriteTo(t, r.Dir)
	for command, want := range map[string][]string{
		"test cases.yaml": {"2 passed"},
		"call tools.yaml keys_me --account keys=mine": {"MINE"},
		"list tools.yaml --account notes=mine":        {"tracker_connect_account", " key ", "--account SERVER=TOKEN"},
		"doctor tools.yaml":                           {"ok       credentials tracker", "--account tracker=TOKEN"},
	} {
		out := harness.Attache(t, r.Dir, strings.Fields(command)...)
		harness.ExpectContains(t, out.Stdout+out.Stderr, want...)
		if out.Status != 0 {
			t.Errorf("attache %s: %+v", command, out)
		}
	}
}
