package build

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// compileSelection returns the part of inner that a mount takes.
func compileSelection(env *compose.Env, source *config.Mount, inner compose.Server) compose.Server {
	only, onlyHints := config.SplitSelectors(source.Only)
	except, exceptHints := config.SplitSelectors(source.Except)
	selection := mount.Selection{
		Except: config.Values(except), OnlyHints: onlyHints, ExceptHints: exceptHints,
		Scopes: config.Values(source.Scope), Overrides: map[string]mount.Override{},
	}
	if source.Only != nil {
		selection.Only = append([]string{}, config.Values(only)...)
	}
	for _, override := range source.Override {
		selection.Overrides[override.Key.Value] = compileOverride(env, override.Value)
	}
	return mount.Select(checkNames(env, source, inner), selection)
}

func compileMount(env *compose.Env, source *config.Mount, inner compose.Server) mount.Mount {
	return mount.Mount{
		Server:  compileSelection(env, source, inner),
		Prefix:  mount.PrefixOf(source),
		OnClash: source.PrefixWhen.Value == "clash",
		Pos:     cmp.Or(source.Prefix.Pos, source.Pos),
	}
}

func compileOverride(env *compose.Env, file *config.Override) mount.Override {
	if file == nil {
		return mount.Override{}
	}
	override := mount.Override{Name: file.Name.Value, Annotations: rawjson.Split(file.Annotations.JSON()), Scopes: config.Values(file.Scope)}
	if file.Title.IsSet() {
		override.Members = override.Members.With("title", rawjson.String(file.Title.Value))
	}
	if file.Description.IsSet() {
		override.Members = override.Members.With("description", rawjson.String(file.Description.Value))
	}
	if file.Response != nil { // the result no longer fits the schema
		override.Members = append(override.Members, rawjson.Member{Key: "outputSchema"})
	}
	for _, argument := range file.Arguments.Members {
		override.Fixed = append(override.Fixed, argument.Key.Value)
	}
	arguments := template.CompileJSON(env, template.Scope{Roots: template.Args | template.Caller}, file.Arguments)
	override.Arguments = func(ctx context.Context, r *compose.Request) (jsontext.Value, error) {
		values, err := arguments.Eval(ctx, &template.Vars{Request: r})
		if err != nil {
			return nil, fmt.Errorf("override.arguments: %w", err)
		}
		return values, nil
	}
	return override
}

// reference is a name in only, except, override or pinned, with the kinds of component that it can mean.
type reference struct {
	config.Text
	key   string
	kinds []compose.Kind
}

func (r reference) among(components []*compose.Component) bool {
	return slices.ContainsFunc(components, func(component *compose.Component) bool {
		if r.key == "override" {
			return component.Name == r.Value
		}
		return component.SelectedBy(r.Value)
	})
}

// checkNames reports each name that matches nothing, since a typo in except would leave serving
// what it meant to hide. A name that an upstream may yet list is checked when it first does.
func checkNames(env *compose.Env, source *config.Mount, inner compose.Server) compose.Server {
	var references []reference
	only, _ := config.SplitSelectors(source.Only)
	except, _ := config.SplitSelectors(source.Except)
	for _, name := range only {
		references = append(references, reference{name, "only", compose.Kinds[:]})
	}
	for _, name := range except {
		references = append(references, reference{name, "except", compose.Kinds[:]})
	}
	for _, override := range source.Override {
		references = append(references, reference{override.Key, "override", []compose.Kind{compose.Tool}})
	}
	return checkReferences(env, source.Server, references, inner)
}

// checkReferences checks names against inner, which is what file serves.
func checkReferences(env *compose.Env, file *config.Server, references []reference, inner compose.Server) compose.Server {
	var pending []reference
	outline := inner.Outline()
	for _, name := range references {
		var known []*compose.Component
		for _, kind := range name.kinds {
			known = append(known, outline.Declared[kind]...)
		}
		switch {
		case name.among(known):
		case file.Any((*config.Server).HasRemoteSource):
			pending = append(pending, name)
		default:
			var keys []string
			for _, component := range known {
				keys = append(keys, component.Key())
			}
			env.Problems.Errorf(name.Pos, "%s names %q, which server %q does not have%s",
				name.key, name.Value, outline.Name, config.Suggest(name.Value, keys))
		}
	}
	if len(pending) == 0 {
		return inner
	}
	return &nameChecker{Server: inner, log: env.Log, pending: pending}
}

// nameChecker warns, once an upstream has listed something, of the names that match nothing.
type nameChecker struct {
	compose.Server
	log     *zap.Logger
	pending []reference
	once    sync.Once
}

func (c *nameChecker) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	listing, err := c.Server.List(ctx, call, kind)
	if err == nil && len(listing.Components) > len(c.Outline().Declared[kind]) && !listing.NeedsAccount() {
		c.once.Do(func() { c.warn(ctx, call) })
	}
	return listing, err
}

func (c *nameChecker) warn(ctx context.Context, call *compose.Call) {
	for _, name := range c.pending {
		listed := slices.ContainsFunc(name.kinds, func(kind compose.Kind) bool {
			listing, err := c.Server.List(ctx, call, kind)
			return err == nil && name.among(listing.Components)
		})
		if !listed {
			c.log.Warn(name.key+" names something that the upstream does not list", zap.String("name", name.Value), zap.Stringer("at", name.Pos))
		}
	}
}
