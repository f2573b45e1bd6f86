package script

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// bigIntToJSON lets JSON.stringify write the input's long integers, where it would throw.
var bigIntToJSON = goja.MustCompile("", `BigInt.prototype.toJSON = function () { return JSON.rawJSON(this.toString()) }`, true)

// jsonAliases gives scripts written for sbproxy its names for the two. Making the JSON object takes a
// fresh runtime some time, so it runs only for a script that has one of the names.
var jsonAliases = goja.MustCompile("", `globalThis.json_encode = JSON.stringify; globalThis.json_decode = JSON.parse`, true)

func compileJS(source string) (program, error) {
	// An expression that begins with a brace is an object, although a program would take it for a block.
	prefix, suffix := "", ""
	if strings.HasPrefix(strings.TrimSpace(source), "{") {
		prefix, suffix, source = "(", "\n)", strings.TrimRight(source, "; \t\r\n")
	}
	compiled, err := compileWithin(prefix, source, suffix)
	if err != nil {
		return nil, err
	}
	usesAliases := strings.Contains(source, "json_")
	return func(input jsontext.Value, out *output) func() error {
		b := &jsBridge{vm: goja.New(), out: out, usesAliases: usesAliases}
		b.vm.SetMaxCallStackSize(maxCallDepth)
		b.vm.SetParserOptions(parser.WithDisableSourceMaps)
		context := b.read(&rawjson.Cursor{Data: input})
		return func() error { return describeJS(b.run(compiled, context)) }
	}, nil
}

// compileWithin compiles source between two texts, of which prefix must not hold a line break.
func compileWithin(prefix, source, suffix string) (*goja.Program, error) {
	// With source maps on, a comment in a script could have a file read.
	tree, err := parser.ParseFile(nil, "", prefix+source+suffix, 0, parser.WithDisableSourceMaps)
	if list, ok := errors.AsType[parser.ErrorList](err); ok {
		at := list[0].File.Position(list[0].Offset)
		if at.Line == 1 {
			at.Column -= len(prefix)
		}
		return nil, syntaxError(at.Line, at.Column, list[0].Message)
	} else if err != nil {
		return nil, err
	}
	return goja.CompileAST(tree, false)
}

func describeJS(err error) error {
	if _, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		return fmt.Errorf("stack overflow: calls are nested more than %d deep", maxCallDepth)
	}
	thrown, ok := errors.AsType[*goja.Exception](err)
	if !ok {
		return err
	}
	for _, frame := range thrown.Stack() {
		if line := frame.Position().Line; line > 0 {
			return fmt.Errorf("line %d: %s", line, thrown.Value())
		}
	}
	return fmt.Errorf("%s", thrown.Value())
}

// jsBridge carries JSON into one runtime and out of it.
type jsBridge struct {
	vm  *goja.Runtime
	out *output

	hasBigInt, usesAliases bool
}

func (b *jsBridge) run(script *goja.Program, context goja.Value) error {
	if b.hasBigInt {
		if _, err := b.vm.RunProgram(bigIntToJSON); err != nil {
			return err
		}
	}
	if b.usesAliases {
		if _, err := b.vm.RunProgram(jsonAliases); err != nil {
			return err
		}
	}
	if err := b.vm.Set("ctx", context); err != nil {
		return err
	}
	value, err := b.vm.RunProgram(script)
	if err != nil || goja.IsUndefined(value) {
		return err
	}
	// Reading the value can run its getters.
	if thrown := b.vm.Try(func() { err = b.write(value) }); thrown != nil {
		return thrown
	}
	return err
}

func (b *jsBridge) read(c *rawjson.Cursor) goja.Value {
	switch first := c.Peek(); first {
	case '{':
		object := b.vm.NewObject()
		for c.Enter(); c.More(); {
			_, key := c.Text()
			// Defined, not set, so that "__proto__" is a key like any other. A new object takes any key.
			_ = object.DefineDataProperty(string(key), b.read(c), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE)
		}
		return object
	case '[':
		var elements []any
		for c.Enter(); c.More(); {
			elements = append(elements, b.read(c))
		}
		return b.vm.NewArray(elements...)
	case '"':
		_, text := c.Text()
		return b.vm.ToValue(string(text))
	case 't', 'f':
		c.Value()
		return b.vm.ToValue(first == 't')
	case 'n', 0:
		c.Value()
		return goja.Null()
	}
	raw := c.Value()
	if n, fits := b.out.readNumber(raw); fits {
		return b.vm.ToValue(n)
	}
	b.hasBigInt = true
	integer, _ := new(big.Int).SetString(string(raw), 10)
	return b.vm.ToValue(integer)
}

// write follows JSON.stringify, but refuses what that would silently turn into null or {}.
func (b *jsBridge) write(value goja.Value) error {
	if object, ok := value.(*goja.Object); ok {
		if toJSON, ok := goja.AssertFunction(object.Get("toJSON")); ok {
			var err error
			if value, err = toJSON(object); err != nil {
				return err
			}
		}
	}
	switch object, isObject := value.(*goja.Object); {
	case isObject:
		return b.writeObject(object)
	case value == nil || goja.IsUndefined(value) || goja.IsNull(value):
		b.out.literal("null")
	case goja.IsNumber(value):
		return b.out.number(value.ToFloat())
	case goja.IsBigInt(value) || value.ExportType().Kind() == reflect.Bool:
		b.out.literal(value.String())
	default:
		b.out.text(value.String())
	}
	return nil
}

var plainObject = reflect.TypeFor[map[string]any]()

func (b *jsBridge) writeObject(object *goja.Object) error {
	if object.ClassName() == "Array" {
		return b.out.container("[]", int(object.Get("length").ToInteger()), func(index int) error {
			b.out.comma()
			return b.write(object.Get(strconv.Itoa(index)))
		})
	}
	if object.ExportType() != plainObject {
		kind := object.ClassName()
		if tag := object.GetSymbol(goja.SymToStringTag); tag != nil {
			kind = tag.String()
		}
		return fmt.Errorf("the value holds a %s, which has no JSON form", kind)
	}
	keys := object.Keys()
	return b.out.container("{}", len(keys), func(index int) error {
		member := object.Get(keys[index])
		if member == nil || goja.IsUndefined(member) {
			return nil
		}
		b.out.key(keys[index])
		return b.write(member)
	})
}
