package template

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// readWalker finds the paths that a parsed CEL expression reads.
type readWalker struct {
	compiler
	expression *expression
	// locals are the variables of the enclosing comprehensions, which hide roots of the same name.
	locals []string

	loops, undeclared bool
}

// visit walks e, from whose value the enclosing expression goes on to take these constant keys.
func (w *readWalker) visit(e ast.Expr, keys []string) {
	switch e.Kind() {
	case ast.IdentKind:
		w.ident(e.AsIdent(), keys)
	case ast.SelectKind:
		w.visit(e.AsSelect().Operand(), append([]string{e.AsSelect().FieldName()}, keys...))
	case ast.CallKind:
		w.call(e.AsCall(), keys)
	case ast.ListKind:
		w.visitAll(e.AsList().Elements()...)
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			w.visitAll(entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			w.visitAll(field.AsStructField().Value())
		}
	case ast.ComprehensionKind:
		loop, outer := e.AsComprehension(), len(w.locals)
		w.loops = true
		w.visitAll(loop.IterRange(), loop.AccuInit())
		w.locals = append(w.locals, loop.AccuVar(), loop.IterVar(), loop.IterVar2())
		w.visitAll(loop.LoopCondition(), loop.LoopStep(), loop.Result())
		w.locals = w.locals[:outer]
	}
}

func (w *readWalker) visitAll(list ...ast.Expr) {
	for _, e := range list {
		w.visit(e, nil)
	}
}

func (w *readWalker) ident(name string, keys []string) {
	if _, isType := celEnv().CELTypeProvider().FindIdent(name); isType || slices.Contains(w.locals, name) {
		return
	}
	w.undeclared = w.undeclared || rootNamed(name) == 0
	w.read(w.expression, name, keys)
}

func (w *readWalker) call(call ast.CallExpr, keys []string) {
	args := call.Args()
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if key, ok := args[1].AsLiteral().(types.String); ok {
			w.visit(args[0], append([]string{string(key)}, keys...))
			return
		}
	case operators.In:
		if key, ok := args[0].AsLiteral().(types.String); ok && args[1].AsIdent() == "steps" {
			w.visit(args[1], []string{string(key)})
			return
		}
	}
	if _, hasTarget := functionOf(call); hasTarget {
		w.visitAll(call.Target())
	}
	w.visitAll(args...)
}

// functionOf returns the full name of the function called. The parser takes a namespace, as in
// base64.encode(x), for a target.
func functionOf(call ast.CallExpr) (name string, hasTarget bool) {
	if !call.IsMemberFunction() {
		return call.FunctionName(), false
	}
	if qualified := call.Target().AsIdent() + "." + call.FunctionName(); celEnv().HasFunction(qualified) {
		return qualified, false
	}
	return call.FunctionName(), true
}
