package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
)

func TestTheAuditLogHidesOnlyTheSecretsOfServersThatACallReached(t *testing.T) {
	t.Parallel()
	secret := "${file:" + filepath.Join(harness.Files{"word": "order"}.Write(t), "word") + "}"
	g := harness.Run(t, `
endpoint: {audit: {file: audit.jsonl, capture_arguments: true}, discovery: code, pinned: [a_say, b_say], limits: {script_time: 20s}}
mounts:
  - {prefix: a, hide_secrets: inside, instructions: "`+secret+`", tools: [{name: say, static: a}]}
  - {prefix: b, hide_secrets: inside, tools: [{name: say, static: b}]}`)
	for _, test := range []struct{ tool, args, want string }{
		{"b_say", `{"text":"order 1"}`, "order 1"},
		{"a_say", `{"text":"order 2"}`, "} 2"},
		{"run_code", `{"code":"await tools.b_say({text: 'order ' + 3})"}`, "order 3"},
		{"run_code", `{"code":"await tools.a_say({}); await tools.b_say({text: 'order ' + 4})"}`, "} 4"},
	} {
		g.Call(t, test.tool, test.args)
		g.Await(t, "the audit log has "+test.want, func() bool {
			return strings.Contains(contentOf(t, filepath.Join(g.Dir, "audit.jsonl")), test.want+`"}`)
		})
	}
}
