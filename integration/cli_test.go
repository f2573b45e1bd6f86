package integration

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
)

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	dir := harness.Files{
		"good.yaml": "tools: {name: a, static: 1}",
		"bad.yaml":  "tools:\n  - {name: a, statc: 1}\n  - {name: b, static: '${arg.x}'}",
		"tags.yaml": "endpoint: {stats: {tags: {tool: x}}}",
		"wide.yaml": "tools: {name: a, static: 1}\negress: {hosts: example.com}",
	}.Write(t)
	for line, want := range map[string]struct {
		status int
		says   []string
	}{
		"--version":                                 {0, []string{"attache "}},
		"check good.yaml --json":                    {0, []string{`"ok": true`}},
		"check bad.yaml":                            {1, []string{"bad.yaml:2:15: ", `did you mean "static"?`, "bad.yaml:3:", `did you mean "args"?`}},
		"run bad.yaml --status 127.0.0.1:0":         {1, []string{"bad.yaml:2:15: ", "bad.yaml:3:"}},
		"check tags.yaml":                           {1, []string{`tags.yaml:1:27: tag "tool"`}},
		"check absent.yaml":                         {1, []string{"absent.yaml: cannot read"}},
		"chek good.yaml":                            {2, []string{`"check"`}},
		"run good.yaml --listen 8080":               {2, []string{"--listen", "host:port"}},
		"run good.yaml --envoy ./none":              {1, []string{"--envoy"}},
		"serve good.yaml --grpc 0.0.0.0:0":          {2, []string{"open to the network", "--tls-cert", "--mesh-tls"}},
		"call good.yaml a [1]":                      {2, []string{"expected a JSON object"}},
		"test .":                                    {1, []string{"no *.cases.yaml file under ."}},
		"call good.yaml b":                          {1, []string{`unknown tool "b"`}},
		"plan good.yaml wide.yaml --fail-on egress": {1, []string{"may now reach example.com"}},
		"plan good.yaml wide.yaml --fail-on breaking,access --markdown": {0, []string{"### Egress"}},
		"graph wide.yaml":       {0, []string{"flowchart LR", `(["example.com"])`}},
		"list good.yaml --json": {0, []string{`"tokens": `, `"discovery": `, `"code": `}},
	} {
		out := harness.Attache(t, dir, strings.Fields(line)...)
		if out.Status != want.status {
			t.Errorf("attache %s: %+v, want status %d", line, out, want.status)
		}
		harness.ExpectContains(t, out.Stdout+out.Stderr, want.says...)
	}
}

func TestCompletionOffersCommandsThatEachHaveAnExample(t *testing.T) {
	t.Parallel()
	script := harness.Attache(t, "", "completion", "bash").Stdout
	complete := func(words string) []string {
		return strings.Fields(harness.Command{Binary: "bash", Args: []string{"-c", script +
			"COMP_WORDS=(attache " + words + "); COMP_CWORD=$((${#COMP_WORDS[@]}-1)); _attache; echo ${COMPREPLY[@]}"}}.Run(t).Stdout)
	}
	for words, want := range map[string]string{"pl": "plan", "call f t --tr": "--trace", "plan --fail-on e": "egress", "check ''": ""} {
		if got := strings.Join(complete(words), " "); got != want {
			t.Errorf("after %q: got %q, want %q", words, got, want)
		}
	}
	for _, command := range complete("''") {
		if !strings.HasPrefix(command, "-") {
			harness.ExpectContains(t, harness.Attache(t, "", command, "--help").Stdout, "Example:", "attache "+command)
		}
	}
}

func TestARecordingReplaysWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			harness.JSON(`{"access_token":"fetched-secret","token_type":"Bearer","expires_in":3600}`)(w, r)
		case attempts.Add(1) == 1:
			http.Error(w, "\x1b[2Jbusy: "+r.Header.Get("Authorization"), http.StatusServiceUnavailable)
		default:
			harness.JSON(`{"id":9007199254740993,"note":"${env.HOME} \u001b[2J"}`)(w, r)
		}
	})
	dir := harness.Files{"shop.yaml": backend.Keys() + `
credentials: {client_credentials: {token_url: "` + backend.URL + `/token", client_id: shop, client_secret: "${env.CLIENT_SECRET}"}}
filters: [quota: {name: few, max: 5, per: 1m}]
tools:
  - name: pay
    http: {method: POST, url: /pay, query: {key: "${env.API_KEY}"}, form: {ref: "${call.id}"}, retry: {max_attempts: 2, retry_on: 503}}
`}.Write(t)
	secrets := []string{"CLIENT_SECRET=client-secret", "API_KEY=query-secret"}
	out := harness.Command{Dir: dir, Env: secrets, Args: []string{"call", "shop.yaml", "pay", "--trace", "--record", "cases.yaml"}}.Run(t)
	harness.ExpectContains(t, out.Stdout, "9007199254740993")
	harness.ExpectContains(t, out.Stderr, "quota few: allow", "step pay", "→ 503", "retry after", "key=${env.API_KEY} → 200")
	if shown := out.Stdout + out.Stderr + contentOf(t, filepath.Join(dir, "cases.yaml")); strings.Contains(shown, "-secret") || strings.Contains(shown, "\x1b") {
		t.Errorf("a secret or an escape was shown:\n%s", shown)
	}
	for _, env := range [][]string{secrets, nil} {
		if out := (harness.Command{Dir: dir, Env: env, Args: []string{"test", "cases.yaml", "--junit", "report.xml"}}).Run(t); out.Status != 0 {
			t.Errorf("with %v: %s%s", env, out.Stdout, out.Stderr)
		}
	}
	harness.ExpectContains(t, contentOf(t, filepath.Join(dir, "report.xml")), `tests="1" failures="0"`)
}

func TestARecordingOfNestedAndProxiedToolsReplays(t *testing.T) {
	t.Parallel()
	server := sdk.NewServer(&sdk.Implementation{Name: "mail", Version: "1"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "send"}, func(_ context.Context, _ *sdk.CallToolRequest, args map[string]any) (*sdk.CallToolResult, any, error) {
		return nil, args, nil
	})
	mail := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	defer mail.Close()
	dir := harness.Files{"shop.yaml": harness.NewBackend(t, harness.JSON(`{"id":"p1"}`)).Keys() + `
tools:
  - {name: pay, http: {method: POST, url: /pay, body: {key: "${call.id}"}}}
  - name: buy
    steps:
      - {name: pay, tool: {name: pay}}
      - {name: tell, tool: {name: mail_send, arguments: {paid: "${steps.pay.body.id}"}}}
mounts:
` + proxyHTTPMount("mail", mail.Listener.Addr().String())}.Write(t)
	harness.ExpectContains(t, harness.Attache(t, dir, "call", "shop.yaml", "buy", "--record", "cases.yaml").Stdout, `"paid": "p1"`)
	mail.Close()
	if out := harness.Attache(t, dir, "test", "cases.yaml"); out.Status != 0 {
		t.Errorf("%s%s%s", out.Stdout, out.Stderr, contentOf(t, filepath.Join(dir, "cases.yaml")))
	}
}
