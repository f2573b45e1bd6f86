package integration

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestRulesReachWhatTheyShould(t *testing.T) {
	t.Parallel()
	guard := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer, known := map[string]string{
			"hello":  `{"allow":true}`,
			"secret": `{"allow":false,"reason":"it looks confidential"}`,
			"darn":   `{"allow":true,"arguments":{"text":"d**n"}}`,
		}[rawjson.Text(rawjson.Get(body, "arguments", "text"))]
		if !known {
			<-r.Context().Done()
			return
		}
		harness.JSON(answer)(w, r)
	})
	g := harness.Run(t, `
egress: {hosts: ["`+guard.Host+`"], allow_private: true}
endpoint:
  auth:
    tokens:
      - {token: the-token-of-both-groups, sub: ann, claims: {groups: [support, finance]}}
tools:
  - {name: say, static: "${args.text}"}
  - {name: slow, static: sent}
mounts:
  - prefix: t
    except: [annotations: {destructiveHint: true}]
    tools:
      - {name: refund, static: refunded}
      - {name: close, annotations: {destructiveHint: false}, steps: [{name: s, tool: {name: refund}}]}
      - {name: export, annotations: {readOnlyHint: true}, static: rows}
filters:
  - rbac:
      combine: all
      rules:
        - {principals: [{groups: support}], allow: [say, slow], deny: [t_export]}
        - {principals: [{groups: finance}], allow: ["t_*"]}
  - policy: {tools: [t_refund], nested: true, cel: "false", message: no refunds today}
  - webhook: {tools: [say], http: {url: "`+guard.URL+`", timeout: 30s}}
  - webhook: {tools: [slow], http: {url: "`+guard.URL+`", timeout: 50ms}}
`)
	ann := g.As("the-token-of-both-groups")
	if got, want := ann.Tools(t), []string{"say", "slow", "t_close"}; !slices.Equal(got, want) {
		t.Errorf("tools = %q, want %q", got, want)
	}
	ann.Call(t, "t_close", "{}").ExpectFailure(t, "no refunds today")
	ann.Call(t, "say", `{"text":"hello"}`).ExpectText(t, "hello")
	ann.Call(t, "say", `{"text":"darn"}`).ExpectText(t, "d**n")
	ann.Call(t, "say", `{"text":"secret"}`).ExpectFailure(t, "it looks confidential")
	ann.Call(t, "slow", "{}").ExpectFailure(t, "the service gave no answer")
}
