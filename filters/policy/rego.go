package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var inputKeys = []string{"args", "result", "principal", "tool", "server", "mcp"}

// module is Rego source, from the file at path or else inline.
type module struct {
	source string
	pos    config.Pos
	path   string
}

type regoTest struct {
	script *script.Script
	// reads is the parts of input that the module names. An empty one is all of it.
	reads []string
}

func compileRego(r *rule.Rule, m module, roots template.Roots) test {
	parsed, err := script.ParseRego(m.source)
	if err != nil {
		m.report(r, err)
		return nil
	}
	if !slices.ContainsFunc(parsed.Rules, func(defined *ast.Rule) bool { return defined.Head.Ref().String() == "allow" }) {
		r.Errorf(m.pos, "the Rego module has no rule named allow")
		return nil
	}
	t, paths := &regoTest{}, inputPaths(parsed)
	for _, path := range paths {
		if len(path) > 0 && !slices.Contains(inputKeys, path[0]) {
			r.Errorf(m.pos, "input.%s does not exist: expected one of %s%s", path[0], strings.Join(inputKeys, ", "), config.Suggest(path[0], inputKeys))
		}
		t.reads = append(t.reads, rule.Head(path))
	}
	r.Reads(m.pos, paths, roots)

	t.script, err = r.Scripts.CompileRego(r.Env, m.source)
	if err != nil {
		m.report(r, err)
	}
	return t.eval
}

// report gives each of OPA's errors its place in the module.
func (m module) report(r *rule.Rule, err error) {
	faults, ok := errors.AsType[ast.Errors](err)
	if !ok {
		r.Errorf(m.pos, "bad Rego: %v", err)
	}
	for _, fault := range faults {
		pos, message := m.pos, fault.Message
		if name, ok := strings.CutPrefix(message, "undefined function "); ok && slices.Contains(script.WithheldFromRego, name) {
			message = name + " is not available: a policy cannot reach the network, files or the environment"
		}
		if at := fault.Location; at != nil && m.path != "" {
			pos = config.Pos{File: m.path, Line: at.Row, Column: at.Col}
		} else if at != nil {
			message = fmt.Sprintf("line %d: %s", at.Row, message)
		}
		r.Errorf(pos, "bad Rego: %s", message)
	}
}

// inputPaths returns the constant keys of each reference to input.
func inputPaths(parsed *ast.Module) [][]string {
	var paths [][]string
	ast.WalkRefs(parsed, func(ref ast.Ref) bool {
		if !ref.HasPrefix(ast.InputRootRef) {
			return false
		}
		var keys []string
		for _, term := range ref[1:] {
			key, ok := term.Value.(ast.String)
			if !ok {
				break
			}
			keys = append(keys, string(key))
		}
		paths = append(paths, keys)
		return false
	})
	return paths
}

func (t *regoTest) eval(ctx context.Context, vars *template.Vars) (bool, error) {
	input, err := t.input(ctx, vars)
	if err != nil {
		return false, err
	}
	allow, err := t.script.Run(ctx, vars.Request.Caller, input)
	if limit, ok := errors.AsType[*compose.LimitError](err); ok {
		return false, limit
	}
	switch {
	case err != nil:
		return false, fmt.Errorf("%.300s", vars.Request.Secrets.Hide(errors.Unwrap(err).Error()))
	case allow != nil && allow.Kind() != 't' && allow.Kind() != 'f': // an undefined allow is Rego's usual way to say no
		return false, errors.New("allow is neither true nor false")
	}
	return allow.Kind() == 't', nil
}

// input holds only what the module may read, since OPA decodes all that it is given.
func (t *regoTest) input(ctx context.Context, vars *template.Vars) (jsontext.Value, error) {
	input := rawjson.Object{{Key: "tool", Value: rawjson.String(vars.Tool)}, {Key: "server", Value: rawjson.String(vars.Server)}}
	for key, value := range map[string]jsontext.Value{"args": vars.Args, "result": vars.Result, "principal": vars.Request.Caller.Principal()} {
		if t.mayRead(key) {
			input = input.With(key, value)
		}
	}
	if t.mayRead("mcp") {
		document, err := vars.MCP(ctx, t.mayRead("mcp.session"))
		if err != nil {
			return nil, err
		}
		input = input.With("mcp", document)
	}
	return input.JSON(), nil
}

func (t *regoTest) mayRead(path string) bool {
	return slices.ContainsFunc(t.reads, func(read string) bool { return strings.HasPrefix(read, path) || strings.HasPrefix(path, read) })
}
