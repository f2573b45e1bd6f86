package filters_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const remote = `{prefix: remote, egress: {hosts: [mcp.test]}, upstream: {url: "https://mcp.test"}`

// upstream stands in for every proxy. It lists nothing, reads any URI, and has any tool, which
// logs twice, reports progress and asks a question, each with an email address in it.
type upstream struct {
	compose.Static
	served *served
	origin string
}

func (*upstream) Outline() *compose.Outline {
	return &compose.Outline{Open: [...]bool{compose.Tool: true, compose.Resource: true, compose.Prompt: false}}
}

func (u *upstream) reached(what string) {
	u.served.mu.Lock()
	defer u.served.mu.Unlock()
	u.served.sent = append(u.served.sent, what)
}

func (u *upstream) List(context.Context, *compose.Call, compose.Kind) (*compose.Listing, error) {
	u.reached("list")
	return &compose.Listing{}, nil
}

func (u *upstream) Resolve(_ context.Context, _ *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	u.reached(key)
	component := &compose.Component{Kind: kind, Name: key, Origin: u.origin, Def: jsontext.Value(`{}`)}
	if kind == compose.Resource {
		component.URI, component.Unlisted = key, true
	}
	return compose.Route{Component: component, Handle: func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		answer := jsontext.Value("read")
		if kind == compose.Tool {
			message := jsontext.Value(`{"params":{"message":"bo@example.com"}}`)
			r.Client.Log(message)
			r.Client.Log(message)
			r.Client.Progress(rawjson.Split(message))
			answers, err := r.Client.Ask(ctx, rawjson.Object{{Key: "q", Value: message}})
			if err != nil {
				return nil, err
			}
			answer = answers.Get("q")
		}
		return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(strings.ReplaceAll(string(answer), "@", " at "))}}}, nil
	}}, nil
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
		s, client := serve(t, nil, "mounts: ["+remote+"}]\nfilters: [content: {"+settings+"}]"), &hearing{}
		ctx, r := s.request("", "call remote_chat")
		r.Client = client
		if got := describe(s.invoke(ctx, r)); got != want.reply || !slices.Equal(client.heard, want.heard) || len(s.warnings) != want.warnings {
			t.Errorf("%s: told %q after %q, with the warnings %q", settings, got, client.heard, s.warnings)
		}
	}
}

func TestAnUpstreamsQuestionTaintsButDoesNotStopItsOwnCall(t *testing.T) {
	t.Parallel()
	c := &rounds{served: serve(t, nil, "mounts: ["+remote+`}]
filters: [flow: {rule: taint_and_outbound, outbound_tools: "remote_*"}]`)}
	c.round("call remote_chat", "", "asks: bo@example.com")
	c.expect(step{"ann", "call remote_other", stopped})
	c.round("call remote_chat", "accept", `{"action":"accept"}`)
}

func TestAGlobForToolsGrantsNoURIThatTheCallerWrites(t *testing.T) {
	t.Parallel()
	for _, file := range []string{
		`mounts: [` + remote + `, only: ["*_get", "doc://open/*"]}]`,
		`mounts: [` + remote + `, filters: [rbac: {rules: [allow: ["*_get", "doc://open/*"]]}]}]`,
	} {
		serve(t, nil, file).expect(
			step{"", "read doc://remote/closed#_get", "-32602: unknown resource…"},
			step{"", "read doc://remote/open/1", "read"},
		)
	}
}

func TestNamesAreCheckedWhereNoUpstreamCanHaveThem(t *testing.T) {
	t.Parallel()
	for name, known := range map[string]bool{
		"refnud": false, "x_*": false, "all_remote": false, "remote_a": false,
		"refund": true, "all_remote_a": true, "al*": true, "*_a": true, "all_found": true,
	} {
		s := compile(t, nil, `
tools: [{name: refund, static: done}]
mounts: [{prefix: all, override: {remote_find: {name: found}}, mounts: [`+remote+`}]}]
filters: [approval: {tools: "`+name+`"}]`)
		if s.env.Problems.Failed() == known {
			t.Errorf("%s: problems: %s", name, s.problems())
		}
	}
}

func TestNothingOfADraftIsPublishedOrReached(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, endpoint+`
filters: [rbac: {rules: [allow: [remote_own, remote_listed]]}]
mounts:
  - `+remote+`, status: draft, instructions: Soon., scopes: {beta: Try it}, extensions: {x/y: {}}, tools: [{name: own, static: 1}]}`)
	s.expect(step{"ann", "list", ""}, step{"ann", "call remote_own", unknown("remote_own")}, step{"ann", "call remote_listed", unknown("remote_listed")})
	if outline := s.Server.Outline(); outline.Instructions != "" || len(outline.Scopes)+len(outline.Extensions)+len(s.sent) > 0 {
		t.Errorf("published %+v, and asked for %q", outline, s.sent)
	}
}
