package template

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// celEnv declares every root, so that one environment serves every scope: the compiler itself
// refuses the roots that do not exist at a place.
var celEnv = sync.OnceValue(func() *cel.Env {
	options := append(slices.Concat(rewriteFunctions(), hashFunctions()),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.EnableIdentifierEscapeSyntax(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(ext.StringsValidateFormatCalls(false)), ext.Lists(), ext.Math(), ext.Encoders(), ext.Sets(), ext.Regex(),
		ext.Bindings(), ext.TwoVarComprehensions(), scalarFunction, urlencodeFunction, indexedFunction,
	)
	for _, name := range rootNames {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		panic(err) // the options are constants
	}
	return env
})

// compiling guards celEnv, to which cel-go's checker writes.
var compiling sync.Mutex

// program is a compiled CEL expression.
type program struct {
	cel.Program
	limits *config.Limits
	// loops is whether it can run for long enough to be worth interrupting.
	loops bool
}

// compileCEL gives e its program, and returns the type of its value, or nil after an error.
func (c *compiler) compileCEL(e *expression, source string) *cel.Type {
	compiling.Lock()
	defer compiling.Unlock()
	env := celEnv()
	tree, issues := env.Parse(source)
	if issues.Err() != nil {
		c.reportCEL(e, issues)
		return nil
	}
	walk := readWalker{compiler: *c, expression: e} // a copy, so that a template without CEL compiles on the stack
	walk.insertKeys(tree.NativeRep())
	walk.visit(tree.NativeRep().Expr(), nil)
	c.reads = walk.reads
	if walk.undeclared {
		return nil
	}
	rewrite(tree.NativeRep())
	tree, issues = env.Check(tree)
	if issues.Err() != nil {
		c.reportCEL(e, issues)
		return nil
	}
	limits := c.env.Limits()
	options := []cel.ProgramOption{cel.CostTracking(sizeCost{}), cel.CostLimit(uint64(limits.CELCost)), cel.OptimizeRegex(interpreter.MatchesRegexOptimization)}
	if walk.loops {
		options = append(options, cel.InterruptCheckFrequency(64))
	}
	planned, err := env.Program(tree, options...)
	if err != nil {
		c.errorf("bad CEL in %s: %v", e.written, err)
		return nil
	}
	e.program = &program{Program: planned, limits: limits, loops: walk.loops}
	return tree.OutputType()
}

// reportCEL reports the first of the issues: the rest usually follow from it.
func (c *compiler) reportCEL(e *expression, issues *cel.Issues) {
	issue := issues.Errors()[0]
	message := strings.TrimSuffix(issue.Message, " (in container '')")
	if name, ok := strings.CutPrefix(message, "undeclared reference to "); ok {
		var functions []string
		for function := range celEnv().Functions() {
			functions = append(functions, function)
		}
		slices.Sort(functions)
		message = "unknown function " + name + config.Suggest(strings.Trim(name, "'"), functions)
	}
	where := ""
	if line, column := issue.Location.Line(), issue.Location.Column()+1; line > 1 {
		where = fmt.Sprintf(", line %d, character %d", line, column)
	} else if column > 0 {
		where = fmt.Sprintf(", character %d", column)
	}
	c.errorf("bad CEL in %q%s: %s", e.written, where, message)
}

func (e *expression) evalCEL(ctx context.Context, vars *Vars) (jsontext.Value, error) {
	value, err := e.run(ctx, vars)
	if err != nil {
		return nil, err
	}
	if value == types.OptionalNone {
		return nil, ErrMissing
	}
	return encode(value, e.program.limits.CallBytes)
}

func (e *expression) run(ctx context.Context, vars *Vars) (value ref.Val, err error) {
	if call := vars.call(); call != nil && (e.program.loops || vars.isLarge()) {
		done, err := call.Budget.Compute(ctx)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	roots := &activation{ctx: ctx, vars: vars, expression: e}
	if e.program.loops {
		value, _, err = e.program.ContextEval(ctx, roots)
	} else {
		value, _, err = e.program.Eval(roots)
	}
	if roots.err != nil {
		return nil, roots.err
	}
	if err == nil {
		return value, nil
	}
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		return nil, &compose.LimitError{Limit: "cel_cost", Value: e.program.limits.CELCost}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	message := err.Error()
	if call := vars.call(); call != nil {
		message = call.Secrets.Hide(message)
	}
	return nil, celError(fmt.Sprintf("%.300s", message))
}

// celError is a failure inside CEL, whose message may quote a value and so has been cut short.
type celError string

func (e celError) Error() string { return string(e) }

// Is goes by the message, because cel-go does not export the error of a failed look-up.
func (e celError) Is(target error) bool {
	return target == ErrMissing && (strings.HasPrefix(string(e), "no such key") || strings.HasPrefix(string(e), "index out of bounds"))
}

// activation gives one evaluation its roots, each made on first use.
type activation struct {
	ctx        context.Context
	vars       *Vars
	expression *expression
	roots      [len(rootNames)]ref.Val
	// err fails the evaluation, even where CEL's logic would absorb it.
	err error
}

func (*activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	root := rootNamed(name)
	if root == 0 {
		return nil, false
	}
	value := &a.roots[bits.TrailingZeros16(uint16(root))]
	if *value == nil {
		*value = a.adapt(root)
	}
	return *value, true
}

func (a *activation) adapt(root Roots) ref.Val {
	if root == Now {
		return types.Timestamp{Time: a.vars.now()}
	}
	if root == Steps {
		steps := &object{}
		for _, step := range a.vars.Steps {
			if step.Value != nil {
				steps.entries = append(steps.entries, entry{key: step.Name, value: objectOf(step.Value)})
			}
		}
		return steps
	}
	whole, members, err := a.vars.root(a.ctx, root, a.expression)
	switch {
	case err != nil:
		a.err = err
		return types.WrapErr(err)
	case whole == nil:
		return objectOf(members)
	}
	return adapt(whole)
}
