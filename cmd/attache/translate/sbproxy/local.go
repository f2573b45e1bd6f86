package sbproxy

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

var toolName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)

func (t *translator) local(s *server) {
	tools := s.entry.Get("tools").Required().Strict()
	if tools.IsList() && len(tools.Items()) == 0 {
		tools.Errorf("%s: expected at least one tool", tools.Path())
	}
	for _, tool := range tools.Items() {
		s.mount.Append("tools", localTool(s, tool))
	}
}

// localTool leaves it to the loader to insist on exactly one handler: the keys have the same names.
func localTool(s *server, from foreign.Value) *yaml.Node {
	tool := native.Map(from.Pos()).Set("name", text(from.Get("name"))).Set("description", text(from.Get("description")))
	native.SetInputSchema(tool, text(from.Get("input_schema")))
	tool.Set("static", native.Rewrite(from.Get("static").Copy(), env.Literal))
	http, dag, shape := from.Get("http"), from.Get("steps"), from.Get("response")
	tool.Set("http", request(s, http))
	if !http.IsSet() {
		shape.Refuse("only an http tool has it here; a steps tool has it inside steps")
	}
	if dag.IsSet() {
		workflow(s, dag, tool)
		shape = dag.Get("response")
	}
	if http.IsSet() || dag.IsSet() {
		tool.Set("response", response(shape)).Set("result", native.Text(from.Pos(), "envelope"))
	}
	return tool.Node
}

func workflow(s *server, dag foreign.Value, tool native.Mapping) {
	dag.Get("parallel").Refuse("sbproxy refuses it too; import the file without it, then set parallel: true on the tool")
	tool.Set("timeout", duration(dag.Get("timeout")))
	steps := native.List(dag.Pos())
	for _, from := range dag.Get("steps").Required().Items() {
		from.Get("retry").Omit("sbproxy never reads it; move it into http")
		http := from.Get("http").Required()
		if http.Get("timeout").IsSet() && tool.Get("timeout") == nil {
			// Left unset, the budget would widen to this step's timeout.
			tool.Set("timeout", native.Text(dag.Pos(), "30s"))
		}
		steps.Content = append(steps.Content, native.Map(from.Pos()).
			Set("name", text(from.Get("name"))).
			Set("depends_on", text(from.Get("depends_on"))).
			Set("condition", expression(from.Get("condition"))).
			Set("continue_on_error", text(from.Get("continue_on_error"))).
			Set("http", request(s, http)).Node)
	}
	tool.Set("steps", steps)
}

func request(s *server, from foreign.Value) *yaml.Node {
	if !from.IsSet() {
		return nil
	}
	url := from.Get("url").Required()
	http := native.Map(from.Pos()).Set("method", text(from.Get("method"))).Set("url", templates(url, url.Copy()))
	if url := http.Get("url"); url != nil {
		s.calls(native.HostOf(url.Value))
	}
	headers, body := from.Get("headers"), from.Get("body")
	return http.Set("headers", templates(headers, headers.Copy())).Set("body", templates(body, body.Copy())).
		Set("timeout", duration(from.Get("timeout"))).Set("retry", retry(from.Get("retry"))).Node
}

func retry(from foreign.Value) *yaml.Node {
	attempts, causes, backoff := from.Get("max_attempts"), from.Get("retry_on"), from.Get("backoff_ms")
	if !attempts.IsSet() {
		from.Omit("nothing is retried without max_attempts")
		return nil
	}
	policy := native.Map(from.Pos()).Set("max_attempts", text(attempts)).Set("retry_on", text(causes))
	if !causes.IsSet() {
		// Spelled out, since attache's own default never resends a write that timed out.
		policy.Set("retry_on", native.Texts(from.Pos(), "connect_error", "timeout"))
	}
	if backoff.IsSet() {
		policy.Set("backoff", native.Text(backoff.Pos(), env.Plain(backoff.Text())+"ms"))
	}
	return policy.Node
}

func response(from foreign.Value) *yaml.Node {
	if !from.IsSet() {
		return nil
	}
	template := from.Get("template")
	shape := template.Copy()
	if shape != nil && shape.Tag == "!!str" && jsontext.Value(shape.Value).IsValid() {
		shape = template.Embedded().Copy()
	}
	return native.Map(from.Pos()).Set("template", templates(template, shape)).
		Set("js", script(from.Get("js"))).Set("lua", script(from.Get("lua"))).Node
}

// expression copies CEL or Rego. A rule that compared with a variable's name, and not its value, would be wrong.
func expression(v foreign.Value) *yaml.Node {
	if !v.IsSet() {
		return nil
	}
	if variable := env.FindString(v.Text()); variable != "" {
		v.Refuse("attache puts no variable into an expression, and this one has " + variable)
	}
	return native.Text(v.Pos(), v.Text())
}

var upperCaseVariable = regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*(:-[^}]*)?\}`)

// script copies JavaScript or Lua, in which ${name} is more likely the script's own.
func script(v foreign.Value) *yaml.Node {
	if !v.IsSet() {
		return nil
	}
	if variable := upperCaseVariable.FindString(v.Text()); variable != "" {
		v.Warnf("%s: %s stays as it is written, since attache puts no variable into a script", v.Path(), variable)
	}
	return native.Text(v.Pos(), v.Text())
}

var (
	dollar      = regexp.MustCompile(`\$(\$|\{[^}]*\}?)?`)
	headerRead  = regexp.MustCompile(`^\$\{steps\.[\w-]+\.headers\.[\w-]+\}$`)
	contextPath = regexp.MustCompile(`^\$\{(args|steps)((?:\.[^.}]+)*)\}$`)
)

// templates rewrites every string of a value, which came from v, in attache's placeholders.
// sbproxy's paths hold only object keys, so one that would read as CEL is put in brackets.
func templates(v foreign.Value, value *yaml.Node) *yaml.Node {
	if !v.IsSet() {
		return nil
	}
	return native.Rewrite(value, func(source string) string {
		return dollar.ReplaceAllStringFunc(source, func(found string) string {
			switch path := contextPath.FindStringSubmatch(found); {
			case found == "$" || found == "$$" || headerRead.MatchString(found):
				return found
			case path != nil:
				return "${" + native.Read(path[1], strings.Split(path[2], ".")[1:]...) + "}"
			case env.FindString(found) == found:
				return env.Literal(found)
			}
			v.Errorf("%s: expected ${args.…}, ${steps.…}, ${VARIABLE} or $$, found %s", v.Path(), found)
			return config.EscapeTemplate(found)
		})
	})
}
