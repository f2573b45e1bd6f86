package build_test

import (
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

const billing = `
tools:
  - {name: pay, static: "${args}", input_schema: {type: object, required: [to], properties: {to: {type: string}}}}
  - {name: board, static: 1, meta: {ui: {resourceUri: "ui://board"}}}
resources: [{name: board, uri: "ui://board", static: "<p>"}]
`

func TestAProxyDoesNotHideAMissingApp(t *testing.T) {
	for prefix, want := range map[string]string{"prefix: far,": "error", "": "warning"} {
		file := "mounts: [{file: billing.yaml, except: ['ui://board']}, {" + prefix + " upstream: {command: [x]}}]"
		_, problems := gateway.Check(t.Context(), configtest.Write(t, file, "billing.yaml", billing))
		if got := configtest.Report(problems); problems.Failed() != (want == "error") || !strings.Contains(got, "shows the MCP App") {
			t.Errorf("%q: want the %s about the app in\n%s", prefix, want, got)
		}
	}
}

func TestMountsThatCannotWorkAreLoadErrors(t *testing.T) {
	for mount, want := range map[string]string{
		"except: [pya]":                             `test.yaml:1:39: except names "pya", which server "billing" does not have; did you mean "pay"?`,
		"only: [pay, 'x_*']":                        `only names "x_*"`,
		"override: {nope: {title: x}}":              `override names "nope"`,
		"override: {pay: {name: board}}":            `tool "board" is listed twice`,
		"override: {pay: {arguments: {a: '${x}'}}}": `test.yaml:1:62: `,
		"except: ['ui://board']":                    `tool "board" shows the MCP App "ui://board", which server "test" does not list`,
	} {
		_, problems := gateway.Check(t.Context(), configtest.Write(t, "mounts: {file: billing.yaml, "+mount+"}", "billing.yaml", billing))
		if got := configtest.Report(problems); !problems.Failed() || !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", mount, got, want)
		}
	}
}

func TestMountedCalls(t *testing.T) {
	const root = `
endpoint: {auth: {tokens: {token: abcdefghijklmnopqrstuvwxyz, sub: ci}}}
filters: [policy: {tools: b_send, cel: 'args.to == "ann"'}]
mounts:
  - {file: billing.yaml, prefix: b, scope: billing, override: {pay: {name: send, arguments: {to: "${principal.sub}"}}}}
  - {prefix: new, status: draft, tools: {name: x, static: 1}}
  - {prefix: old, status: deprecated, tools: {name: x, static: still here}}
`
	tree, problems := gateway.Parse(configtest.Write(t, root, "billing.yaml", billing), true)
	err := gateway.Offline(t.Context(), tree, problems, nil, func(loaded *gateway.Loaded) error {
		for _, test := range []struct{ claims, tool, want string }{
			{`{"sub":"ann","scope":"billing"}`, "b_send", `{"to":"ann"}`},
			{`{"sub":"bob","scope":"billing"}`, "b_send", "refused by policy"},
			{`{"sub":"ann"}`, "b_send", "the token needs these scopes: billing"},
			{`{}`, "new_x", "unknown tool"},
			{`{}`, "old_x", "still here"},
		} {
			call := loaded.NewCall(trial.Caller(tree.Endpoint, []byte(test.claims)))
			reply := trial.Request{Op: compose.OpCall, Key: test.tool, Args: []byte(`{"to":"ann"}`)}.Run(t.Context(), loaded.Snapshot, call)
			if got := trial.Text(reply); !strings.Contains(got, test.want) {
				t.Errorf("%s as %s: got %s, want %s", test.tool, test.claims, got, test.want)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
