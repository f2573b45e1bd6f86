package mount_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// upstream is a server whose components are known only at run time.
type upstream struct {
	*compose.Static
	changes []compose.Change
}

func proxied(entries ...compose.Entry) *upstream {
	for _, entry := range entries {
		entry.Pos = config.Pos{}
	}
	return &upstream{Static: compose.NewStatic(entries...)}
}

func (*upstream) Outline() *compose.Outline {
	return &compose.Outline{Open: [...]bool{true, true, true, true}}
}

func (u *upstream) Watch(_ context.Context, _ []string, notify func(compose.Change)) {
	for _, change := range u.changes {
		notify(change)
	}
}

func merge(t *testing.T, name string, own compose.Server, mounts ...mount.Mount) compose.Server {
	t.Helper()
	var problems config.Problems
	server := mount.Merge(mount.Parts{Outline: compose.Outline{Name: name}, TTL: compose.Forever, Own: []compose.Server{own}, Mounts: mounts}, &problems)
	if problems.Failed() {
		t.Fatal(problems.All())
	}
	return server
}

func under(prefix string, server compose.Server) mount.Mount {
	return mount.Mount{Server: server, Prefix: mount.Prefix{Name: prefix, Separator: "_"}}
}

func keys(t *testing.T, server compose.Server, kind compose.Kind, scopes ...string) string {
	t.Helper()
	listing, err := composetest.SnapshotOf(server).List(t.Context(), &compose.Call{Caller: &compose.Caller{Scopes: scopes}}, kind)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, component := range listing.Components {
		if listed := rawjson.Text(component.Def, kind.KeyMember()); listed != component.Key() {
			t.Errorf("%s is listed as %s", component.Key(), listed)
		}
		found = append(found, component.Key())
	}
	return strings.Join(found, " ")
}

func TestPrefixesAddUpAtAnyDepth(t *testing.T) {
	inner := merge(t, "inner", compose.NewStatic(composetest.Echo("inner", compose.Tool, "pay"), composetest.Echo("inner", compose.Prompt, "remind"),
		composetest.Echo("inner", compose.Resource, "billing://terms"), composetest.Echo("inner", compose.Template, "invoice://{id}")))
	root := merge(t, "root", compose.NewStatic(composetest.Echo("root", compose.Tool, "pay")), under("a", merge(t, "middle", compose.NewStatic(), under("b", inner))))

	composetest.Expect(t, keys(t, root, compose.Tool), "pay a_b_pay")
	composetest.Expect(t, keys(t, root, compose.Prompt), "a_b_remind")
	composetest.Expect(t, keys(t, root, compose.Resource), "billing://a/b/terms")
	composetest.Expect(t, keys(t, root, compose.Template), "invoice://a/b/{id}")
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, "a_b_pay", "")), "inner pay {}")
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Resource, "invoice://a/b/7", "")), "inner invoice://7 {}")
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Resource, "invoice://7", "")), `unknown resource "invoice://7"`)
}

func TestResultsAndAppLinksTakeThePrefix(t *testing.T) {
	tool := composetest.Echo("inner", compose.Tool, "show")
	tool.Def = jsontext.Value(`{"name":"show","_meta":{"ui":{"resourceUri":"ui://board"}}}`)
	links := `[{"type":"resource_link","uri":"invoice://%[1]s7"},{"type":"resource","resource":{"uri":"ui://%[1]sboard"}},{"type":"resource_link","uri":"https://example.com/"}]`
	tool.Handle = func(context.Context, *compose.Request) (*compose.Result, error) {
		return &compose.Result{Members: rawjson.Object{{Key: "content", Value: fmt.Appendf(nil, links, "")}}}, nil
	}
	inner := merge(t, "inner", compose.NewStatic(tool, composetest.Echo("inner", compose.Resource, "ui://board"), composetest.Echo("inner", compose.Template, "invoice://{id}")))
	root := merge(t, "root", compose.NewStatic(), under("b", inner))

	composetest.Expect(t, root.Outline().Declared[compose.Tool][0].AppURI(), "ui://b/board")
	composetest.Expect(t, string(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, "b_show", "").Result.Members.Get("content")), fmt.Sprintf(links, "b/"))
}

func TestSelection(t *testing.T) {
	server := compose.NewStatic(composetest.Echo("s", compose.Tool, "get"), composetest.Echo("s", compose.Tool, "delete_one"), composetest.Echo("s", compose.Resource, "doc://secret"), composetest.Echo("s", compose.Template, "doc://{id}"))
	for name, test := range map[string]struct {
		selection    mount.Selection
		tools, reads string
	}{
		"except": {mount.Selection{Except: []string{"delete_*", "doc://secret"}}, "get", `unknown resource "doc://secret"`},
		"only":   {mount.Selection{Only: []string{"delete_one", "doc://{id}"}}, "delete_one", `unknown resource "doc://secret"`},
		"none":   {mount.Selection{Only: []string{}}, "", `unknown resource "doc://secret"`},
		"scope":  {mount.Selection{Scopes: []string{"admin"}}, "", "the token needs these scopes: admin"},
		"all":    {mount.Selection{}, "get delete_one", "s doc://secret {}"},
	} {
		t.Run(name, func(t *testing.T) {
			root := merge(t, "root", compose.NewStatic(), mount.Mount{Server: mount.Select(server, test.selection)})
			composetest.Expect(t, keys(t, root, compose.Tool), test.tools)
			composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Resource, "doc://secret", "")), test.reads)
		})
	}
}

func TestAConnectToolIsKeptWhereItMayLeadToASelectedTool(t *testing.T) {
	connect := composetest.Echo("git", compose.Tool, "connect")
	connect.Connects, connect.OriginName = true, "connect"
	root := merge(t, "root", compose.NewStatic(), under("git", proxied(connect)))
	for only, want := range map[string]string{"git_log": "git_connect", "*_log": "git_connect", "orders_*": "", "": ""} {
		composetest.Expect(t, keys(t, mount.Select(root, mount.Selection{Only: strings.Fields(only)}), compose.Tool), want)
	}
	composetest.Expect(t, keys(t, mount.Select(root, mount.Selection{Except: []string{"git_*"}}), compose.Tool), "")
}

func TestOverrideRenamesAndFixesArguments(t *testing.T) {
	search := composetest.Echo("up", compose.Tool, "search")
	search.Def = jsontext.Value(`{"name":"search","inputSchema":{"properties":{"owner":{},"q":{}},"required":["owner"]},"annotations":{"a":1}}`)
	root := mount.Select(proxied(search, composetest.Echo("up", compose.Tool, "issues")), mount.Selection{Overrides: map[string]mount.Override{"search": {
		Name: "issues", Annotations: rawjson.Split([]byte(`{"b":2}`)), Fixed: []string{"owner"},
		Arguments: func(context.Context, *compose.Request) (jsontext.Value, error) {
			return []byte(`{"owner":"acme"}`), nil
		},
	}}})

	composetest.Expect(t, keys(t, root, compose.Tool), "issues")
	route, _ := root.Resolve(t.Context(), &compose.Call{}, compose.Tool, "issues")
	composetest.Expect(t, string(route.Component.Def), `{"name":"issues","inputSchema":{"properties":{"q":{}}},"annotations":{"a":1,"b":2}}`)
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, "issues", `{"owner":"x","OWNER":"y","q":1}`)), `up search {"q":1,"owner":"acme"}`)
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, "search", "")), `unknown tool "search"`)
}

func TestMergeReportsWhatCannotBeMounted(t *testing.T) {
	var problems config.Problems
	urn := under("u", compose.NewStatic(composetest.Echo("c", compose.Resource, "urn:x")))
	urn.Pos = config.Pos{File: "root", Line: 2, Column: 3}
	mount.Merge(mount.Parts{
		Outline: compose.Outline{Name: "root"}, Own: []compose.Server{compose.NewStatic(composetest.Echo("a", compose.Tool, "b_x"))},
		Mounts: []mount.Mount{under("b", compose.NewStatic(composetest.Echo("b", compose.Tool, "x"))), urn},
	}, &problems)
	composetest.Expect(t, fmt.Sprint(problems.All()), `[b:1:1: tool "b_x" is listed twice by server "root", here and at a:1:1: rename one, or mount it under a prefix`+
		` root:2:3: "urn:x" (c:1:1) has no scheme:// for a prefix to follow: leave it out with except, or set uri_format]`)
}

func TestAnUpstreamNeverShadowsADeclaredKey(t *testing.T) {
	hidden := compose.Filtered(merge(t, "local", compose.NewStatic(composetest.Echo("local", compose.Tool, "pay"), composetest.Echo("local", compose.Template, "doc://{id}"))), []compose.Filter{{
		Kind: "rbac", Visible: func(context.Context, *compose.Call, []*compose.Component) ([]*compose.Component, error) {
			return nil, nil
		},
	}})
	root := merge(t, "root", proxied(composetest.Echo("up", compose.Tool, "pay"), composetest.Echo("up", compose.Tool, "ship"), composetest.Echo("up", compose.Resource, "doc://7")),
		mount.Mount{Server: hidden}, mount.Mount{Server: proxied(composetest.Echo("later", compose.Tool, "ship"))})

	composetest.Expect(t, keys(t, root, compose.Tool)+keys(t, root, compose.Resource), "ship")
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, "pay", "")), `unknown tool "pay"`)
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, "ship", "")), "up ship {}")
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Resource, "doc://7", "")), `unknown resource "doc://7"`)
}

func TestPrefixOnClash(t *testing.T) {
	onClash := func(name string, server compose.Server) mount.Mount {
		return mount.Mount{Server: server, Prefix: mount.Prefix{Name: name, Separator: "."}, OnClash: true}
	}
	root := merge(t, "root", compose.NewStatic(),
		onClash("a", compose.NewStatic(composetest.Echo("a", compose.Tool, "x"))),
		onClash("b", compose.NewStatic(composetest.Echo("b", compose.Tool, "x"), composetest.Echo("b", compose.Tool, "y"))),
		onClash("c", proxied(composetest.Echo("c", compose.Tool, "y"), composetest.Echo("c", compose.Tool, "z"))),
		onClash("d", proxied(composetest.Echo("d", compose.Tool, "z"), composetest.Echo("d", compose.Tool, "w"))))

	composetest.Expect(t, keys(t, root, compose.Tool), "x b.x y c.y z d.z w")
	for name, want := range map[string]string{
		"x": "a x {}", "b.x": "b x {}", "c.y": "c y {}", "z": "c z {}", "d.z": "d z {}",
		"b.y": `unknown tool "b.y"`, "d.w": `unknown tool "d.w"`,
	} {
		composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, name, "")), want)
	}
}

func TestAMountBringsItsOutlineAndBoundsTheTTL(t *testing.T) {
	billing := mount.Merge(mount.Parts{TTL: time.Second, Own: []compose.Server{compose.NewStatic(composetest.Echo("billing", compose.Tool, "pay"))}, Outline: compose.Outline{
		Name: "billing", Instructions: "Pay up.", Scopes: []compose.Scope{{Name: "pay", Description: "Pay"}},
		Extensions: rawjson.Split([]byte(`{"x":{"a":1,"b":1}}`)),
	}}, nil)
	root := mount.Merge(mount.Parts{TTL: time.Hour, Mounts: []mount.Mount{under("b", billing)}, Outline: compose.Outline{
		Name: "root", Instructions: "Hello.", Extensions: rawjson.Split([]byte(`{"x":{"a":2}}`)),
	}}, nil)

	outline := root.Outline()
	composetest.Expect(t, outline.Instructions, "Hello.\n\n## b\n\nPay up.")
	composetest.Expect(t, fmt.Sprint(outline.Scopes, outline.Servers, outline.Extensions.JSON()), `[{pay Pay}] [root billing] {"x":{"a":2,"b":1}}`)
	tools, _ := root.List(t.Context(), &compose.Call{}, compose.Tool)
	prompts, _ := root.List(t.Context(), &compose.Call{}, compose.Prompt)
	composetest.Expect(t, fmt.Sprint(tools.TTL, prompts.TTL), "1s 1h0m0s")
	if again, _ := root.List(t.Context(), &compose.Call{}, compose.Tool); again != tools {
		t.Error("an unchanged list was built again")
	}
}

func TestChangesComeOutUnderThePrefix(t *testing.T) {
	inner := proxied()
	inner.changes = []compose.Change{{Kind: compose.Tool}, {Kind: compose.Resource, URI: "doc://7"}, {Kind: compose.Resource, URI: "doc://unwatched"}}
	var got []compose.Change
	merge(t, "root", compose.NewStatic(), under("p", inner)).Watch(t.Context(), []string{"doc://p/7"}, func(c compose.Change) { got = append(got, c) })
	composetest.Expect(t, fmt.Sprint(got), "[{tool  } {resource doc://p/7 }]")
}
