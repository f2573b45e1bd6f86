package sbproxy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// sbproxy reads far less of a document than an openapi mount does. Its tools are built here by its
// own rules, because clients and lockfiles know them by the names and schemas that result.

var (
	methods       = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"}
	pathParameter = regexp.MustCompile(`\{([^{}]+)\}`)
	notInToolName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
)

// operation is one method of one path.
type operation struct {
	foreign.Value
	path string
	// at is where the configuration names the document, which may be another file.
	at config.Pos
	// plain writes the document's text: variables are put only into one that stands inline.
	plain func(string) string
}

func (t *translator) openAPI(s *server) {
	entry, origin := s.entry, s.entry.Get("origin")
	base := strings.TrimRight(originURL(origin, ""), "/")
	s.calls("*") // a redirect may lead anywhere
	s.mount.In(origin.Pos(), "defaults").Set("base_url", native.Text(origin.Pos(), base)).
		Set("follow_redirects", native.Bool(origin.Pos(), true)).Set("timeout", duration(t.action.Get("upstream_timeout")))
	if headers := entry.Get("headers"); headers.IsSet() {
		s.mount.In(origin.Pos(), "defaults").Set("headers", native.Rewrite(headers.Copy(), env.Literal))
	}
	spec, file := entry.Get("spec"), entry.Get("spec_path")
	template := operation{at: spec.Pos(), plain: env.Plain}
	spec.Skip()
	if spec.IsSet() == file.IsSet() {
		entry.Errorf("%s: expected exactly one of spec and spec_path", entry.Path())
		return
	}
	if file.IsSet() {
		doc := config.Parse(t.read(file), t.doc.Problems)
		if doc == nil {
			return
		}
		spec, template = foreign.Open(doc.File.Name, doc.Root, doc.Problems), operation{at: file.Pos(), plain: config.EscapeText}
	}
	listed := map[string]bool{}
	for _, path := range spec.Get("paths").Entries() {
		for _, method := range path.Entries() {
			op := template
			op.Value, op.path = method, path.Key()
			if !slices.Contains(methods, method.Key()) || !op.isSelected(spec) {
				continue
			}
			if name := t.nameOf(op); listed[name] {
				op.Omit(fmt.Sprintf("an earlier operation is also called %q", name))
			} else {
				listed[name] = true
				s.mount.Append("tools", native.Place(op.tool(name), op.at))
			}
		}
	}
	if len(listed) == 0 {
		entry.Errorf("%s: the document has no operation to serve", entry.Path())
	}
}

// extension returns a key of x-mcp, or of the alias that wins over it.
func (op operation) extension(key string) foreign.Value {
	for _, name := range []string{"x-sbproxy-mcp", "x-mcp"} {
		switch block := op.Get(name); {
		case block.IsMap() && block.Get(key).IsSet():
			return block.Get(key)
		case !block.IsMap() && block.IsSet() && key == "enabled":
			return block
		}
	}
	return op.None()
}

func (op operation) isSelected(spec foreign.Value) bool {
	if enabled := op.extension("enabled"); enabled.IsSet() && !enabled.Bool() {
		return false
	}
	tagged := func(tag string) bool { return slices.Contains(op.Get("tags").Texts(), tag) }
	var include []string
	for _, name := range []string{"x-mcp-defaults", "x-sbproxy-mcp-defaults"} {
		if slices.ContainsFunc(spec.Get(name).Get("exclude_tags").Texts(), tagged) {
			return false
		}
		if tags := spec.Get(name).Get("include_tags").Texts(); tags != nil {
			include = tags
		}
	}
	return include == nil || slices.ContainsFunc(include, tagged)
}

func (t *translator) nameOf(op operation) string {
	given := cmp.Or(op.extension("name").Text(), op.Get("operationId").Text(), op.Key()+"_"+strings.ReplaceAll(op.path, "/", "_"))
	name := notInToolName.ReplaceAllString(pathParameter.ReplaceAllString(given, "$1"), "_")
	name = name[:min(len(name), 128)]
	if name != given {
		op.Warnf("the tool %q becomes %q, since MCP allows only letters, digits, _, . and -", given, name)
		t.renamed = append(t.renamed, renaming{given, name})
	}
	return name
}

func (op operation) tool(name string) *yaml.Node {
	op.extension("scope").Omit("sbproxy lists it but does not enforce it")
	description := cmp.Or(op.extension("description").Text(), op.Get("summary").Text(), op.Get("description").Text())
	tool := native.Map(op.at).Set("name", native.Text(op.at, name)).Set("description", native.Text(op.at, op.plain(description)))
	native.SetInputSchema(tool, native.Rewrite(op.inputSchema(), op.plain))
	return tool.Set("http", op.request()).Set("error_text", native.Text(op.at, "body")).Node
}

func (op operation) inputSchema() *yaml.Node {
	properties, required := native.Map(op.at), native.List(op.at)
	for _, parameter := range op.Get("parameters").Items() {
		name := parameter.Get("name")
		if !name.IsSet() {
			parameter.Omit("sbproxy does not follow a parameter's $ref")
			continue
		}
		schema := cmp.Or(parameter.Get("schema").Copy(), native.Map(op.at).Set("type", native.Text(op.at, "string")).Node)
		if native.HasKey(schema, "$ref") {
			parameter.Warnf("%s takes any value, since sbproxy does not follow the $ref in its schema", parameter.Path())
			schema = native.Map(op.at).Node
		}
		properties.Set(name.Text(), schema)
		if parameter.Get("required").Bool() {
			required.Content = append(required.Content, native.Text(op.at, name.Text()))
		}
	}
	return native.Map(op.at).Set("type", native.Text(op.at, "object")).Set("properties", properties.Node).Set("required", required).Node
}

// request sends every argument that the path does not take, declared or not: as the query of a
// GET, where arrays and objects go as JSON, and otherwise as the body, if any is left.
func (op operation) request() *yaml.Node {
	var inPath []string
	path := "/" + strings.TrimPrefix(op.path, "/") // without it, a document could send the server's headers to any host
	url := pathParameter.ReplaceAllStringFunc(config.EscapeTemplate(path), func(parameter string) string {
		name := parameter[1 : len(parameter)-1]
		inPath = append(inPath, native.Quote(name))
		return "${" + native.Read("args", name) + "}"
	})
	rest := ""
	if inPath != nil {
		rest = "!(k in [" + strings.Join(inPath, ", ") + "]), "
	}
	http := native.Map(op.at).Set("method", native.Text(op.at, strings.ToUpper(op.Key()))).Set("url", native.Text(op.at, url))
	switch {
	case op.Key() == "get":
		http.Set("query", native.Text(op.at, "${args.transformMap(k, v, "+rest+"type(v) == string ? v : json.encode(v))}"))
	case rest == "":
		http.Set("body", native.Text(op.at, "${?optional.ofNonZeroValue(args)}"))
	default:
		http.Set("body", native.Text(op.at, "${?optional.ofNonZeroValue(args.transformMap(k, v, "+rest+"v))}"))
	}
	return http.Node
}
