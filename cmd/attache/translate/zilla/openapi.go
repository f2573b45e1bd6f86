package zilla

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/match"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// mcpOpenAPI does as Zilla does: it derives, for each operation that a route selects, what an
// mcp-http binding would have said.
func (s *server) mcpOpenAPI() {
	options, specs := s.binding.Get("options"), map[string]*spec{}
	for _, from := range options.Get("specs").Required().Entries() {
		specs[from.Key()] = s.spec(from)
	}
	names := native.Names{}
	for _, route := range s.routes() {
		with := route.Get("with")
		if !with.IsSet() {
			continue
		}
		named := with.Get("spec").Required()
		if specs[named.Text()] == nil {
			named.Errorf("%s: options.specs has no %q%s", named.Path(), named.Text(), config.Suggest(named.Text(), keys(options.Get("specs"))))
			route.Skip()
			continue
		}
		s.routeOperations(route, specs[named.Text()], names)
	}
	for _, route := range s.routes() {
		if !route.Get("with").IsSet() && !s.used[route.Path()] {
			route.Refuse("it applies to no tool or resource that the binding derives, so it would guard nothing")
		}
	}
	for _, sp := range specs {
		if sp.inline.IsSet() && sp.source != nil {
			sp.inline.Relay(sp.source.Problems)
		}
	}
	s.authorize(options.Get("authorization"))
}

func (s *server) routeOperations(route foreign.Value, sp *spec, names native.Names) {
	glob, tag := route.Get("with").Get("operation"), route.Get("with").Get("tag")
	var tool, resource string
	for _, when := range route.Get("when").Items() {
		tool, resource = cmp.Or(when.Get("tool").Text(), tool), cmp.Or(when.Get("resource").Text(), resource)
	}
	names[tool] = true
	selected := false
	for _, op := range sp.operations {
		if op.routed || tag.IsSet() && !slices.Contains(op.Get("tags").Texts(), tag.Text()) || glob.IsSet() && !match.Match(op.id, glob.Text()) {
			continue
		}
		op.routed, selected = true, true
		if resource != "" {
			s.Append("resources", s.operationResource(op, route, resource))
			continue
		}
		name := cmp.Or(tool, snakeCase(op.id))
		if slug := snakeCase(op.Key() + "_" + op.item.Key()); tool == "" && (name == "" || names[name] && !names[slug]) {
			name = slug
		}
		if tool == "" && names[name] {
			name = names.Take(name)
		}
		names[name] = true
		s.Append("tools", s.operationTool(op, route, name))
	}
	if !selected {
		route.Omit("it selects no operation that an earlier route has not")
	}
}

// component begins a tool or a resource, unless a proxy keeps it out, or it cannot be called or allowed to anyone.
func (s *server) component(op *operation, route foreign.Value, kind, name, listedAs string) (native.Mapping, bool) {
	component := native.Map(route.Pos()).Set("name", native.Text(route.Pos(), config.EscapeText(name)))
	s.guardLayers(component, kind, name, route)
	switch obstacle := op.obstacle(); {
	case !s.admitted.admits(kind, listedAs):
	case obstacle != "":
		op.Warnf("%s %s is skipped: %s", strings.ToUpper(op.Key()), op.item.Key(), obstacle)
	case s.secure(component, op):
		return component, true
	}
	route.Get("with").Skip()
	s.binding.Get("options").Get(kind + "s").Get(name).Skip()
	return component, false
}

// secure requires the scopes of the operation's first security requirement whose schemes all have a guard.
func (s *server) secure(component native.Mapping, op *operation) bool {
	requirements, guards := op.Get("security"), op.spec.Get("security")
	if !requirements.IsSet() {
		requirements = op.spec.doc.Get("security")
	}
	for _, requirement := range requirements.Items() {
		schemes := requirement.Entries()
		if slices.ContainsFunc(schemes, func(scheme foreign.Value) bool { return !guards.Get(scheme.Key()).IsSet() }) {
			continue
		}
		for _, scheme := range schemes {
			guard := guards.Get(scheme.Key())
			s.useGuardNamed(guard, guard.Text())
			for _, scope := range scheme.Texts() {
				addScope(component, native.Text(guard.Pos(), config.EscapeText(scope)))
			}
		}
		return true
	}
	if len(requirements.Items()) > 0 {
		op.spec.Warnf("%s %s is left out: %s has no guard for its security scheme", strings.ToUpper(op.Key()), op.item.Key(), guards.Path())
	}
	return len(requirements.Items()) == 0
}

// setting returns a key of the configuration, else of x-zilla-mcp, else the fallback from the document.
func (op *operation) setting(own foreign.Value, key, fallback string) *yaml.Node {
	if given := text(own.Get(key)); given != nil {
		return given
	}
	if derived := cmp.Or(op.Get("x-zilla-mcp").Get(key).Text(), fallback); derived != "" {
		return native.Text(own.Pos(), config.EscapeText(derived))
	}
	return nil
}

func (s *server) operationTool(op *operation, route foreign.Value, name string) *yaml.Node {
	tool, ok := s.component(op, route, "tool", name, name)
	if !ok {
		return nil
	}
	at, own := route.Pos(), s.binding.Get("options").Get("tools").Get(name)
	tool.Set("title", op.setting(own, "title", "")).Set("description", op.setting(own, "description", cmp.Or(op.Get("description").Text(), op.id))).
		Set("annotations", op.hints(own.Get("annotations")))
	input, fields := op.input()
	if given := s.schema(own.Get("input")); given.node != nil {
		input = given
	}
	output, wrapped := s.schema(own.Get("output")), false
	if output.node == nil {
		output, wrapped = op.output(true)
	}
	setSchemas(tool, input, output)
	args := reader{root: "args", schema: input}
	for _, parameter := range op.parameters() {
		args.names = append(args.names, parameter.Get("name").Text())
	}
	http := s.http(s.operationRequest(op, route, "args"), args)
	switch body, derived := route.Get("with").Get("body"), op.media(op.Get("requestBody")); {
	case body.IsSet():
		http.Set("body", bodyTemplate(body, args))
	case fields != nil:
		http.Set("body", native.Place(fields, at))
	case derived.IsSet():
		http.Set("body_schema", op.spec.bundle(op.spec.schemaAt(derived.Get("schema"))).node)
	}
	tool.Set("http", http.Node)
	if wrapped {
		tool.In(at, "response").In(at, "template").Set("result", native.Text(at, "${"+native.Read("steps", name, "body")+"}"))
	}
	summary := cmp.Or(own.Get("summary").Text(), op.Get("x-zilla-mcp").Get("summary").Text())
	if summary == "" {
		// The document's own words are no template, and may name no variable.
		words := cmp.Or(op.Get("summary").Text(), "Call "+cmp.Or(op.id, name))
		return tool.Set("summary", native.Text(at, config.EscapeTemplate(words))).Set("error_text", native.Text(at, "body")).Node
	}
	return setResult(tool, field{from: own.Get("summary"), source: summary}, output)
}

func (op *operation) hints(given foreign.Value) *yaml.Node {
	at, method := given.Pos(), op.Key()
	hints := native.Map(at).
		Set("readOnlyHint", native.Bool(at, method == "get" || method == "head")).
		Set("destructiveHint", native.Bool(at, method == "delete")).
		Set("idempotentHint", native.Bool(at, method == "put" || method == "delete")).
		Set("openWorldHint", native.Bool(at, false))
	for _, hint := range slices.Concat(op.Get("x-zilla-mcp").Get("annotations").Entries(), given.Entries()) {
		hints.Set(hint.Key(), native.Bool(at, hint.Bool()))
	}
	return hints.Node
}

// input returns the schema of the arguments: the parameters, then the body's properties. One of those
// that a parameter has the name of gets _body after it, and then fields says how to build the body.
func (op *operation) input() (input schema, fields *yaml.Node) {
	var at config.Pos // a position in the configuration could be mistaken for one in the document
	root, body := native.Map(at).Set("type", native.Text(at, "object")), native.Map(at)
	properties, parameters := root.In(at, "properties"), map[string]bool{}
	add := func(name string, schema foreign.Value, required bool) {
		if properties.Get(name) == nil && required {
			root.Append("required", native.Text(at, name))
		}
		properties.Set(name, op.spec.schemaAt(schema))
	}
	for _, parameter := range op.parameters() {
		parameters[parameter.Get("name").Text()] = true
		add(parameter.Get("name").Text(), parameter.Get("schema"), parameter.Get("required").Bool())
	}
	members, required := op.spec.properties(op.media(op.Get("requestBody")).Get("schema"), map[string]bool{})
	for _, property := range members {
		name := property.Key()
		if parameters[name] {
			name, fields = name+"_body", body.Node
		}
		add(name, property, slices.Contains(required, property.Key()))
		body.Set(config.EscapeText(property.Key()), native.Text(at, "${?"+native.Read("args", name)+"}"))
	}
	return op.spec.bundle(root.Node), fields
}

// output returns the schema of the first success. For a tool, what is no object is wrapped in one.
func (op *operation) output(forTool bool) (output schema, wrapped bool) {
	described := op.spec.resolve(op.success().Get("schema"))
	if !described.IsMap() {
		return schema{}, false
	}
	var at config.Pos
	root, kinds := described.Copy(), described.Get("type").Texts()
	wrapped = forTool && kinds != nil && !slices.Contains(kinds, "object")
	if wrapped {
		root = native.Map(at).Set("type", native.Text(at, "object")).
			Set("properties", native.Map(at).Set("result", root).Node).Set("required", native.Texts(at, "result")).Node
	}
	return op.spec.bundle(root), wrapped
}

func (s *server) operationResource(op *operation, route foreign.Value, name string) *yaml.Node {
	if op.Key() != "get" {
		route.Errorf("%s: only a GET can be a resource, and this selects %s %s", route.Path(), strings.ToUpper(op.Key()), op.item.Key())
	}
	var query []string
	for _, parameter := range op.parameters() {
		if parameter.Get("in").Text() == "query" {
			query = append(query, parameter.Get("name").Text())
		}
	}
	uri := op.item.Key()
	if query != nil {
		uri += "{?" + strings.Join(query, ",") + "}"
	}
	resource, ok := s.component(op, route, "resource", name, uri)
	if !ok {
		return nil
	}
	own := s.binding.Get("options").Get("resources").Get(name)
	output := s.schema(own.Get("output"))
	if output.node == nil {
		output, _ = op.output(false)
	}
	return resource.Set("uri", native.Text(route.Pos(), config.EscapeText(uri))).Set("description", op.setting(own, "description", "")).
		Set("mime_type", op.setting(own, "mimeType", op.success().Key())).Set("output_schema", output.node).
		Set("http", s.http(s.operationRequest(op, route, "params"), reader{root: "params", names: captures(uri)}).Node).Node
}

func (s *server) operationRequest(op *operation, route foreign.Value, root string) request {
	with := route.Get("with")
	read := func(name string) string {
		renamed := strings.TrimSuffix(strings.TrimPrefix(with.Get("params").Get(name).Text(), "${"), "}")
		return cmp.Or(renamed, root+"."+name)
	}
	path := capture.ReplaceAllStringFunc(op.item.Key(), func(name string) string { return "${" + read(name[1:len(name)-1]) + "}" })
	r := request{exit: route.Get("exit"), method: field{from: with, source: strings.ToUpper(op.Key())}}
	if !r.exit.IsSet() {
		r.exit = s.binding.Get("exit")
	}
	separator := "?"
	for _, parameter := range op.parameters() {
		name := parameter.Get("name").Text()
		switch value := "${" + read(name) + "}"; parameter.Get("in").Text() {
		case "header":
			r.headers = append(r.headers, field{with.Get("params").Get(name), strings.ToLower(name), value})
		case "cookie":
			r.cookies = append(r.cookies, field{with.Get("params").Get(name), name, value})
		case "query":
			pair := fmt.Sprintf("${?%s=%s}", read(name), name)
			if parameter.Get("required").Bool() {
				pair = name + "=" + value
			}
			path, separator = path+separator+pair, "&"
		}
	}
	parts := urlParts.FindStringSubmatch(op.server().Text())
	if parts == nil {
		op.spec.Errorf("%s: expected a server such as https://api.example.com, here or in the document, with its scheme written out", op.spec.Path())
		parts = []string{"", "https", "invalid", ""}
	}
	r.scheme, r.authority = field{from: with, source: parts[1]}, field{from: with, source: parts[2]}
	r.path = field{from: with, source: strings.TrimSuffix(parts[3], "/") + path}
	return r
}
