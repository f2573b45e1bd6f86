package script

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	glua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// luaChunk is the script's name, which the engine puts before a line number.
const luaChunk = "line"

// luaOutside lists what the base library has that reaches outside the runtime.
var luaOutside = []string{"dofile", "loadfile", "require", "module", "print", "_printregs", "collectgarbage"}

func compileLua(source string) (program, error) {
	chunk, err := parse.Parse(strings.NewReader(source), luaChunk)
	if syntax, ok := errors.AsType[*parse.Error](err); ok {
		if syntax.Pos.Line == parse.EOF {
			return nil, fmt.Errorf("%s at its end", syntax.Message)
		}
		return nil, syntaxError(syntax.Pos.Line, syntax.Pos.Column, fmt.Sprintf("%s near %q", syntax.Message, syntax.Token))
	} else if err != nil {
		return nil, err
	}
	compiled, err := glua.Compile(chunk, luaChunk)
	if err != nil {
		return nil, err
	}
	return func(input jsontext.Value, out *output) func() error {
		b := newLuaBridge(out)
		b.SetGlobal("ctx", b.read(&rawjson.Cursor{Data: input}))
		return func() error { return b.run(compiled) }
	}, nil
}

// luaBridge carries JSON into one runtime and out of it. Lua has one kind of table, no null in a
// table and no long integers, so it is given a mark for arrays and a value for each of the others.
type luaBridge struct {
	*glua.LState
	out      *output
	array    *glua.LTable
	literals map[string]*glua.LUserData
	literal  *glua.LTable
}

func newLuaBridge(out *output) *luaBridge {
	state := glua.NewState(glua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth, MinimizeStackMemory: true,
		RegistrySize: 128, RegistryGrowStep: 1024, RegistryMaxSize: 1 << 20,
	})
	for _, open := range []glua.LGFunction{glua.OpenBase, glua.OpenTable, glua.OpenString, glua.OpenMath} {
		state.Pop(open(state))
	}
	for _, name := range luaOutside {
		state.SetGlobal(name, glua.LNil)
	}
	b := &luaBridge{LState: state, out: out, array: state.CreateTable(0, 0), literals: map[string]*glua.LUserData{}}
	b.literal = b.SetFuncs(b.CreateTable(0, 3), map[string]glua.LGFunction{
		"__index": func(l *glua.LState) int {
			l.RaiseError("attempt to index %v with key '%s'", l.CheckUserData(1).Value, l.Get(2))
			return 0
		},
		"__tostring": func(l *glua.LState) int {
			l.Push(glua.LString(fmt.Sprint(l.CheckUserData(1).Value)))
			return 1
		},
		"__concat": func(l *glua.LState) int {
			l.Push(glua.LString(l.ToStringMeta(l.Get(1)).String() + l.ToStringMeta(l.Get(2)).String()))
			return 1
		},
	})
	b.SetGlobal("null", b.literalOf("null"))
	b.SetGlobal("array", b.NewFunction(func(l *glua.LState) int {
		table := l.OptTable(1, l.CreateTable(0, 0))
		table.Metatable = b.array
		l.Push(table)
		return 1
	}))
	b.SetGlobal("json_encode", b.NewFunction(b.encodeJSON))
	b.SetGlobal("json_decode", b.NewFunction(b.decodeJSON))
	return b
}

// encodeJSON borrows the end of the output, which is not written until the script has returned.
func (b *luaBridge) encodeJSON(l *glua.LState) int {
	start := len(b.out.json)
	err := b.write(l.Get(1))
	text := string(b.out.json[start:])
	b.out.json, b.out.depth = b.out.json[:start], 0
	if err != nil {
		l.RaiseError("json_encode: %v", err)
	}
	l.Push(glua.LString(text))
	return 1
}

func (b *luaBridge) decodeJSON(l *glua.LState) int {
	text := jsontext.Value(l.CheckString(1))
	if !text.IsValid() {
		l.RaiseError("json_decode: the text is not valid JSON")
	}
	l.Push(b.read(&rawjson.Cursor{Data: text}))
	return 1
}

// literalOf returns the value that stands for null or a long integer. Equal ones are the same value.
func (b *luaBridge) literalOf(text string) *glua.LUserData {
	if b.literals[text] == nil {
		b.literals[text] = &glua.LUserData{Value: text, Metatable: b.literal}
	}
	return b.literals[text]
}

func (b *luaBridge) run(script *glua.FunctionProto) error {
	defer b.Close()
	b.Push(b.NewFunctionFromProto(script))
	if err := b.PCall(0, 1, nil); err != nil {
		if raised, ok := errors.AsType[*glua.ApiError](err); ok {
			return errors.New(strings.Replace(raised.Object.String(), luaChunk+":", "line ", 1))
		}
		return err
	}
	if value := b.Get(-1); value != glua.LNil {
		return b.write(value)
	}
	return nil
}

func (b *luaBridge) read(c *rawjson.Cursor) glua.LValue {
	switch first := c.Peek(); first {
	case '{':
		table := b.CreateTable(0, 4)
		for c.Enter(); c.More(); {
			_, key := c.Text()
			table.RawSetString(string(key), b.read(c))
		}
		return table
	case '[':
		table := b.CreateTable(4, 0)
		table.Metatable = b.array
		for c.Enter(); c.More(); {
			table.Append(b.read(c))
		}
		return table
	case '"':
		_, text := c.Text()
		return glua.LString(text)
	case 't', 'f':
		c.Value()
		return glua.LBool(first == 't')
	case 'n', 0:
		c.Value()
		return b.literalOf("null")
	}
	raw := c.Value()
	if n, fits := b.out.readNumber(raw); fits {
		return glua.LNumber(n)
	}
	return b.literalOf(string(raw))
}

func (b *luaBridge) write(value glua.LValue) error {
	switch v := value.(type) {
	case *glua.LNilType:
		b.out.literal("null")
	case glua.LBool:
		b.out.literal(v.String())
	case glua.LNumber:
		return b.out.number(float64(v))
	case glua.LString:
		b.out.text(string(v))
	case *glua.LTable:
		return b.writeTable(v)
	default:
		if data, ok := v.(*glua.LUserData); ok && data.Value != nil {
			b.out.literal(fmt.Sprint(data.Value))
			return nil
		}
		return fmt.Errorf("the value holds a %s, which has no JSON form", v.Type())
	}
	return nil
}

// writeTable writes a sequence as an array, and any other table as an object in the order of its keys' making.
func (b *luaBridge) writeTable(table *glua.LTable) error {
	var keys []glua.LValue
	sequence := true
	for key, _ := table.Next(glua.LNil); key != glua.LNil; key, _ = table.Next(key) {
		keys = append(keys, key)
		sequence = sequence && key == glua.LNumber(len(keys))
	}
	if sequence && (len(keys) > 0 || table.Metatable == b.array) {
		return b.out.container("[]", len(keys), func(index int) error {
			b.out.comma()
			return b.write(table.RawGet(keys[index]))
		})
	}
	return b.out.container("{}", len(keys), func(index int) error {
		key := keys[index]
		name := glua.LVAsString(key)
		if key.Type() != glua.LTString && (name == "" || table.RawGetString(name) != glua.LNil) {
			return fmt.Errorf("a table's key of type %s has no JSON form of its own", key.Type())
		}
		b.out.key(name)
		return b.write(table.RawGet(key))
	})
}
