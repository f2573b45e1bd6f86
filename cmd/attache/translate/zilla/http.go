package zilla

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/match"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// request is the HTTP request that a route maps a call to, in Zilla's templates.
type request struct {
	exit                            foreign.Value
	method, scheme, authority, path field
	headers, cookies                []field
}

func (s *server) mcpHTTP() {
	options := s.binding.Get("options")
	s.binding.Get("exit")
	s.checkRoutes(options)
	for _, from := range options.Get("tools").Entries() {
		if route, ok := s.mapping("tool", from); ok {
			into := s.ifAdmitted("tool", from.Key())
			into.Append("tools", into.tool(from, route))
		}
	}
	for _, from := range options.Get("resources").Entries() {
		if route, ok := s.mapping("resource", from); ok {
			into := s.ifAdmitted("resource", from.Get("uri").Required().Text())
			into.Append("resources", into.resource(from, route))
		}
	}
	s.authorize(options.Get("authorization"))
}

// ifAdmitted returns s or, for what a proxy keeps out, a server to throw away: its keys are still checked.
func (s *server) ifAdmitted(kind, listedAs string) *server {
	if s.admitted.admits(kind, listedAs) {
		return s
	}
	return &server{translator: s.translator, Mapping: native.Map(s.binding.Pos()), binding: s.binding}
}

func (s *server) authorize(authorization foreign.Value) {
	if len(s.hosts) == 0 {
		authorization.Omit("the binding makes no request")
		return
	}
	s.credentials(s.Mapping, authorization)
}

func (s *server) routes() []foreign.Value { return s.binding.Get("routes").Strict().Items() }

// checkRoutes reports the routes that name nothing. A guard with a slip in its name would guard nothing.
func (s *server) checkRoutes(options foreign.Value) {
	for _, route := range s.routes() {
		conditions := route.Get("when").Items()
		if route.Get("with").IsSet() && len(conditions) != 1 {
			route.Refuse("a route that has with needs exactly one condition, a tool or a resource")
		}
		for _, when := range conditions {
			if when.Get("tool").IsSet() == when.Get("resource").IsSet() {
				when.Errorf("%s: expected exactly one of tool and resource", when.Path())
			}
			for _, kind := range []string{"tool", "resource"} {
				named, declared := when.Get(kind), keys(options.Get(kind+"s"))
				if !named.IsSet() || slices.ContainsFunc(declared, func(name string) bool { return match.Match(name, named.Text()) }) {
					continue
				}
				reason := "options." + kind + "s has no " + named.Text() + config.Suggest(named.Text(), declared)
				if route.Get("with").IsSet() {
					route.Omit(reason)
				} else {
					route.Refuse(reason)
				}
			}
		}
	}
}

// applies reports whether a route's conditions, if it has any, take in a tool or a resource.
func applies(route foreign.Value, kind, name string) bool {
	conditions := route.Get("when").Items()
	return len(conditions) == 0 || slices.ContainsFunc(conditions, func(when foreign.Value) bool {
		return when.Get(kind).IsSet() && match.Match(name, when.Get(kind).Text())
	})
}

// mapping returns the first route that maps a tool or a resource to a request.
func (s *server) mapping(kind string, from foreign.Value) (foreign.Value, bool) {
	routes := slices.DeleteFunc(s.routes(), func(route foreign.Value) bool {
		return !route.Get("with").IsSet() || !applies(route, kind, from.Key())
	})
	if len(routes) == 0 {
		from.Omit("no route maps it to a request")
		return from, false
	}
	for _, later := range routes[1:] {
		// One that names several by a glob may still be the first for another.
		if slices.ContainsFunc(later.Get("when").Items(), func(when foreign.Value) bool { return when.Get(kind).Text() == from.Key() }) {
			later.Omit("an earlier route maps " + from.Key())
		}
	}
	return routes[0], true
}

// guardLayers gives a component the roles of its own route, and of every route that only guards it.
func (s *server) guardLayers(component native.Mapping, kind, name string, own foreign.Value) {
	for _, route := range s.routes() {
		if route.Path() == own.Path() || !route.Get("with").IsSet() && applies(route, kind, name) {
			route.Get("exit")
			s.used[route.Path()] = true
			s.require(component, route.Get("guarded"))
		}
	}
}

func (s *server) tool(from, route foreign.Value) *yaml.Node {
	tool := native.Map(from.Pos()).Set("name", native.Text(from.Pos(), config.EscapeText(from.Key()))).
		Set("title", text(from.Get("title"))).Set("description", text(from.Get("description"))).Set("annotations", text(from.Get("annotations")))
	s.guardLayers(tool, "tool", from.Key(), route)
	schemas := from.Get("schemas")
	input, output := s.schema(schemas.Get("input")), s.schema(schemas.Get("output"))
	setSchemas(tool, input, output)
	args, with := reader{root: "args", schema: input}, route.Get("with")
	http := s.http(s.requestOf(route), args)
	switch body, query := with.Get("body"), with.Get("query"); {
	case body.Get("template").IsSet():
		http.Set("body", bodyTemplate(body.Get("template"), args))
		query.Omit("Zilla ignores it beside body")
	case body.IsSet():
		http.Set("body_schema", s.schema(body).node)
		query.Omit("Zilla ignores it beside body")
	default:
		http.Set("query_schema", s.schema(query).forQuery())
	}
	return setResult(tool.Set("http", http.Node), fieldOf(from.Get("summary")), output)
}

func setSchemas(tool native.Mapping, input, output schema) {
	tool.Set("input_schema", input.node)
	if input.node != nil && (input.content == nil || native.HasKey(input.content, "default")) {
		tool.Set("fill_defaults", native.Bool(config.Pos{Line: input.node.Line, Column: input.node.Column}, false))
	}
	tool.Set("output_schema", output.node)
}

func setResult(tool native.Mapping, summary field, output schema) *yaml.Node {
	at := summary.from.Pos()
	if summary.source != "" {
		tool.Set("summary", native.Text(at, reader{root: "result", schema: output}.summary(summary)))
	} else if output.node == nil {
		tool.Set("summary", native.Text(at, "${result}")) // without one or the other, there is no structured content
	}
	return tool.Set("error_text", native.Text(at, "body")).Node
}

func bodyTemplate(template foreign.Value, args reader) *yaml.Node {
	body := native.Map(template.Pos())
	for _, entry := range template.Entries() {
		if value, ok := args.member(entry); ok {
			body.Set(config.EscapeText(entry.Key()), native.Text(entry.Pos(), value))
		}
	}
	return body.Node
}

func (s *server) resource(from, route foreign.Value) *yaml.Node {
	uri := from.Get("uri")
	resource := native.Map(from.Pos()).Set("name", native.Text(from.Pos(), config.EscapeText(from.Key()))).Set("uri", text(uri)).
		Set("description", text(from.Get("description"))).Set("mime_type", text(from.Get("mimeType")))
	s.guardLayers(resource, "resource", from.Key(), route)
	route.Get("with").Get("query").Omit("a resource has no arguments to put in it")
	route.Get("with").Get("body").Omit("a resource has no arguments to put in it")
	return resource.Set("output_schema", s.schema(from.Get("schemas").Get("output")).node).
		Set("http", s.http(s.requestOf(route), reader{root: "params", names: captures(uri.Text())}).Node).Node
}

func (s *server) requestOf(route foreign.Value) request {
	with := route.Get("with")
	headers := with.Get("headers").Required()
	r := request{
		exit:   route.Get("exit"),
		method: fieldOf(headers.Get(":method")), scheme: fieldOf(headers.Get(":scheme")),
		authority: fieldOf(headers.Get(":authority").Required()), path: fieldOf(headers.Get(":path").Required()),
	}
	if !r.exit.IsSet() {
		r.exit = s.binding.Get("exit")
	}
	for _, header := range headers.Entries() {
		if !slices.Contains([]string{":method", ":scheme", ":authority", ":path"}, header.Key()) {
			r.headers = append(r.headers, fieldOf(header))
		}
	}
	for _, cookie := range with.Get("cookies").Entries() {
		r.cookies = append(r.cookies, fieldOf(cookie))
	}
	return r
}

func (s *server) http(r request, values reader) native.Mapping {
	at := r.path.from.Pos()
	to := s.reach(r.authority.from, r.exit, env.Plain(cmp.Or(r.scheme.source, "https")), values.url(r.authority))
	if !strings.HasPrefix(r.path.source, "/") && r.path.from.IsSet() {
		r.path.from.Errorf("%s: expected a path that begins with /", r.path.from.Path())
	}
	http := native.Map(at).Set("method", native.Text(r.method.from.Pos(), cmp.Or(values.method(r.method), "GET"))).
		Set("url", native.Text(at, to.origin+values.url(r.path)))
	for _, group := range []struct {
		key    string
		fields []field
	}{{"headers", r.headers}, {"cookies", r.cookies}} {
		for _, f := range group.fields {
			if template, ok := values.header(f); ok {
				http.In(f.from.Pos(), group.key).Set(f.name, native.Text(f.from.Pos(), template))
			}
		}
	}
	for _, header := range to.overrides {
		http.In(header.Pos(), "headers").Set(header.Key(), native.Text(header.Pos(), env.Literal(header.Text())))
	}
	return http
}
