package grpc_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/grpc/grpctest"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// lab is the tools of grpctest's service, in front of a handler that speaks for the server.
type lab struct {
	env      *compose.Env
	server   compose.Server
	upstream *composetest.Upstream
}

func newLab(t testing.TB) *lab {
	t.Helper()
	file := withSource("protos: [lab.proto], retry: {max_attempts: 2}") + "endpoint: {limits: {response: 4KiB}}"
	l := &lab{env: composetest.Env(t, file, "lab.proto", grpctest.Proto), upstream: &composetest.Upstream{}}
	l.env.Transport = outbound.Translating(l.upstream)
	l.server = serve(t, l.env)
	return l
}

func (l *lab) route(t testing.TB, tool, args string) (compose.Route, *compose.Request) {
	t.Helper()
	ctx, request := composetest.Request(t, l.env, &compose.Caller{}, tool, args)
	route, err := l.server.Resolve(ctx, request.Call, compose.Tool, tool)
	if err != nil {
		t.Fatal(err)
	}
	return route, request
}

// call returns the text of a call's result.
func (l *lab) call(t testing.TB, tool string, handler http.HandlerFunc) string {
	t.Helper()
	l.upstream.Handler = handler
	route, request := l.route(t, tool, "{}")
	result, err := route.Handle(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	content := result.Members.Get("content")
	return rawjson.Text(content[1:len(content)-1], "text")
}

func TestArgumentsHaveOneSpellingForFilters(t *testing.T) {
	l := newLab(t)
	for args, want := range map[string]string{
		`{"an_int64":9007199254740993,"a_string":"x","colour":2,"an_int32":"3"}`:      `{"anInt64":"9007199254740993","text":"x","colour":"GREEN","anInt32":3}`,
		`{"by_name":{"a_b":{"leaf_name":"x"}},"child":{"leaves":[{"leaf_name":""}]}}`: `{"byName":{"a_b":{"leafName":"x"}},"child":{"leaves":[{"leafName":""}]}}`,
		`{"wrapped_number":18446744073709551615,"object":{"a_b":1},"time":null}`:      `{"wrappedNumber":"18446744073709551615","object":{"a_b":1}}`,

		`{"anInt64":1e3,"aUint64":"5.0","numbers":["-0"],"colour":"LIME"}`:   `{"anInt64":"1000","aUint64":"5","numbers":["0"],"colour":"GREEN"}`,
		`{"someBytes":"-_8","child":"{\"someBytes\":\"AP9\"}"}`:              `{"someBytes":"+/8=","child":{"someBytes":"AP8="}}`,
		`{"time":"2026-01-02T04:04:05+01:00","duration":"1.5s","mask":" a"}`: `{"time":"2026-01-02T03:04:05Z","duration":"1.500s","mask":"a"}`,
		`{"any":{"leaf_name":"x","@type":"a/test.v1.Everything.Leaf"}}`:      `{"any":{"@type":"a/test.v1.Everything.Leaf","leafName":"x"}}`,
		`{"aBool":false,"anInt64":null,"colour":"","value":null}`:            `{"aBool":false,"value":null}`,

		`{"byNumber":{"07":"RED"}}`:         `byNumber`,
		`{"aUint64":18446744073709551616}`:  `invalid value for uint64 field aUint64`,
		`{"anInt32":1,"an_int32":2}`:        `"anInt32" and "an_int32" are the same field`,
		`{"child":{"color":"RED"}}`:         `"color" is not a field of test.v1.Everything; did you mean "colour"?`,
		`{"child":"{\"a_string\":\"x\"}"}`:  `a_string`,
		`{"colour":"BLUE"}`:                 `colour`,
		`{"byText":"a","byLeaf":{}}`:        `oneof test.v1.Everything.choice is already set`,
		`{"anInt64":"9223372036854775808"}`: `invalid value for int64 field anInt64`,
		`{"someBytes":"not base64!"}`:       `invalid value for bytes field someBytes`,
	} {
		route, request := l.route(t, "Lab_Echo", args)
		prepared, err := route.Component.Prepare(t.Context(), request)
		if isValid := want[0] == '{'; isValid && string(prepared) != want || !isValid && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\n got: %s, %v\nwant: %s", args, prepared, err, want)
		}
	}
}

// reply returns a handler that sends frames, and then a status unless that is empty.
func reply(frames, status string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/grpc+proto")
		io.WriteString(w, frames)
		if status != "" {
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", status)
		}
	}
}

const seven = "\x00\x00\x00\x00\x02\x08\x07"

func TestRepliesThatNoGoodServerSends(t *testing.T) {
	const perhaps = "\nSent but not answered, so perhaps written: Lab_Write"
	for _, row := range []struct {
		handler http.HandlerFunc
		want    string
	}{
		{reply(seven, "0"), `{"number":7,"metadata":{},"hasDeadline":false}`},
		{reply(seven, ""), `it has no grpc-status, and its content type is "application/grpc+proto"` + perhaps},
		{reply("", "0"), "it has no message" + perhaps},
		{reply(seven+seven, "0"), "it has more than one message"},
		{reply(seven[:6], "0"), "broke before it answered: unexpected EOF" + perhaps},
		{reply("\x01"+seven[1:], "0"), "a message is compressed"},
		{reply("\x00\xff\xff\xff\xff", "0"), "past the limit response (4KiB)"},
		{reply("\x00\x00\x00\x00\x01\xff", "0"), "it is not a test.v1.Seen"},
		{reply(seven, "99"), `status UNKNOWN: {"code":"UNKNOWN","message":""}`},
		{reply("", "4"), `"message":""}` + perhaps},
		{func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "<html>") }, `its content type is "text/html`},
		{http.NotFound, "HTTP 404 Not Found: 404 page not found"},
		{func(http.ResponseWriter, *http.Request) {
			panic(&outbound.Error{Fault: outbound.FaultReset, Host: "api.test"})
		}, "broke before it answered" + perhaps},
	} {
		l := newLab(t)
		if got := l.call(t, "Lab_Write", row.handler); !strings.Contains(got, row.want) {
			t.Errorf("got %q, want %q", got, row.want)
		}
		if sent := len(l.upstream.Sent()); sent != 1 {
			t.Errorf("%q: the write was sent %d times", row.want, sent)
		}
	}
}

func TestAStreamThatFailsHalfwayMayHaveWritten(t *testing.T) {
	for frames, want := range map[string]bool{"": false, seven: true} {
		if got := newLab(t).call(t, "Lab_Count", reply(frames, "10")); strings.Contains(got, "perhaps written") != want {
			t.Errorf("after %q: got %q", frames, got)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(seven, "0")
	f.Add(seven+"\x00\x00\x00\x00\x05\x82\x02\x02\x0a\x00", "14")
	l := newLab(f)
	f.Fuzz(func(t *testing.T, frames, status string) {
		for _, tool := range []string{"Lab_Echo", "Lab_Count"} {
			if l.call(t, tool, reply(frames, status)) == "" {
				t.Errorf("%s gave neither a result nor a reason", tool)
			}
		}
	})
}
