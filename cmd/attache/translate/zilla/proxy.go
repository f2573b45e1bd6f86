package zilla

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/match"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// maxServers stops proxies that each lead twice to the next from multiplying without bound.
const maxServers = 500

// selection is what one route of a proxy lets through.
type selection struct {
	// globs is by kind: tool, prompt or resource. A kind that is absent passes whole.
	globs map[string][]string
	// earlier are the routes for the same toolkit that come first, and so win.
	earlier []*selection
	listTTL *yaml.Node
}

func (s *selection) matches(kind, name string) bool {
	globs, limited := s.globs[kind]
	return !limited || slices.ContainsFunc(globs, func(glob string) bool { return match.Match(name, glob) })
}

func (s *selection) admits(kind, name string) bool {
	return s.matches(kind, name) && !slices.ContainsFunc(s.earlier, func(other *selection) bool { return other.matches(kind, name) })
}

// exposure is admits, for an upstream whose names are not known yet. It is nil where all pass.
// What an earlier route takes must not come this way too, past that route's guard.
func (s *selection) exposure(at config.Pos, kind string) *yaml.Node {
	exposure := native.Map(at)
	add := func(key string, globs []string) {
		for _, glob := range globs {
			exposure.Append(key, native.Text(at, glob))
		}
	}
	globs, limited := s.globs[kind]
	if limited && len(globs) == 0 {
		return native.Bool(at, false)
	}
	add("only", globs)
	for _, other := range s.earlier {
		taken, limited := other.globs[kind]
		if !limited {
			return native.Bool(at, false)
		}
		add("except", taken)
	}
	return native.Rewrite(exposure.OrNil(), env.Plain)
}

func selectionOf(when foreign.Value) *selection {
	s, capabilities := &selection{globs: map[string][]string{}}, when.Get("capability")
	for _, kind := range []string{"tool", "prompt", "resource"} {
		one, many := when.Get(kind), when.Get(kind+"s")
		if capabilities.IsSet() && !slices.Contains(capabilities.Texts(), kind+"s") && !slices.Contains(capabilities.Texts(), kind) {
			s.globs[kind] = nil
		} else if globs := slices.Concat(one.Texts(), many.Texts()); (one.IsSet() || many.IsSet()) && !slices.Contains(globs, "*") {
			s.globs[kind] = globs
		}
	}
	return s
}

// serve fills in a server from a binding. through is the proxies that led to it.
func (t *translator) serve(into native.Mapping, b binding, admitted *selection, through []string) {
	s := &server{translator: t, Mapping: into, binding: b, admitted: admitted}
	switch b.role {
	case "":
		return // a missing exit, which has been reported
	case "mcp proxy":
		if len(admitted.globs)+len(admitted.earlier) > 0 {
			b.Errorf("%s cannot be honoured: only a route that takes a whole toolkit may lead to another proxy", b.Path())
		}
		t.proxy(into, b, through)
	case "mcp-http":
		s.mcpHTTP()
	case "mcp-openapi":
		s.mcpOpenAPI()
	case "mcp client":
		s.mcpClient()
	default:
		b.Errorf("%s: expected a binding of type mcp, mcp-http or mcp-openapi, found %s", b.Path(), b.role)
		b.Skip()
	}
	t.use(b)
	s.finish()
}

func (t *translator) proxy(into native.Mapping, b binding, through []string) {
	if slices.Contains(through, b.Key()) || len(t.names) > maxServers {
		b.Errorf("%s: proxies lead back to themselves, or to more than %d servers", b.Path(), maxServers)
		return
	}
	t.listsAll = false
	cache := b.Get("options").Strict().Get("cache").Lenient()
	cache.Get("store").Skip() // stores is reported
	cache.Get("authorization").Omit("attache lists an upstream with the credentials of the caller who asks")
	cache.Get("tools").Omit("every tool is listed; see endpoint.discovery for a search tool")
	listTTL, byToolkit := isoDuration(cache.Get("ttl")), map[string][]*selection{}
	mount := func(route, when, exit foreign.Value) {
		next, ok := t.follow(exit.Required())
		if !ok {
			exit.Errorf("%s", t.unknownExit(exit))
			return
		}
		if !slices.Contains(entryPoints[1:], next.role) {
			route.Omit(fmt.Sprintf("attache has nothing like %s, a binding of type %s", next.Key(), next.role))
			return
		}
		toolkit, admitted := when.Get("toolkit"), selectionOf(when)
		admitted.listTTL, admitted.earlier = listTTL, byToolkit[toolkit.Text()]
		byToolkit[toolkit.Text()] = append(slices.Clone(admitted.earlier), admitted)
		mounted := t.mount(toolkit, next)
		t.require(mounted, route.Get("guarded"))
		t.serve(mounted, next, admitted, append(slices.Clip(through), b.Key()))
		into.Append("mounts", mounted.Node)
	}
	for _, route := range b.Get("routes").Strict().Items() {
		route.Get("with").Get("cache").Omit("attache lists an upstream with the credentials of the caller who asks")
		conditions := route.Get("when").Items()
		if len(conditions) == 0 {
			conditions = []foreign.Value{route.None()}
		}
		for _, when := range conditions {
			mount(route, when, route.Get("exit"))
		}
	}
	if exit := b.Get("exit"); exit.IsSet() {
		mount(exit.None(), exit.None(), exit)
	}
}

func (t *translator) mount(toolkit foreign.Value, b binding) native.Mapping {
	at := toolkit.Pos()
	mount := native.Map(at)
	if name := t.names.Take(cmp.Or(toolkit.Text(), b.Key())); name != toolkit.Text() {
		mount.Set("name", native.Text(at, name))
	}
	if toolkit.IsSet() {
		mount.Set("prefix", text(toolkit)).Set("separator", native.Text(at, "__")).Set("uri_format", native.Text(at, "{prefix}+{uri}"))
	}
	return mount
}

var iso8601 = regexp.MustCompile(`^P(?:(\d+D))?(?:T((?:\d+H)?(?:\d+M)?(?:[\d.]+S)?))?$`)

// isoDuration copies a duration such as PT5M. The loader reports any other form that it cannot read.
func isoDuration(v foreign.Value) *yaml.Node {
	if parts := iso8601.FindStringSubmatch(v.Text()); parts != nil {
		return native.Text(v.Pos(), strings.ToLower(parts[1]+parts[2]))
	}
	return text(v)
}

func (s *server) mcpClient() {
	options := s.binding.Get("options")
	address := options.Get("server").Required()
	url := env.Plain(address.Text())
	if parts := urlParts.FindStringSubmatch(url); parts != nil {
		url = s.reach(address, s.binding.Get("exit"), parts[1], parts[2]).origin + parts[3]
	} else {
		s.calls("*")
	}
	upstream := s.In(address.Pos(), "upstream").Set("url", native.Text(address.Pos(), url)).Set("list_ttl", s.admitted.listTTL)
	upstream.Set("tools", s.admitted.exposure(address.Pos(), "tool")).Set("prompts", s.admitted.exposure(address.Pos(), "prompt"))
	if resources := s.admitted.exposure(address.Pos(), "resource"); resources != nil {
		upstream.Set("resources", native.Bool(address.Pos(), false))
		if resources.Kind == yaml.MappingNode {
			s.binding.Warnf("%s: its resources are left out, since attache offers all of an upstream's or none", s.binding.Path())
		}
	}
	s.binding.Get("routes").Refuse("an mcp client's own routes are not read; put the conditions and guards on the proxy's route")
	s.credentials(s.Mapping, options.Get("authorization"))
}
