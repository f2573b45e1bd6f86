package content_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

// awsKey is split so that scanners do not take this file for a leak.
const awsKey = "AKIA" + "ABCDEFGHIJKLMNOP"

func TestContent(t *testing.T) {
	filtertest.Run(t, map[string]filtertest.Scenario{
		"arguments are redacted before they are sent": {
			Filters:  []string{`content: {secrets: redact, pii: warn}`},
			Steps:    []filtertest.Step{{"ann", `call refund {"a":["` + awsKey + `"],"b":"bo@example.com"}`, `{"a":["[REDACTED:APIKEY]"],"b":"bo@example.com"}`}},
			Sent:     []string{`{"a":["[REDACTED:APIKEY]"],"b":"bo@example.com"}`},
			Warnings: []string{"content: redacted aws_access in the arguments", "content: found email in the arguments", "content: found email in the result"},
		},
		"block": {
			Filters: []string{`content: {secrets: block}`},
			Steps: []filtertest.Step{
				{"ann", `call refund {"a":"` + awsKey + `"}`, "failed: refused by content: found aws_access in the arguments"},
				{"ann", `call refund {"a":"\u0041` + awsKey[1:] + `"}`, "failed: refused by content…"},
				{"ann", `get remind {"who":"` + awsKey + `"}`, "-32600: refused by content…"},
				{"ann", "read order://" + awsKey, "-32600: refused by content: found aws_access in the result"},
			},
			Sent: []string{},
		},
		"errors that quote an upstream": {
			Filters: []string{`content: {secrets: redact}`, `hook: {event: before_call, js: "({arguments: {key: 'AKIA' + 'ABCDEFGHIJKLMNOP'}})"}`},
			Steps: []filtertest.Step{
				{"ann", "call fail", `failed: …{"key":"[REDACTED:APIKEY]"}…`},
				{"ann", "read broken://" + awsKey, `-32603: …{"text":"[REDACTED:APIKEY]"}…`},
			},
			Warnings: []string{"content: redacted aws_access in the result", "content: redacted aws_access in the error"},
		},
		"the warn mode does not block": {
			Filters:  []string{`content: {secrets: block, mode: warn}`},
			Steps:    []filtertest.Step{{"ann", "read order://" + awsKey, "order " + awsKey}},
			Warnings: []string{"content: found aws_access in the result"},
		},
		"nor redact": {
			Filters:  []string{`content: {secrets: redact, mode: warn}`},
			Steps:    []filtertest.Step{{"ann", "read order://" + awsKey, "order " + awsKey}},
			Warnings: []string{"content: found aws_access in the result"},
		},
		"a when that a rewrite makes true still blocks": {
			Filters: []string{`content: {pii: block, when: "args.amount > 10"}`, `hook: {event: before_call, js: "({arguments: {...ctx.args, amount: 11}})"}`},
			Steps:   []filtertest.Step{{"ann", `call refund {"amount":1,"to":"bo@example.com"}`, "…found email in the arguments"}},
			Sent:    []string{},
		},
		"and refuses where it is too late to redact": {
			Filters:  []string{`content: {pii: redact, when: "args.amount > 10"}`, `hook: {event: before_call, js: "({arguments: {...ctx.args, amount: 11}})"}`},
			Steps:    []filtertest.Step{{"ann", `call refund {"amount":1,"to":"bo@example.com"}`, "…list it after that filter"}, {"ann", `call refund {"amount":1}`, `{"amount":11}`}},
			Sent:     []string{`{"amount":11}`},
			Warnings: []string{"content: redacted email in the arguments"},
		},
	})
}

func TestContentRedactsWhatIsLoggedOfAFailure(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.ShopWith(`content: {pii: redact}`, `hook: {event: before_call, js: "({arguments: {to: 'bo@example.com'}})"}`))
	if cause := s.Invoke(s.Request("ann", "call fail")).Result.Cause; !strings.Contains(cause.Error(), "[REDACTED:EMAIL]") {
		t.Errorf("cause = %v", cause)
	}
}

func TestContentSkipsOnlyBinaryData(t *testing.T) {
	t.Parallel()
	const result = `{"content":[{"type":"image","data":"KEEP","mimeType":"image/png"},` +
		`{"type":"resource","resource":{"uri":"a://b","blob":"KEEP"}},{"type":"resource","resource":{"uri":"a://b","text":"HIDE"}}],` +
		`"structuredContent":{"data":"HIDE","content":[{"type":"image","data":"HIDE"}]}}`
	s := filtertest.Serve(t, nil, "filters: [{content: {secrets: redact}}]\ntools: [{name: t, result: raw, static: "+
		strings.NewReplacer("KEEP", awsKey, "HIDE", awsKey).Replace(result)+"}]")
	got := string(s.Invoke(s.Request("", "call t")).Result.Members.JSON())
	if want := strings.NewReplacer("KEEP", awsKey, "HIDE", "[REDACTED:APIKEY]").Replace(result); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// hearing is a client that notes what it is told, and answers with another address.
type hearing struct {
	compose.Mute
	heard []string
}

func (c *hearing) Log(params jsontext.Value) {
	c.heard = append(c.heard, rawjson.Text(params, "params", "message"))
}

func (c *hearing) Progress(params rawjson.Object) { c.Log(params.JSON()) }

func (c *hearing) Ask(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
	c.Log(questions.Get("q"))
	return rawjson.Object{{Key: "q", Value: rawjson.String("cy@example.com")}}, nil
}

func TestContentScansWhatPassesDuringACall(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]struct {
		heard    []string
		reply    string
		warnings int
	}{
		"pii: redact":               {slices.Repeat([]string{"[REDACTED:EMAIL]"}, 4), `"[REDACTED:EMAIL]"`, 4},
		"pii: block":                {nil, "failed: refused by content: found email in a question", 3},
		"pii: block, mode: warn":    {slices.Repeat([]string{"bo@example.com"}, 4), `"cy at example.com"`, 4},
		`pii: block, when: "false"`: {slices.Repeat([]string{"bo@example.com"}, 4), `"cy at example.com"`, 0},
	} {
		s, client := filtertest.Serve(t, nil, "mounts: ["+filtertest.Remote+"}]\nfilters: [content: {"+settings+"}]"), &hearing{}
		ctx, r := s.Request("", "call remote_chat")
		r.Client = client
		if got := filtertest.Describe(s.Invoke(ctx, r)); got != want.reply || !slices.Equal(client.heard, want.heard) || len(s.Warnings) != want.warnings {
			t.Errorf("%s: told %q after %q, with the warnings %q", settings, got, client.heard, s.Warnings)
		}
	}
}
