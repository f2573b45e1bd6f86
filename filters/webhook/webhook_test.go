package webhook_test

import (
	"testing"

	"github.com/attache-mcp/attache/filters/filtertest"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

// answering is a webhook whose service, which echoes, gives the answer.
func answering(answer, keys string) string {
	return `webhook: {tools: refund, http: {url: "https://api.test/echo", body: ` + answer + `}` + keys + `}`
}

func TestWebhook(t *testing.T) {
	const refund = `call refund {"amount":30}`
	filtertest.Run(t, map[string]filtertest.Scenario{
		"it describes the call by default": {
			Filters: []string{`webhook: {http: {url: "https://api.test/echo"}, allow: "false", message: "${response.body.event} ${response.body.principal.sub} ${response.body.tool} ${response.body.arguments}"}`},
			Steps:   []filtertest.Step{{"ann", refund, `failed: refused by webhook: before_call ann refund {"amount":30}`}},
		},
		"allows": {
			Filters: []string{answering(`{allow: true}`, "")},
			Steps:   []filtertest.Step{{"ann", refund, `{"amount":30}`}},
			Sent:    []string{`{"allow":true}`, `{"amount":30}`},
		},
		"refuses": {
			Filters: []string{answering(`{allow: false, reason: too much}`, "")},
			Steps:   []filtertest.Step{{"ann", refund, "failed: refused by webhook: too much"}},
			Sent:    []string{`{"allow":false,"reason":"too much"}`},
		},
		"rewrites arguments, which are validated again": {
			Filters: []string{answering(`{allow: true, arguments: {amount: "${args.as}"}}`, "")},
			Steps:   []filtertest.Step{{"ann", `call refund {"as":1}`, `{"amount":1}`}, {"ann", `call refund {"as":"x"}`, "failed: …amount…"}},
		},
		"rewrites a result": {
			Filters: []string{answering(`{allow: true, result: {content: [{type: text, text: hidden}]}}`, ", event: after_call")},
			Steps:   []filtertest.Step{{"ann", refund, "hidden"}},
		},
		"a result must stay one": {
			Filters: []string{answering(`{allow: true, result: 1}`, ", event: after_call")},
			Steps:   []filtertest.Step{{"ann", refund, "…a whole MCP result…"}},
		},
		"judges what a later filter wrote": {
			Filters: []string{answering(`{allow: "${args.amount < 50}"}`, ""), filtertest.Double},
			Steps:   []filtertest.Step{{"ann", refund, "failed: refused by webhook: the service does not allow it"}},
			Sent:    []string{`{"allow":true}`, `{"allow":false}`},
		},
		"no verdict refuses, even in the warn mode": {
			Filters: []string{answering(`{ok: true}`, ", mode: warn")},
			Steps:   []filtertest.Step{{"ann", refund, "failed: refused by webhook: cannot decide: the service's answer has no verdict…"}},
		},
		"a failure refuses, and its body is not shown": {
			Filters: []string{`webhook: {http: {url: "https://api.test/fail"}}`},
			Steps:   []filtertest.Step{{"ann", refund, "failed: refused by webhook: cannot decide: the service answered HTTP 500 Internal Server Error"}},
		},
		"warn": {
			Filters:  []string{answering(`{allow: false, reason: odd}`, ", mode: warn")},
			Steps:    []filtertest.Step{{"ann", refund, `{"amount":30}`}},
			Warnings: []string{"webhook: odd"},
		},
	})
}

func TestLoadProblems(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{
		filtertest.ShopWith(`webhook: {}`):                                  `…missing the required key "http"`,
		filtertest.ShopWith(`webhook: {http: {url: "https://other.test"}}`): "…other.test is not in egress.hosts…",
		`filters: [webhook: {http: {url: "https://api.test"}}]`:             "…needs its own egress…",
	} {
		if got := filtertest.Compile(t, nil, file).Problems(); !filtertest.Matches(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
