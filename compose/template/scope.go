// Package template compiles the ${…} placeholders and the CEL conditions of a tool file, and
// evaluates them on raw JSON.
//
// Each Compile function reports to env.Problems, and returns nil only for something that the file
// did not set. What it returns is safe for concurrent use.
package template

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// Roots is a set of the names that an expression can begin with.
type Roots uint16

// The roots.
const (
	Args Roots = 1 << iota
	Params
	Steps
	Item
	Index
	Response
	Result
	Principal
	Call
	Tool
	Server
	MCP
	Now
	Request
	Approval
	// Token is principal.token, which is only ever present where it is named.
	Token
)

// The roots that usually go together.
const (
	// Caller is what exists wherever there is a request.
	Caller = Principal | Call | Now | Request
	// Element is what for_each adds.
	Element = Item | Index
	// Rule is what filters and conditions add.
	Rule = Tool | Server | MCP
)

var rootNames = [...]string{"args", "params", "steps", "item", "index", "response", "result", "principal", "call", "tool", "server", "mcp", "now", "request", "approval"}

// rootNamed returns the root of that name, or none.
func rootNamed(name string) Roots {
	if at := slices.Index(rootNames[:], name); at >= 0 {
		return 1 << at
	}
	return 0
}

func (r Roots) names() []string {
	var names []string
	for rest := uint16(r &^ Token); rest != 0; rest &= rest - 1 {
		names = append(names, rootNames[bits.TrailingZeros16(rest)])
	}
	return names
}

// Scope is what exists at one place in a tool file.
type Scope struct {
	Roots Roots
	// Steps and Params are the names under those two roots.
	Steps, Params []string
	// BodyOnly are the steps that make no single request, and so expose only a body or an error.
	BodyOnly []string
	// ResponseBodyOnly says the same of response.
	ResponseBodyOnly bool
	// Args are the arguments that are declared. Others may be sent, so only a near miss is reported.
	Args []string
	// Reads, where set, gathers what everything compiled under the scope reads.
	Reads *Reads
	// ArgsRead, where set, gathers the arguments that a whole tool reads. Unlike Reads, no step replaces it.
	ArgsRead *ArgsRead
	// Whole, where set, gathers what a whole tool or resource reads. No step replaces it either.
	Whole *Reads
}

// ArgsRead is the arguments that are read by name, and whether args is also taken as a whole.
type ArgsRead struct {
	Names []string
	All   bool
}

// Add includes more. A nil ArgsRead gathers nothing.
func (a *ArgsRead) Add(more ArgsRead) {
	if a != nil {
		a.Names, a.All = append(a.Names, more.Names...), a.All || more.All
	}
}

// With returns the scope with more roots.
func (s Scope) With(roots Roots) Scope {
	s.Roots |= roots
	return s
}

// Reads is what a compiled thing may look at.
type Reads struct {
	Roots Roots
	// Steps are the steps that it names, each once.
	Steps []string
	// AllSteps is set where it takes steps as a whole, or picks one by a computed name.
	AllSteps bool
	// Paths are what it reads of args, principal, mcp and request: a root, then any constant keys.
	Paths [][]string
}

// Add includes what other reads.
func (r *Reads) Add(other Reads) {
	r.Roots |= other.Roots
	r.AllSteps = r.AllSteps || other.AllSteps
	r.Paths = append(r.Paths, other.Paths...)
	for _, step := range other.Steps {
		if !slices.Contains(r.Steps, step) {
			r.Steps = append(r.Steps, step)
		}
	}
}

// PerCaller says why what was read can differ between two callers, or returns "" if it cannot.
func (r *Reads) PerCaller() string {
	switch {
	case r.Roots&(Principal|MCP) != 0:
		return "a template reads principal"
	case r.Roots&Request != 0:
		return "a template reads request.headers"
	}
	return ""
}

// fixedKeys lists the keys of each object that attache itself makes. A step's name is written *, or
// ** where it is one of BodyOnly.
var fixedKeys = map[string][]string{
	"response":      {"status", "headers", "links", "body"},
	"steps.*":       {"status", "headers", "links", "body", "error"},
	"steps.**":      {"body", "error"},
	"principal":     {"sub", "scopes", "claims", "peer", "token"},
	"request":       {"headers"},
	"call":          {"id"},
	"mcp":           {"tool", "server", "tenant", "arguments", "result", "principal", "session"},
	"mcp.tool":      {"name"},
	"mcp.principal": {"sub", "team", "project", "user"},
	"mcp.session":   {"id", "integrity", "sensitive_touched"},
	"index":         {},
	"now":           {},
	"tool":          {},
	"server":        {},
}

// compiler compiles the expressions written at one position.
type compiler struct {
	env       *compose.Env
	scope     Scope
	pos       config.Pos
	reads     Reads
	allowsRaw bool
}

func (c *compiler) errorf(format string, args ...any) {
	c.env.Problems.Errorf(c.pos, "%s", c.env.Tree.Secrets.Hide(fmt.Sprintf(format, args...)))
}

// finish returns everything that was read, and tells the scope.
func (c *compiler) finish() Reads {
	if c.scope.Reads != nil {
		c.scope.Reads.Add(c.reads)
	}
	if c.scope.Whole != nil {
		c.scope.Whole.Add(c.reads)
	}
	return c.reads
}

// read notes that e reads a root and then these constant keys, and reports what cannot exist.
func (c *compiler) read(e *expression, name string, keys []string) {
	root := rootNamed(name)
	if c.scope.Roots&root == 0 {
		c.refuseRoot(name)
		return
	}
	c.reads.Roots |= root
	if root&(Args|Principal|MCP|Request) != 0 {
		c.reads.Paths = append(c.reads.Paths, append([]string{name}, keys...))
	}
	if root == Args {
		c.scope.ArgsRead.Add(ArgsRead{Names: keys[:min(len(keys), 1)], All: len(keys) == 0})
	}
	if len(keys) == 0 {
		c.reads.AllSteps = c.reads.AllSteps || root == Steps
		e.labels = e.labels || root == MCP
		return
	}
	switch first := keys[0]; {
	case root == Steps:
		c.readStep(first)
	case root == Args:
		c.readArgument(first)
	case root == Params:
		c.expect("URI capture", first, c.scope.Params)
	case root == MCP && first == "session":
		e.labels = true
	case root == Principal && first == "token":
		c.readToken(e)
	case root == Request && first == "headers" && len(keys) > 1:
		c.readHeader(keys[1])
	}
	c.checkKeys(name, keys)
}

func (c *compiler) readStep(name string) {
	steps := c.scope.Steps
	hyphenated := slices.IndexFunc(steps, func(step string) bool { return strings.HasPrefix(step, name+"-") })
	if hyphenated >= 0 && !slices.Contains(steps, name) {
		c.errorf("%q is not a step: in CEL a - subtracts, so write steps[%q]", name, steps[hyphenated])
	} else if c.expect("step", name, steps) {
		c.reads.Add(Reads{Steps: []string{name}})
	}
}

// shortName is the length up to which any name is a near miss of many others.
const shortName = 3

func (c *compiler) readArgument(name string) {
	if len(name) <= shortName || slices.Contains(c.scope.Args, name) {
		return
	}
	if suggestion := config.Suggest(name, c.scope.Args); suggestion != "" {
		c.env.Problems.Warnf(c.pos, "%q is not a declared argument%s", name, suggestion)
	}
}

func (c *compiler) refuseRoot(name string) {
	names := c.scope.Roots.names()
	available := "nothing can be read here"
	if len(names) > 0 {
		available = "expected one of " + strings.Join(names, ", ")
	}
	switch {
	case rootNamed(name) != 0:
		c.errorf("%q does not exist here: %s", name, available)
	case name == "env":
		c.errorf("env cannot be read in an expression: only a whole ${env.NAME} is put in, at load, or env.NAME as the key of hmac_sha256")
	default:
		c.errorf("unknown name %q: %s%s", name, available, config.Suggest(name, names))
	}
}

func (c *compiler) readToken(e *expression) {
	if c.scope.Roots&Token == 0 {
		c.errorf("principal.token can be used only in a header")
		return
	}
	e.token = true
	c.reads.Roots |= Token
	c.env.SendsCallerToken(c.pos)
	c.env.Problems.Warnf(c.pos, "principal.token hands the caller's own token to the upstream; prefer credentials.token_exchange")
}

func (c *compiler) readHeader(name string) {
	if !slices.ContainsFunc(c.env.Tree.Endpoint.Headers, func(listed config.Text) bool { return strings.EqualFold(listed.Value, name) }) {
		c.errorf("the request header %q cannot be read: add it to endpoint.headers in the served file", name)
	}
}

func (c *compiler) checkKeys(owner string, keys []string) {
	shape := owner
	if owner == "response" && c.scope.ResponseBodyOnly {
		shape = "steps.**"
	}
	if owner == "steps" {
		shape = "steps.*"
		if slices.Contains(c.scope.BodyOnly, keys[0]) {
			shape = "steps.**"
		}
		owner, keys = "steps."+keys[0], keys[1:]
	}
	for _, key := range keys {
		if lower := strings.ToLower(key); lower != key && strings.HasSuffix(shape, ".headers") {
			c.errorf("the names in %s are in lower case: write %q", owner, lower)
		}
		known, fixed := fixedKeys[shape]
		if !fixed || !c.expect("key of "+owner, key, known) {
			return
		}
		owner, shape = owner+"."+key, shape+"."+key
	}
}

func (c *compiler) expect(what, name string, known []string) bool {
	switch {
	case slices.Contains(known, name):
		return true
	case len(known) == 0:
		c.errorf("%q is not a %s: there are none", name, what)
	default:
		c.errorf("%q is not a %s: expected one of %s%s", name, what, strings.Join(known, ", "), config.Suggest(name, known))
	}
	return false
}
