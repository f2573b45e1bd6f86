package webhook_test

import (
	"strings"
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

func TestARewriteKeepsSecrets(t *testing.T) {
	t.Parallel()
	const (
		addKey = `hook: {event: before_call, tools: refund, js: "({arguments: {...ctx.args, key: 'the-' + 'value'}})"}`
		secret = `hook: {name: "${file:key}", event: before_call, tools: fail, js: "null"}`
		echo   = `{allow: true, arguments: "${args}"}`
		lost   = "failed: refused by webhook: cannot decide: the service changed or moved a text that holds a secret"
	)
	for name, test := range map[string]struct {
		filters    []string
		args, want string
	}{
		"an echo":              {[]string{addKey, answering(echo, "")}, `{}`, `{"key":"the-value"}`},
		"of a later filter's":  {[]string{answering(`{allow: true, arguments: "${has(args.key) ? args : null}"}`, ""), addKey}, `{}`, `{"key":"the-value"}`},
		"in a list and a key":  {[]string{answering(echo, "")}, `{"a":[1,{"the-value":"a the-value"}]}`, `{"a":[1,{"the-value":"a the-value"}]}`},
		"beside a change":      {[]string{addKey, answering(`{allow: true, arguments: {amount: 1, key: "${args.key}"}}`, "")}, `{}`, `{"amount":1,"key":"the-value"}`},
		"dropped":              {[]string{addKey, answering(`{allow: true, arguments: {amount: 1}}`, "")}, `{}`, `{"amount":1}`},
		"a caller's own text":  {[]string{addKey, answering(echo, "")}, `{"a":"${file:key}"}`, `{"a":"${file:key}","key":"the-value"}`},
		"moved":                {[]string{addKey, answering(`{allow: true, arguments: {a: "${args.key}"}}`, "")}, `{}`, lost},
		"changed":              {[]string{addKey, answering(`{allow: true, arguments: {key: "x${args.key}"}}`, "")}, `{}`, lost},
		"the echo of a result": {[]string{addKey, answering(`{allow: true, result: "${result}"}`, ", event: after_call")}, `{}`, `{"key":"the-value"}`},
	} {
		s := filtertest.Serve(t, nil, filtertest.ShopWith(append(test.filters, secret)...), "key", "the-value")
		if got := s.Do("ann", "call refund "+test.args); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		for _, sent := range s.Sent {
			if strings.Contains(sent, "allow") && strings.Contains(sent, "the-value") {
				t.Errorf("%s: the service was sent %s", name, sent)
			}
		}
	}
}

func TestARewriteMayAddASecretBeforeALaterFilter(t *testing.T) {
	t.Parallel()
	addKey := answering(`{allow: true}`, `, rewrite: {amount: "${args.amount}", key: "${file:key}"}`)
	const double = `hook: {event: before_call, js: "({arguments: {...ctx.args, amount: 2 * ctx.args.amount}})"}`
	s := filtertest.Serve(t, nil, filtertest.ShopWith(addKey, double), "key", "the-value")
	s.Expect(filtertest.Step{"ann", `call refund {"amount":1}`, `{"amount":2,"key":"the-value"}`})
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
