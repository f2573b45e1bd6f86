package filters_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/filtertest"
)

// generator writes random trees of servers. Every component has a name of its own and answers with it.
type generator struct {
	*rand.Rand
	count int
}

// target is a component as one server would list it, if nothing hid it.
type target struct {
	kind      compose.Kind
	name, uri string
	// excluded is set once a mount has left it out, after which no filter may name it.
	excluded bool
}

func (t target) key() string {
	if t.kind.HasURI() {
		return t.uri
	}
	return t.name
}

func pick[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func (g *generator) scope() string {
	return pick(g, "", "", "", "", "scope: a, ", "scope: b, ", "scope: [a, c], ")
}

func (g *generator) principals() string {
	return pick(g, "[]", "{role: support}", "{role: admin}", `{sub: "b*"}`, "{scope: a}", "[{team: red}, {scope: c}]")
}

// server returns a server's keys, and every component below it.
func (g *generator) server(depth int) (keys string, targets []target) {
	g.count++
	id := g.count
	keys = fmt.Sprintf(`name: s%[1]d, tools: [{%[2]sname: t%[1]d, static: x}, {%[3]sname: u%[1]d, static: x}],
 resources: [{%[4]sname: r%[1]d, uri: "x://r%[1]d", static: x}, {%[5]sname: m%[1]d, uri: "x://m%[1]d/{id}", static: x, values: {id: ["1"]}}],
 prompts: [{%[6]sname: p%[1]d, arguments: [{name: id, values: ["1"]}], messages: [{role: user, text: x}]}], status: %[7]s, `,
		id, g.scope(), g.scope(), g.scope(), g.scope(), g.scope(), pick(g, append(slices.Repeat([]string{"approved"}, 8), "draft", "deprecated")...))
	targets = []target{
		{kind: compose.Tool, name: fmt.Sprint("t", id)}, {kind: compose.Tool, name: fmt.Sprint("u", id)}, {kind: compose.Prompt, name: fmt.Sprint("p", id)},
		{kind: compose.Resource, name: fmt.Sprint("r", id), uri: fmt.Sprint("x://r", id)},
		{kind: compose.Template, name: fmt.Sprint("m", id), uri: fmt.Sprintf("x://m%d/{id}", id)},
	}
	var mounts, filters []string
	for range g.IntN(depth + 1) {
		mount, inner := g.mount(depth - 1)
		mounts, targets = append(mounts, mount), append(targets, inner...)
	}
	for range g.IntN(3) {
		filters = append(filters, g.filter(id, targets))
	}
	return fmt.Sprintf("%s%s\n mounts: [%s],\n filters: [%s]", keys, g.scope(), strings.Join(mounts, ", "), strings.Join(filters, ", ")), targets
}

func (g *generator) mount(depth int) (string, []target) {
	keys, targets := g.server(depth)
	// The first five are the mounted server's own, which no mount below it can have left out.
	switch chosen := &targets[g.IntN(5)]; g.IntN(5) {
	case 0:
		keys += fmt.Sprintf(", except: %q", chosen.key())
		chosen.excluded = true
	case 1:
		keys += fmt.Sprintf(", only: %q", chosen.key())
		for i := range targets {
			targets[i].excluded = &targets[i] != chosen
		}
	case 2:
		keys += fmt.Sprintf(", override: {%s: {%sname: new%[1]s}}", targets[0].name, g.scope())
		targets = append(targets, target{kind: compose.Tool, name: targets[0].name, excluded: true})
		targets[0].name = "new" + targets[0].name
	}
	if prefix := fmt.Sprint("n", g.count); g.IntN(3) > 0 {
		g.count++
		keys += ", prefix: " + prefix
		for i, inner := range targets {
			targets[i].name, targets[i].uri = prefix+"_"+inner.name, strings.Replace(inner.uri, "://", "://"+prefix+"/", 1)
			inner.excluded = true // under its old key, it must now be out of reach
			targets = append(targets, inner)
		}
	}
	return "{" + keys + "}", targets
}

func (g *generator) filter(server int, targets []target) string {
	targets = slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return t.excluded })
	glob := func() string {
		name := pick(g, targets...).name
		return fmt.Sprintf("%q", pick(g, name, name[:1]+"*", "*"+name[len(name)-1:]))
	}
	selector := pick(g, "", "", "tools: "+glob()+", ", fmt.Sprintf("servers: s%d, ", server), "principals: "+g.principals()+", ",
		`when: "tool.endsWith('1') || principal.sub == 'ann'", `, `when: "principal.claims.level > 1", `)
	switch g.IntN(8) {
	case 0:
		return fmt.Sprintf(`{hook: {%sevent: after_list, js: "({items: ctx.items.filter((_, i) => (i + ctx.principal.sub.length) %% 3)})"}}`, selector)
	case 1:
		return pick(g, "{quota: {max: 99, per: 1h}}", "{content: {pii: redact}}", "{flow: {}}", `{policy: {cel: "true"}}`, "{rbac: {mode: warn}}")
	}
	return fmt.Sprintf(`{rbac: {%sdefault: %s, rules: [{principals: %s, allow: [%s, %s, %s], deny: %s}]}}`,
		selector, pick(g, "allow", "allow", "deny"), g.principals(), glob(), glob(), pick(g, `"*"`, glob()), glob())
}

func TestACallerCanUseExactlyWhatTheyCanList(t *testing.T) {
	t.Parallel()
	used, refused := 0, 0
	for seed := range uint64(80) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 5))}
		keys, targets := g.server(3)
		file := "{" + keys + ",\n endpoint: {auth: {tokens: [{token: a-static-token-for-tests, sub: ci}]}, limits: {script_time: 10s}}}"
		s := filtertest.Serve(t, nil, file)
		for _, who := range []string{"ann", "bob", "cy"} {
			asking := filtertest.Caller(who)
			asking.Scopes = strings.Fields(pick(g, "", "a", "a b", "a c", "a b c", "a b c"))
			listed := lists(s, asking)
			for _, target := range targets {
				shown := slices.ContainsFunc(listed[target.kind], func(c *compose.Component) bool { return c.Key() == target.key() })
				for _, r := range uses(s, asking, target) {
					reply := s.Invoke(t.Context(), r)
					worked := reply.Outcome == compose.OutcomeOK
					if worked != shown || shown && target.excluded {
						t.Fatalf("seed %d, %s with %v: %s %s: listed %v, but %s\n%s", seed, who, asking.Scopes, r.Op, r.Key, shown, filtertest.Describe(reply), file)
					}
					if worked {
						used++
					} else {
						refused++
					}
				}
			}
		}
	}
	t.Logf("%d requests worked and %d were refused", used, refused)
	if used < 1000 || refused < 1000 {
		t.Error("the trees are too one-sided to show anything")
	}
}

func lists(s *filtertest.Served, asking *compose.Caller) (listed [len(compose.Kinds)][]*compose.Component) {
	for _, kind := range compose.Kinds {
		listing, err := s.List(s.T.Context(), s.NewCall(asking), kind)
		if err != nil {
			s.T.Fatal(err)
		}
		listed[kind] = listing.Components
	}
	return listed
}

// uses returns every request that can be made of a component.
func uses(s *filtertest.Served, asking *compose.Caller, t target) []*compose.Request {
	request := func(op compose.Op, kind compose.Kind, key string) *compose.Request {
		return &compose.Request{
			Call: s.NewCall(asking), Client: compose.Mute{}, Op: op, Kind: kind, Key: key,
			Params: jsontext.Value(`{"argument":{"name":"id","value":""}}`),
		}
	}
	switch t.kind {
	case compose.Tool:
		return []*compose.Request{request(compose.OpCall, t.kind, t.name)}
	case compose.Prompt:
		return []*compose.Request{request(compose.OpGet, t.kind, t.name), request(compose.OpComplete, t.kind, t.name)}
	case compose.Resource:
		return []*compose.Request{request(compose.OpRead, t.kind, t.uri)}
	}
	return []*compose.Request{request(compose.OpRead, compose.Resource, strings.Replace(t.uri, "{id}", "1", 1)), request(compose.OpComplete, t.kind, t.uri)}
}
