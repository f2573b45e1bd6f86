package template

import (
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// CEL was made for protocol buffers, and JSON needs three things of it that no option gives:
// numbers that keep their digits, arithmetic that mixes ints with doubles, and map literals that
// keep their order. So each parsed expression is rewritten to call the functions below, whose
// names no file can spell.
const (
	fnPlain  = "@plain"
	fnObject = "@object"
	fnText   = "@text"
	fnEncode = "@encode"
)

// arithmetic holds the operators that mix ints with doubles.
var arithmetic = map[string]func(a, b ref.Val) ref.Val{
	operators.Add:      operator(traits.Adder.Add),
	operators.Subtract: operator(traits.Subtractor.Subtract),
	operators.Multiply: operator(traits.Multiplier.Multiply),
	operators.Divide:   operator(traits.Divider.Divide),
}

// carriers are the functions that move values about without computing on them. Every other
// function has its arguments made plain.
var carriers = []string{
	operators.Index, operators.OptIndex, operators.OptSelect, operators.LogicalAnd, operators.LogicalOr,
	operators.LogicalNot, operators.NotStrictlyFalse, "cel.@mapInsert", "dyn", "size", "slice", "flatten", "reverse",
	"first", "last", "optional.of", "optional.unwrap", "unwrapOpt", "or", "orValue", "value", "hasValue", "scalar", "urlencode",
}

func rewriteFunctions() []cel.EnvOption {
	one, two := []*cel.Type{cel.DynType}, []*cel.Type{cel.DynType, cel.DynType}
	options := []cel.EnvOption{
		cel.Function(fnPlain, cel.Overload(fnPlain, one, cel.DynType, cel.UnaryBinding(plain))),
		cel.Function(fnObject, cel.Overload(fnObject, one, cel.MapType(cel.DynType, cel.DynType), cel.UnaryBinding(newObject))),
		cel.Function(fnText, cel.Overload(fnText, one, cel.DynType, cel.UnaryBinding(digitsAsText))),
		cel.Function(fnEncode, cel.Overload(fnEncode, one, cel.StringType, cel.UnaryBinding(encodeAsText))),
	}
	for name, apply := range arithmetic {
		options = append(options, cel.Function("@"+name, cel.Overload("@"+name, two, cel.DynType, cel.BinaryBinding(apply))))
	}
	return options
}

// operator returns a binary operator that makes both sides doubles where either one is.
func operator[T any](apply func(T, ref.Val) ref.Val) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		if isNumber(a) && isNumber(b) && (a.Type() != b.Type() || a.Type() == types.DoubleType) {
			a, b = a.ConvertToType(types.DoubleType), b.ConvertToType(types.DoubleType)
		}
		if left, ok := a.(T); ok {
			if result := apply(left, b); !types.IsError(result) || a.Type() == b.Type() {
				return result
			}
		}
		return types.NewErr("no such operator for %s and %s", a.Type().TypeName(), b.Type().TypeName())
	}
}

func isNumber(value ref.Val) bool {
	kind := value.Type()
	return kind == types.IntType || kind == types.DoubleType || kind == types.UintType
}

type rewriter struct {
	ast.ExprFactory
	lastID int64
}

func rewrite(tree *ast.AST) {
	r := rewriter{ExprFactory: ast.NewExprFactory(), lastID: ast.MaxID(tree)}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.CallKind:
			e.SetKindCase(r.call(e))
		case ast.MapKind:
			if e.AsMap().Size() > 0 { // an empty one may be a comprehension's accumulator
				e.SetKindCase(r.object(e.AsMap()))
			}
		}
	}))
}

func (r *rewriter) id() int64 {
	r.lastID++
	return r.lastID
}

func (r *rewriter) call(e ast.Expr) ast.Expr {
	call := e.AsCall()
	name, hasTarget := functionOf(call)
	args, target := slices.Clone(call.Args()), call.Target()
	switch {
	case len(args) > 0 && strings.HasPrefix(args[0].AsIdent(), "@") || slices.Contains(carriers, name):
		return e // the first is a macro adding to its accumulator
	case arithmetic[name] != nil:
		return r.NewCall(0, "@"+name, args...)
	case name == operators.Conditional: // JSON's branches need not be of one type
		return r.NewCall(0, name, args[0], r.branch(args[1]), r.branch(args[2]))
	case name == "json.encode" && len(args) == 1:
		return r.NewCall(0, fnEncode, args...)
	case name == "string" && len(args) == 1:
		args[0] = r.NewCall(r.id(), fnText, args[0])
	default:
		for i, arg := range args {
			args[i] = r.plain(arg)
		}
		if hasTarget && name != "@sortByAssociatedKeys" { // sortBy computes only on its keys
			target = r.plain(target)
		}
	}
	if call.IsMemberFunction() {
		return r.NewMemberCall(0, call.FunctionName(), target, args...)
	}
	return r.NewCall(0, name, args...)
}

func (r *rewriter) plain(e ast.Expr) ast.Expr {
	if e.Kind() == ast.LiteralKind {
		return e
	}
	return r.NewCall(r.id(), fnPlain, e)
}

func (r *rewriter) branch(e ast.Expr) ast.Expr {
	if strings.HasPrefix(e.AsIdent(), "@") {
		return e
	}
	return r.NewCall(r.id(), "dyn", e)
}

// object turns a map literal into a call on a list of triples: key, value, and whether it is optional.
func (r *rewriter) object(literal ast.MapExpr) ast.Expr {
	var triples []ast.Expr
	for _, entry := range literal.Entries() {
		pair := entry.AsMapEntry()
		triples = append(triples, pair.Key(), pair.Value(), r.NewLiteral(r.id(), types.Bool(pair.IsOptional())))
	}
	return r.NewCall(0, fnObject, r.NewList(r.id(), triples, nil))
}

// sizeCost charges for the size of what a function makes or walks, at CEL's own rate of one for
// ten. The library prices a call by its types, which are not known in advance for JSON.
type sizeCost struct{}

func (sizeCost) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	if function == fnSHA256 || function == fnHMAC { // what a hash reads is the work
		var read int
		for _, arg := range args {
			read += len(bytesOf(arg))
		}
		return new(1 + uint64(read)/10)
	}
	var size types.Int
	switch v := result.(type) {
	case types.String:
		if function != fnPlain && function != fnText && !slices.Contains(carriers, function) {
			size = types.Int(len(v))
		}
	case traits.Lister:
		if function == fnPlain {
			size, _ = v.Size().(types.Int)
		}
	}
	if size < 10 {
		return nil
	}
	return new(1 + uint64(size)/10)
}
