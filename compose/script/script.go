// Package script runs JavaScript, Lua and Rego in worker processes. No engine can bound its own
// memory or the time of a built-in function, so the bound is a process that can be ended.
package script

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// language is the index of an engine.
type language uint8

const (
	js language = iota
	lua
	regoLanguage
)

var engines = [...]struct {
	name    string
	compile func(source string) (program, error)
}{js: {"js", compileJS}, lua: {"lua", compileLua}, regoLanguage: {"rego", compileRego}}

// program is a compiled script. It makes a fresh runtime, gives it the context, and returns the
// function that runs the script there and appends its value, if it has one.
type program func(context jsontext.Value, out *output) (run func() error)

// Script is a script whose syntax has been checked. It is safe for concurrent use.
type Script struct {
	pool     *Pool
	language language
	source   string
	server   string
	limits   *config.Limits
}

// Compile checks whichever of the two is set, and reports to env.Problems. It returns nil only
// where neither is.
func (p *Pool) Compile(env *compose.Env, jsCode, luaCode config.Code) *Script {
	if !jsCode.IsSet() && !luaCode.IsSet() {
		return nil
	}
	language, code := js, jsCode
	if !jsCode.IsSet() {
		language, code = lua, luaCode
	}
	if _, err := engines[language].compile(code.Source); err != nil {
		env.Problems.Errorf(code.Pos, "bad %s script: %v", engines[language].name, err)
	}
	return &Script{pool: p, language: language, source: code.Source, server: env.Name(), limits: env.Limits()}
}

// Run runs the script for a caller, with ctx set to input, which must be valid JSON. It returns the script's
// value, or nil where that is undefined or nil. Past a limit it fails with a *compose.LimitError.
func (s *Script) Run(ctx context.Context, caller *compose.Caller, input jsontext.Value) (jsontext.Value, error) {
	value, err := s.pool.run(ctx, s, caller.ID(), input)
	if err != nil {
		return nil, fmt.Errorf("%s script: %w", engines[s.language].name, err)
	}
	return value, nil
}

func syntaxError(line, column int, message string) error {
	return fmt.Errorf("line %d, column %d: %s", line, column, message)
}
