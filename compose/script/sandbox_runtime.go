package script

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxThrownLength leaves room for the signatures that follow a wrong name or argument.
const maxThrownLength = 4000

// errorToJSON lets code return the errors that it caught, which would otherwise come out as {}.
var errorToJSON = goja.MustCompile("", `Error.prototype.toJSON = function () { return String(this) }; Error`, true)

// codeRun is a caller's code in a runtime of its own.
type codeRun struct {
	jsBridge
	send     func(status, []byte)
	newError goja.Value

	main *goja.Promise
	// open holds the calls that await an answer, by their number.
	open  map[int]openCall
	calls int
	// unhandled are the rejected promises that nothing has waited for so far.
	unhandled []*goja.Promise
}

type openCall struct {
	resolve, reject func(any) error
	// failure is made when the call is, so that it has that line.
	failure *goja.Object
}

func newCodeRun(head turnHead, send func(status, []byte)) *codeRun {
	r := &codeRun{jsBridge: jsBridge{vm: goja.New(), out: &output{limit: int(head.Output)}}, send: send, open: map[int]openCall{}}
	r.vm.SetMaxCallStackSize(maxCallDepth)
	r.vm.SetParserOptions(parser.WithDisableSourceMaps)
	r.vm.SetTimeSource(func() time.Time { return time.UnixMilli(head.Now) })
	r.vm.SetRandSource(rand.New(rand.NewPCG(head.Seed, 0)).Float64)
	r.vm.SetPromiseRejectionTracker(func(promise *goja.Promise, operation goja.PromiseRejectionOperation) {
		if operation == goja.PromiseRejectionReject {
			r.unhandled = append(r.unhandled, promise)
		} else if at := slices.Index(r.unhandled, promise); at >= 0 {
			r.unhandled = slices.Delete(r.unhandled, at, at+1)
		}
	})
	return r
}

func (r *codeRun) begin(source string) error {
	program, err := compileWithin("(async () => {", source, "\n})()")
	if err != nil {
		return err
	}
	if r.newError, err = r.vm.RunProgram(errorToJSON); err != nil {
		return err
	}
	console, log := r.vm.NewObject(), r.vm.ToValue(r.log)
	for _, name := range []string{"log", "info", "warn", "error", "debug"} {
		_ = console.Set(name, log) // a new object takes any key
	}
	tools := r.vm.NewProxy(r.vm.NewObject(), &goja.ProxyTrapConfig{Get: r.tool})
	if err := errors.Join(r.vm.Set("console", console), r.vm.Set("tools", tools)); err != nil {
		return err
	}
	value, err := r.vm.RunProgram(program)
	if err != nil {
		return err
	}
	r.main, _ = value.Export().(*goja.Promise)
	if r.main == nil {
		return errors.New("the code closes a brace that it did not open")
	}
	return nil
}

// tool gives a function for any name, since only the gateway knows which tools the caller has.
func (r *codeRun) tool(_ *goja.Object, name string, _ goja.Value) goja.Value {
	if name == "then" || name == "toJSON" { // which await and JSON.stringify look for
		return goja.Undefined()
	}
	return r.vm.ToValue(func(call goja.FunctionCall) goja.Value {
		args, err := jsontext.Value("{}"), error(nil)
		if given := call.Argument(0); !goja.IsUndefined(given) && !goja.IsNull(given) {
			args, err = r.encode(given)
		}
		if err != nil {
			panic(r.vm.NewTypeError("the arguments of %s: %v", name, err))
		}
		failure, err := r.vm.New(r.newError)
		if err != nil {
			panic(err)
		}
		if len(call.Arguments) > 1 {
			args = jsontext.Value("[]") // for the gateway to refuse, with the signature
		}
		promise, resolve, reject := r.vm.NewPromise()
		r.open[r.calls] = openCall{resolve, reject, failure}
		r.calls++
		r.send(statusCall, rawjson.Object{{Key: "name", Value: rawjson.String(name)}, {Key: "args", Value: args}}.JSON())
		return r.vm.ToValue(promise)
	})
}

func (r *codeRun) log(call goja.FunctionCall) goja.Value {
	var words []string
	for _, value := range call.Arguments {
		words = append(words, r.show(value))
	}
	r.send(statusLog, []byte(strings.Join(words, " ")))
	return goja.Undefined()
}

func (r *codeRun) show(value goja.Value) string {
	if _, isObject := value.(*goja.Object); isObject {
		if encoded, err := r.encode(value); err == nil && encoded.Kind() != '"' {
			return string(encoded)
		}
	}
	return value.String()
}

// encode returns a value as JSON. A getter of the value may have it encode another meanwhile.
func (r *codeRun) encode(value goja.Value) (jsontext.Value, error) {
	defer func(json []byte, depth int) { r.out.json, r.out.depth = json, depth }(r.out.json, r.out.depth)
	r.out.json = nil
	err := r.write(value)
	if err == nil && len(r.out.json) > r.out.limit {
		err = errTooLong
	}
	return r.out.json, err
}

// answer ends a call, and runs whatever waited for it.
func (r *codeRun) answer(number int, failed bool, body []byte) error {
	call, ok := r.open[number]
	if !ok {
		return errors.New("the code did not make the same calls as before it was suspended")
	}
	delete(r.open, number)
	if failed {
		return errors.Join(call.failure.DefineDataProperty("message", r.vm.ToValue(string(body)), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE),
			call.reject(call.failure))
	}
	value := r.read(&rawjson.Cursor{Data: body})
	if r.hasBigInt {
		r.hasBigInt = false
		if _, err := r.vm.RunProgram(bigIntToJSON); err != nil {
			return err
		}
	}
	return call.resolve(value)
}

// outcome says how the code has ended, if it has. Calls that it did not await still run, and fail it if they throw.
func (r *codeRun) outcome() (value jsontext.Value, ended bool, err error) {
	switch {
	case r.main.State() == goja.PromiseStateRejected:
		return nil, false, r.exception(r.main.Result())
	case len(r.open) > 0:
		return nil, false, nil
	case len(r.unhandled) > 0:
		return nil, false, r.exception(r.unhandled[0].Result())
	case r.main.State() == goja.PromiseStatePending:
		return nil, false, errors.New("the code waits for a promise that nothing will settle")
	case goja.IsUndefined(r.main.Result()):
		return nil, true, nil
	}
	if thrown := r.vm.Try(func() { value, err = r.encode(r.main.Result()) }); thrown != nil {
		return nil, false, thrown
	}
	return value, true, err
}

// exception returns a thrown value with the stack that it was made on.
func (r *codeRun) exception(thrown goja.Value) error {
	if object, ok := thrown.(*goja.Object); ok && object.ClassName() != "Error" {
		if encoded, err := r.encode(object); err == nil {
			return errors.New(string(encoded))
		}
	}
	return r.vm.Try(func() { panic(thrown) })
}
