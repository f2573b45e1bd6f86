package graph

import (
	"fmt"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

const file = `
name: shop
filters: [quota: {max: 1, per: 1m}]
tools: [{name: hours, static: 9 to 5}]
prompts: [{name: a, messages: {text: a}}, {name: b, messages: {text: b}}]
mounts:
  - prefix: billing
    override: {refund: {name: undo}}
    egress: {hosts: ["${env.GRAPH_TEST_HOST}"]}
    defaults: {base_url: "https://${env.GRAPH_TEST_HOST}", method: POST}
    tools:
      - {name: get, http: {method: GET, url: /get}}
      - name: refund
        steps:
          - {name: order, tool: {name: get}}
          - {name: lines, for_each: "${steps.order.body}", http: {url: /line}}
          - {name: 'x" --> y', depends_on: lines, condition: "1 < 2", http: {url: /end}}
`

func TestCharts(t *testing.T) {
	t.Setenv("GRAPH_TEST_HOST", "secret.example.com")
	tree, problems := gateway.Parse(configtest.Write(t, file), true)
	charts := map[string]string{
		"billing_undo": `flowchart TD
  n1(["billing_undo"])
  n2["order<br>tool get"]
  n1 --> n2
  n3[["lines<br>POST /line<br>for each of #36;#123;steps.order.body#125;"]]
  n4["x#34; --#62; y<br>POST /end<br>if 1 #60; 2"]
  n2 -.-> n3
  n3 --> n4
`,
		"billing_get": "flowchart TD\n  n1([\"billing_get\"])\n  n2[\"GET /get\"]\n  n1 --> n2\n",
		"hours":       "flowchart TD\n  n1([\"hours\"])\n",
		"billing_und": `the file declares no tool "billing_und"; did you mean "billing_undo"?`,
	}
	err := gateway.Offline(t.Context(), tree, problems, nil, func(loaded *gateway.Loaded) error {
		for tool, want := range charts {
			if got, err := Steps(t.Context(), loaded, tool); fmt.Sprint(got) != want && fmt.Sprint(err) != want {
				t.Errorf("%s: got %v\n%swant\n%s", tool, err, got, want)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	const want = `flowchart LR
  n1["shop<br>1 tool, 2 prompts<br>filters quota"]
  n2["billing<br>2 tools"]
  n3(["#36;#123;env.GRAPH_TEST_HOST#125;"])
  n2 -.-> n3
  n1 -->|"billing"| n2
`
	if got := Mounts(tree).String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
