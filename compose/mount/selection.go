package mount

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Selection is which of a server's components to serve, and on what terms. It speaks of them by
// the keys that the server itself gives them.
type Selection struct {
	// Only, unless nil, and Except are keys or globs.
	Only, Except []string
	// OnlyHints and ExceptHints add to them the tools that have these annotations, once overridden.
	OnlyHints, ExceptHints []*config.Hints
	// Scopes are required of a caller on top of each component's own.
	Scopes []string
	// Overrides is by tool name.
	Overrides map[string]Override
}

// Override changes one tool.
type Override struct {
	Name string
	// Members replace those of the definition, and Annotations those of its annotations.
	Members, Annotations rawjson.Object
	Scopes               []string
	// Fixed names the arguments that the caller no longer gives, and Arguments returns an object
	// of their values.
	Fixed     []string
	Arguments func(context.Context, *compose.Request) (jsontext.Value, error)
}

// Select returns the selected part of a server.
func Select(server compose.Server, selection Selection) compose.Server {
	if selection.Only == nil && len(selection.Except)+len(selection.ExceptHints)+len(selection.Scopes)+len(selection.Overrides) == 0 {
		return server
	}
	mapping := &selector{Selection: selection, renamedFrom: map[string]string{}}
	for name, override := range selection.Overrides {
		if override.Name != "" {
			mapping.renamedFrom[override.Name] = name
		}
	}
	return newView(server, mapping)
}

type selector struct {
	Selection
	renamedFrom map[string]string
}

func (s *selector) shows(component *compose.Component) bool {
	if component.Connects {
		return s.mayShowBehind(component)
	}
	grants := func(pattern string) bool { return component.SelectedBy(pattern) && component.GrantableBy(pattern) }
	hinted := func(hints *config.Hints) bool { return s.outward(component).HasHints(hints) }
	if s.Only != nil && !slices.ContainsFunc(s.Only, grants) && !slices.ContainsFunc(s.OnlyHints, hinted) ||
		slices.ContainsFunc(s.Except, component.SelectedBy) || slices.ContainsFunc(s.ExceptHints, hinted) {
		return false
	}
	// A proxied tool gives way to one renamed onto it. A declared one stays, to be reported as a clash.
	_, displaced := s.renamedFrom[component.Name]
	return !displaced || component.Kind != compose.Tool || component.Pos != config.Pos{} || s.Overrides[component.Name].Name != ""
}

// mayShowBehind reports whether a connect tool may lead to any tool that is selected.
func (s *selector) mayShowBehind(connect *compose.Component) bool {
	prefix := strings.TrimSuffix(connect.Name, connect.OriginName)
	selected := s.Only == nil || len(s.OnlyHints) > 0 || slices.ContainsFunc(s.Only, func(pattern string) bool { return mayStartWith(pattern, prefix) })
	return selected && !slices.ContainsFunc(s.Except, connect.SelectedBy)
}

func (s *selector) inward(kind compose.Kind, key string) (string, bool) {
	if kind == compose.Tool {
		if name, ok := s.renamedFrom[key]; ok {
			return name, true
		}
		return key, s.Overrides[key].Name == ""
	}
	// An excepted URI stays out even where a template that is kept would match it.
	return key, !slices.ContainsFunc(s.Except, func(pattern string) bool { return match.Match(key, pattern) })
}

func (s *selector) outward(component *compose.Component) *compose.Component {
	changed := *component
	changed.Scopes = union(s.Scopes, component.Scopes)
	if override, ok := s.Overrides[component.Name]; ok && component.Kind == compose.Tool {
		override.apply(&changed)
	}
	return &changed
}

func (o *Override) apply(tool *compose.Component) {
	tool.Name, tool.Scopes = cmp.Or(o.Name, tool.Name), union(tool.Scopes, o.Scopes)
	tool.Redefine(o.redefine)
	if len(o.Fixed) > 0 {
		tool.Prepare = o.fixArguments(tool.Prepare)
	}
}

func (o *Override) redefine(definition jsontext.Value) jsontext.Value {
	def := rawjson.Split(definition)
	if o.Name != "" {
		def = def.With("name", rawjson.String(o.Name))
	}
	for _, member := range o.Members {
		def = def.With(member.Key, member.Value)
	}
	for _, hint := range o.Annotations {
		def = def.With("annotations", rawjson.Set(def.Get("annotations"), hint.Value, hint.Key))
	}
	if len(o.Fixed) > 0 {
		def = def.With("inputSchema", withoutProperties(def.Get("inputSchema"), o.Fixed))
	}
	return def.JSON()
}

type preparer = func(context.Context, *compose.Request) (jsontext.Value, error)

func (o *Override) fixArguments(prepare preparer) preparer {
	return func(ctx context.Context, r *compose.Request) (jsontext.Value, error) {
		values, err := o.Arguments(ctx, r)
		if err != nil {
			return nil, err
		}
		// Without regard to case, since an upstream that decodes that way would obey OWNER beside owner.
		args := slices.DeleteFunc(rawjson.Split(r.Args), func(given rawjson.Member) bool {
			return slices.ContainsFunc(o.Fixed, func(name string) bool { return strings.EqualFold(name, given.Key) })
		})
		next := *r
		next.Args = append(args, rawjson.Split(values)...).JSON()
		if prepare == nil {
			return next.Args, nil
		}
		return prepare(ctx, &next)
	}
}

func withoutProperties(schema jsontext.Value, names []string) jsontext.Value {
	for _, name := range names {
		schema = rawjson.Set(schema, nil, "properties", name)
	}
	var required []jsontext.Value
	for _, name := range rawjson.Elements(rawjson.Get(schema, "required")) {
		if !slices.Contains(names, rawjson.Text(name)) {
			required = append(required, name)
		}
	}
	if len(required) == 0 {
		return rawjson.Set(schema, nil, "required")
	}
	return rawjson.Set(schema, rawjson.Array(required...), "required")
}

func union(first, second []string) []string {
	all := slices.Clip(first)
	for _, item := range second {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}
