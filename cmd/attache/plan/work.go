package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// origin is a component as its own server knows it.
type origin struct{ server, kind, name string }

func (s *side) origin(c *compose.Component) origin {
	o := origin{c.Origin, c.Kind.String(), c.OriginName}
	if c.Kind.HasURI() {
		o.kind = compose.Resource.String()
	}
	if o.server == s.Tree.Root.Name.Value {
		o.server = ""
	}
	return o
}

// work is what a declared component does, which its definition does not show.
type work struct {
	origin
	// reaches names its requests and the tools that it calls.
	reaches []string
	// requests is a digest of all that goes into those, and whole of its result as well.
	requests, whole string
}

func (s *side) work() (all []work) {
	for _, server := range s.servers() {
		add := func(kind compose.Kind, name config.Text, rest any, works ...*config.Work) {
			w := work{origin: origin{s.label(server), kind.String(), name.Value}}
			var steps []any
			for _, part := range works {
				for _, reach := range part.Reaches(server) {
					w.reaches = append(w.reaches, reach.String())
				}
				steps = append(steps, part.AllSteps(""))
			}
			if w.reaches != nil {
				w.requests = digest(steps, server.Defaults)
			}
			w.whole = config.PortableFingerprint(nil, works, rest, w.requests)
			all = append(all, w)
		}
		for _, tool := range server.Tools {
			add(compose.Tool, tool.Name, []any{tool.Summary, tool.Result, tool.Task, tool.FillDefaults, tool.ErrorText}, &tool.Work)
		}
		for _, resource := range server.Resources {
			works := []*config.Work{&resource.Work}
			if resource.List != nil {
				works = append(works, &resource.List.Work)
			}
			add(compose.Resource, resource.Name, resource.File, works...)
		}
		for _, prompt := range server.Prompts {
			add(compose.Prompt, prompt.Name, prompt.Messages)
		}
	}
	return all
}

func byOrigin(all []work) map[origin]work {
	index := make(map[origin]work, len(all))
	for _, w := range all {
		index[w.origin] = w
	}
	return index
}

// compareRequests finds the components that send something else than they did, listed or not.
func compareRequests(before, after *side) (changes []Change) {
	old := byOrigin(before.works)
	for _, w := range after.works {
		was, existed := old[w.origin]
		if !existed || w.requests == was.requests || w.reaches == nil {
			continue
		}
		what := fmt.Sprintf("%s %s makes other requests", w.kind, w.name)
		if fresh := slices.DeleteFunc(slices.Clone(w.reaches), func(r string) bool { return slices.Contains(was.reaches, r) }); len(fresh) > 0 {
			what = fmt.Sprintf("%s %s now uses %s", w.kind, w.name, strings.Join(fresh, ", "))
		}
		changes = append(changes, Change{w.server, what, true})
	}
	return changes
}

// compareUse finds the components that keep their name but may be used for more.
func compareUse(before, after *side) (changes []Change) {
	filtered := len(after.filters()) > 0
	for _, kind := range compose.Kinds {
		old := byKey(before.components(kind))
		for _, c := range after.components(kind) {
			was, what := old[c.Key()], ""
			switch {
			case was == nil:
				continue
			case before.origin(was) != after.origin(c) || was.Name != c.Name:
				what = "has another name or server behind it"
			case takesMore(rawjson.Get(was.Def, "inputSchema"), rawjson.Get(c.Def, "inputSchema")):
				what = "may take arguments that it refused"
			case filtered && constraints(rawjson.Get(was.Def, "annotations")) != constraints(rawjson.Get(c.Def, "annotations")):
				what = "has other hints, by which a filter may select it"
			default:
				continue
			}
			changes = append(changes, Change{"", fmt.Sprintf("%s %s %s", kind, c.Key(), what), true})
		}
	}
	return changes
}

// takesMore is false only for a schema that is the same but for its wording and further required members.
func takesMore(was, is jsontext.Value) bool {
	old, fresh := rawjson.Split(was), rawjson.Split(is)
	required := map[string]bool{}
	for _, name := range rawjson.Elements(fresh.Get("required")) {
		required[rawjson.Text(name)] = true
	}
	for _, name := range rawjson.Elements(old.Get("required")) {
		if !required[rawjson.Text(name)] {
			return true
		}
	}
	return constraints(old.With("required", nil).JSON()) != constraints(fresh.With("required", nil).JSON())
}

// constraints returns a digest of a JSON value without its titles and descriptions.
func constraints(value jsontext.Value) string {
	var decoded any
	_ = json.Unmarshal(value, &decoded) // an absent value stays nil
	var strip func(any)
	strip = func(node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, member := range node {
				if _, text := member.(string); text && (key == "title" || key == "description") {
					delete(node, key)
				}
				strip(member)
			}
		case []any:
			for _, element := range node {
				strip(element)
			}
		}
	}
	strip(decoded)
	return digest(decoded)
}
