package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

// governedExample is examples/governed, running on a copy of its files.
type governedExample struct {
	*harness.Gateway
	issuer *harness.Issuer
	shop   *harness.Backend
}

func runGovernedExample(t *testing.T) *governedExample {
	t.Helper()
	e := &governedExample{issuer: harness.NewIssuer(t), shop: harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		status := map[string]string{"/orders/1001": "paid", "/orders/13": "frozen", "/orders/1001/refund": "refunded"}[r.URL.Path]
		harness.JSON(`{"status":"`+status+`"}`)(w, r)
	})}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(testtool.Path("examples", "governed"))); err != nil {
		t.Fatal(err)
	}
	e.Gateway = harness.Setup{File: "company.yaml", Command: harness.Command{
		Dir: dir, Env: []string{"ISSUER=" + e.issuer.URL, "SHOP_HOST=" + e.shop.Host, "AUDIT_LOG=audit.ndjson"},
	}}.Run(t)
	return e
}

func (e *governedExample) as(sub, role, scope string) harness.Client {
	return e.As(e.issuer.Token(harness.Claims{"sub": sub, "role": role, "scope": scope}))
}

// meetEveryFilter makes calls that each filter allows, and calls that it refuses.
func (e *governedExample) meetEveryFilter(t *testing.T, era string) {
	const order, ticket, reply = `{"id":"1001"}`, `{"id":"7"}`, `{"id":"7","text":"On its way."}`
	ann := e.as("ann-"+era, "support", "billing").In(t, era)
	if got, want := ann.Tools(t), []string{"billing_get_order", "support_get_ticket", "support_reply"}; !slices.Equal(got, want) {
		t.Errorf("support sees %v, want %v", got, want)
	}
	if got := e.as("cy", "intern", "billing").In(t, era).Tools(t); got != nil {
		t.Errorf("a caller whom no rule matches sees %v", got)
	}
	if got := ann.Call(t, "billing_refund", `{"id":"1001","amount":1}`); got.Get("error", "code") != "-32602" {
		t.Errorf("a hidden tool: %s", got)
	}
	if got := e.as("dee", "finance", "").In(t, era).Call(t, "billing_get_order", order); got.Status != http.StatusForbidden {
		t.Errorf("without the scope: %s", got)
	}

	ann.Request(t, "resources/read", `{"uri":"doc://support/handbook"}`).ExpectText(t, "Answer within a day. Never promise a refund.")
	ann.Call(t, "support_get_ticket", ticket).ExpectText(t, "Ticket 7 from [REDACTED:EMAIL]: order 1001 never arrived.")
	ann.Call(t, "support_reply", reply).ExpectText(t, "Sent: On its way. (ann-"+era+")")
	ann.Call(t, "support_reply", `{"id":"7","text":"ghp_`+strings.Repeat("a", 36)+`"}`).ExpectFailure(t, "content", "github_token")
	ann.Call(t, "billing_get_order", `{"id":"13"}`).ExpectFailure(t, `policy "no-frozen-orders"`)
	for range 4 {
		ann.Call(t, "billing_get_order", order).ExpectText(t, `{"status":"paid"}`)
	}
	ann.Call(t, "billing_get_order", order).ExpectFailure(t, `quota "lookups"`, "5 per 1m")
	ann.Call(t, "support_reply", reply).ExpectFailure(t, "flow", "two_of_three")

	bob := e.as("bob-"+era, "finance", "billing")
	mute := bob.In(t, era)
	mute.Call(t, "billing_refund", `{"id":"1001","amount":50}`).ExpectText(t, `{"status":"refunded"}`)
	mute.Call(t, "billing_refund", `{"id":"1001","amount":900}`).ExpectFailure(t, `policy "refund-limit"`, "finance portal")
	mute.Call(t, "billing_refund", `{"id":"1001","amount":60}`).ExpectFailure(t, "approval", "elicitation")
	asking := bob.Connect(t, era, &sdk.ClientOptions{ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
		if r.Params.Message == "Refund 60 on order 1001?" {
			return &sdk.ElicitResult{Action: "accept"}, nil
		}
		return &sdk.ElicitResult{Action: "decline"}, nil
	}})
	for _, amount := range []int{60, 70} {
		result, err := asking.CallTool(t.Context(), &sdk.CallToolParams{Name: "billing_refund", Arguments: map[string]any{"id": "1001", "amount": amount}})
		if err != nil || result.IsError != (amount == 70) {
			t.Errorf("a refund of %d: %+v, %v", amount, result, err)
		}
	}
}

func TestGovernedExample(t *testing.T) {
	t.Parallel()
	e := runGovernedExample(t)
	const order, ticket = `{"id":"1001"}`, `{"id":"7"}`
	for _, era := range harness.Eras {
		t.Run(era, func(t *testing.T) { e.meetEveryFilter(t, era) })
	}

	var refunds []string
	for _, request := range e.shop.Received() {
		if request.Method == http.MethodPost {
			refunds = append(refunds, request.Body)
		}
	}
	if want := slices.Repeat([]string{`{"amount":50}`, `{"amount":60}`}, 2); !slices.Equal(refunds, want) {
		t.Errorf("the shop got %v, want %v", refunds, want)
	}

	// A team changes a contract without a new version, and the reload keeps quotas and the log's numbers.
	changed := strings.Replace(contentOf(t, filepath.Join(e.Dir, "support.yaml")), "required: [id]\n", "required: [id, queue]\n", 1)
	if !e.Reload(t, harness.Files{"support.yaml": changed}) {
		t.Fatal("the reload was refused")
	}
	ann := e.as("ann-"+harness.Modern, "support", "billing")
	if got := ann.Call(t, "support_get_ticket", ticket); got.Get("error", "code") != "-32602" {
		t.Errorf("a tool that breaks its lock: %s", got)
	}
	ann.Call(t, "billing_get_order", order).ExpectFailure(t, "quota")

	denials, seq := map[string]int{}, 0
	for line := range strings.Lines(contentOf(t, filepath.Join(e.Dir, "audit.ndjson"))) {
		record := jsontext.Value(line)
		seq++
		if !record.IsValid() || string(rawjson.Get(record, "seq")) != fmt.Sprint(seq) {
			t.Fatalf("line %d of the audit log is %s", seq, line)
		}
		if rawjson.Text(record, "verdict") == "deny" {
			denials[rawjson.Text(record, "decided_by")+" "+rawjson.Text(record, "filter")]++
		}
	}
	for refuser, want := range map[string]int{
		"company rbac": 2, "company content": 2, "company quota": 3, "company flow": 2, "company approval": 4, "company versions": 1,
		"billing policy": 4, "billing scope": 2,
	} {
		server, filter, _ := strings.Cut(refuser, " ")
		e.ExpectStat(t, float64(want), "envoy_attache_refusals", "server="+server, "filter="+filter)
		if denials[refuser] != want {
			t.Errorf("the audit log has %d refusals by %s, want %d", denials[refuser], refuser, want)
		}
	}
}

func TestAnApprovalIsForOneCallByOneCaller(t *testing.T) {
	t.Parallel()
	e := runGovernedExample(t)
	bob, eve := e.as("bob", "finance", "billing"), e.as("eve", "finance", "billing")
	bob.Capabilities, eve.Capabilities = `{"elicitation":{}}`, `{"elicitation":{}}`
	refund := func(client harness.Client, amount int, more string) harness.Reply {
		return client.Request(t, "tools/call", fmt.Sprintf(`{"name":"billing_refund","arguments":{"id":"1001","amount":%d}%s}`, amount, more))
	}
	ask := func() (answer, state string) {
		asked := refund(bob, 60, "")
		for key := range rawjson.Members([]byte(asked.Get("result", "inputRequests"))) {
			return fmt.Sprintf(`,"inputResponses":{%q:{"action":"accept"}}`, key), `,"requestState":` + asked.Get("result", "requestState")
		}
		t.Fatalf("no question: %s", asked)
		return "", ""
	}
	answer, state := ask()
	refund(bob, 60, answer+state).ExpectText(t, `{"status":"refunded"}`)
	refund(bob, 60, answer+state) // again
	refund(bob, 60, answer)       // before being asked
	answer, state = ask()
	refund(bob, 400, answer+state) // for another amount
	answer, state = ask()
	refund(eve, 60, answer+state) // by another caller
	if sent := e.shop.Received(); len(sent) != 1 {
		t.Errorf("the shop got %d refunds, want 1: %v", len(sent), sent)
	}
}

func TestPlantedSecretsAppearNowhere(t *testing.T) {
	t.Parallel()
	const envKey, fileKey, static, issued = "env/key+7f3a9c51", "file-key-b82d4e60", "static-token-5c1e0d77", "issued-token-91ab3f02"
	shaped := "sk-" + strings.Repeat("Zq7", 12)
	issuer := harness.NewIssuer(t)
	// The upstream fails by quoting all that it was sent, and a key of its own.
	upstream := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			harness.JSON(`{"access_token":"`+issued+`","token_type":"Bearer","expires_in":3600}`)(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusBadGateway)
		fmt.Fprintf(w, "cannot serve %s with %v and %s using %s", r.RequestURI, r.Header, body, shaped)
	})
	unlisted := harness.NewBackend(t, harness.JSON("{}"))
	egress := fmt.Sprintf("egress: {hosts: [%q], allow_private: true}", upstream.Host)
	g := harness.Setup{
		Command: harness.Command{Args: []string{"--log-level", "debug", "--access-log", "-"}, Env: []string{"KEY=" + envKey, "TOKEN=" + static}},
		Files: harness.Files{"key.txt": fileKey + "\n", harness.ToolFile: upstream.Keys() + fmt.Sprintf(`
endpoint:
  auth:
    jwt: {issuer: %[1]q, audience: %[2]q, jwks: "%[1]s/jwks.json"}
    tokens: [{token: "${env.TOKEN}", sub: ci}]
  audit: {file: /dev/stdout, capture_arguments: true}
credentials:
  client_credentials: {token_url: "%[3]s/token", client_id: attache, client_secret: "${env.KEY}"}
tools:
  - name: direct
    http: &call
      method: POST
      url: /fail
      query: {key: "${env.KEY}"}
      headers: {x-key: "${file:key.txt}", x-caller: "${principal.token}"}
      body: ${args}
  - {name: nested, steps: [{name: first, tool: {name: inner_fixed, arguments: "${args}"}}]}
  - {name: elsewhere, http: {url: "${args.url}", query: {key: "${env.KEY}"}}}
resources:
  - {name: page, uri: "page://{id}", http: {url: "/fail/${params.id}?key=${env.KEY}"}}
mounts:
  - prefix: inner
    override: {fixed: {arguments: {key: "${env.KEY}"}}}
    %[4]s
    tools: [{name: fixed, http: {method: POST, url: "%[3]s/fail", body: "${args}"}}]
    filters:
      - policy: {mode: warn, cel: "false", message: "saw ${args.key}"}
      - approval: {when: has(args.ask)}
      - hook: {event: before_call, when: has(args.crash), js: "(() => { throw new Error(ctx.args.key) })()"}
      - policy: {when: has(args.cel), cel: "args[args.key] == 1"}
  - prefix: remote
    %[4]s
    credentials: {headers: {x-key: "${file:key.txt}"}}
    upstream: {url: "%[3]s/mcp?key=${env.KEY}"}
filters:
  - content: {secrets: redact}
`, issuer.URL, harness.Audience, upstream.URL, egress)},
	}.Run(t)

	jwt, expired := issuer.Token(harness.Claims{"sub": "ann"}), issuer.Token(harness.Claims{"sub": "ann", "exp": 1})
	var replies []string
	note := func(reply harness.Reply) harness.Reply {
		replies = append(replies, fmt.Sprint(reply.Header, string(reply.Body)))
		return reply
	}
	note(g.As(expired).Call(t, "direct", ""))
	for _, token := range []string{jwt, static} {
		for _, era := range harness.Eras {
			client := g.As(token).In(t, era)
			note(client.Request(t, "tools/list", ""))
			note(client.Call(t, "direct", `{"note":"`+shaped+`"}`)).ExpectFailure(t, "502", "${env.KEY}", "${file:key.txt}", "[REDACTED:APIKEY]")
			note(client.Call(t, "nested", "")).ExpectFailure(t, "502", "${env.KEY}")
			note(client.Call(t, "elsewhere", `{"url":"`+unlisted.URL+`"}`)).ExpectFailure(t, "egress")
			note(client.Call(t, "inner_fixed", `{"crash":1}`)).ExpectFailure(t, "hook", "${env.KEY}")
			note(client.Call(t, "inner_fixed", `{"cel":1}`)).ExpectFailure(t, "policy", "${env.KEY}")
			note(client.Call(t, "remote_anything", ""))
			note(client.Call(t, token, `{"text":"`+token+`"}`))
			harness.ExpectContains(t, note(client.Request(t, "resources/read", `{"uri":"page://1"}`)).Text(), "502")
		}
	}
	asking := g.As(jwt)
	asking.Capabilities = `{"elicitation":{}}`
	harness.ExpectContains(t, note(asking.Call(t, "inner_fixed", `{"ask":1}`)).Get("result", "inputRequests"), "${env.KEY}")

	_, inventory := harness.Get(t, g.Status+"/api/egress")
	stats := g.Scrape(t)
	g.Stop()
	harness.ExpectContains(t, fmt.Sprint(upstream.Received()), fileKey, issued, jwt, static)
	harness.ExpectContains(t, g.Logs(), `"verdict":"allow"`, `"reason":"saw ${env.KEY}"`)
	for place, text := range map[string]string{"replies": strings.Join(replies, "\n"), "logs and audit": g.Logs(), "stats": stats, "inventory": inventory} {
		// Each by a part that no encoding changes.
		for _, secret := range []string{"7f3a9c51", fileKey, static, issued, shaped, jwt[len(jwt)-20:], expired[len(expired)-20:]} {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("the %s hold %s: …%s", place, secret, text[max(at-300, 0):at+len(secret)])
			}
		}
	}
}

func TestLock(t *testing.T) {
	t.Parallel()
	if out := harness.Attache(t, testtool.Path("examples", "governed"), "lock", "company.yaml", "--check"); out.Status != 0 {
		t.Errorf("the example's lockfile: %+v", out)
	}

	server := sdk.NewServer(&sdk.Implementation{Name: "upstream", Version: "1"}, nil)
	define := func(schema string) {
		server.AddTool(&sdk.Tool{Name: "search", InputSchema: jsontext.Value(schema)}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "found"}}}, nil
		})
	}
	define(`{"type":"object"}`)
	var down atomic.Bool
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true})
	upstream := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	})
	dir := harness.Files{
		harness.ToolFile: "mounts: [{file: team/team.yaml, prefix: team}]",
		"team/team.yaml": fmt.Sprintf(`
tools: [{name: hidden, static: x}, {name: ungoverned, static: x}]
mounts: [{prefix: web, egress: {hosts: [%q], allow_private: true}, upstream: {url: %q, list_ttl: 1ms}}]
filters: [{rbac: {tools: hidden}}, {versions: {lockfile: tools.lock.yaml, tools: [hidden, "web_*"]}}]`, upstream.Host, upstream.URL),
	}.Write(t)
	lock := func(status int, want string, flags ...string) {
		t.Helper()
		out := harness.Attache(t, dir, append([]string{"lock", harness.ToolFile}, flags...)...)
		if out.Status != status || !strings.Contains(out.Stdout+out.Stderr, want) {
			t.Fatalf("lock %v: %+v\nwant status %d and %q", flags, out, status, want)
		}
	}
	lock(1, "out of date", "--check")
	lock(0, "+ hidden 1.0.0\n+ web_search 1.0.0\nteam/tools.lock.yaml: written\n")
	lock(0, `"current": true`, "--check", "--json")
	g := harness.Setup{Command: harness.Command{Dir: dir}}.Run(t)
	g.Call(t, "team_web_search", "").ExpectText(t, "found")

	define(`{"type":"object","required":["q"]}`)
	g.Await(t, "the changed tool is hidden", func() bool { return !slices.Contains(g.Tools(t), "team_web_search") })
	lock(1, "~ web_search 1.0.0 -> 2.0.0\n    major: input \"q\" is now required\n", "--check")
	down.Store(true)
	lock(1, "could not be listed")
	down.Store(false)
	lock(0, "written")
	g.Await(t, "the new lockfile is served", func() bool { return slices.Contains(g.Tools(t), "team_web_search") })
}
