package script

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/attache-mcp/attache/compose"
)

// WithheldFromRego are the built-ins that reach the network, past the egress rules, or the environment.
// The two for JSON Schema follow a $ref to a file or a URL.
var WithheldFromRego = []string{"http.send", "net.lookup_ip_addr", "opa.runtime", "json.match_schema", "json.verify_schema"}

func regoCapabilities() *ast.Capabilities {
	capabilities := ast.CapabilitiesForThisVersion()
	capabilities.AllowNet = []string{}
	capabilities.Builtins = slices.DeleteFunc(capabilities.Builtins, func(b *ast.Builtin) bool { return slices.Contains(WithheldFromRego, b.Name) })
	return capabilities
}

// ParseRego parses a module.
func ParseRego(source string) (*ast.Module, error) {
	return ast.ParseModuleWithOpts("policy.rego", strings.TrimPrefix(source, "\ufeff"), ast.ParserOptions{Capabilities: regoCapabilities()})
}

// CompileRego returns the script whose value is a module's allow, or OPA's errors.
func (p *Pool) CompileRego(env *compose.Env, source string) (*Script, error) {
	_, err := compileRego(source)
	return &Script{pool: p, language: regoLanguage, source: source, server: env.Name(), limits: env.Limits()}, err
}

func compileRego(source string) (program, error) {
	module, err := ParseRego(source)
	if err != nil {
		return nil, err
	}
	query, err := rego.New(
		rego.Query(module.Package.Path.String()+".allow"), rego.ParsedModule(module),
		rego.Capabilities(regoCapabilities()), rego.StrictBuiltinErrors(true),
	).PrepareForEval(context.Background())
	return func(input jsontext.Value, out *output) func() error {
		value, err := ast.ValueFromReader(bytes.NewReader(input))
		return func() error {
			if err != nil {
				return err
			}
			return evalRego(query, value, out)
		}
	}, err
}

func evalRego(query rego.PreparedEvalQuery, input ast.Value, out *output) error {
	results, err := query.Eval(context.Background(), rego.EvalParsedInput(input))
	if failure, ok := errors.AsType[*topdown.Error](err); ok {
		return errors.New(failure.Message)
	}
	if err != nil || len(results) == 0 {
		return err
	}
	allow, err := json.Marshal(results[0].Expressions[0].Value)
	out.json = append(out.json, allow...)
	return err
}
