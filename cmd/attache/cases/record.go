package cases

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Recorder notes a real call's upstream requests, to make a case of them.
type Recorder struct {
	// Toolset is the one that the call is made in, if any.
	Toolset string

	mu        sync.Mutex
	exchanges []*exchange
	// given holds the arguments that each preparedCall was rewritten from.
	given sync.Map
}

type exchange struct {
	request  *sent
	response *http.Response
	body     bytes.Buffer
	err      error
	// proxied, in place of the others, is the mock of a proxied tool's call.
	proxied jsontext.Value
}

// Recordable lets a Recorder note the requests and the proxied calls of whatever is built with options.
func Recordable(options *build.Options) { record(options, nil) }

func record(options *build.Options, sole *Recorder) {
	options.WrapSource = func(source compose.Server) compose.Server { return &preparing{source, noteGiven} }
	transport, filters := options.Transport, options.Filters
	options.Transport = func(server *config.Server) http.RoundTripper { return recording{transport(server), sole} }
	options.Filters = func(ctx context.Context, env *compose.Env, scripts *script.Pool, outline *compose.Outline) []compose.Filter {
		own := filters(ctx, env, scripts, outline)
		if !env.Server.HasRemoteSource() {
			return own
		}
		return append(own, compose.Filter{
			Selects: func(_ *compose.Request, tool *compose.Component) bool {
				return tool.Origin == env.Name() && isRemote(env.Server, tool)
			},
			Stages: compose.Stages{Around: aroundProxied},
		})
	}
}

// Attach is Recordable for a process that makes one call. It also notes the call's fetches of
// credentials, which run outside its context.
func (r *Recorder) Attach(options *build.Options) { record(options, r) }

// isRemote reports whether a tool of a server with a remote source is one that its file does not hold, and so
// that a case must mock whole.
func isRemote(server *config.Server, tool *compose.Component) bool {
	declares := func(declared *config.Tool) bool { return declared.Name.Value == tool.OriginName }
	return tool.Pos == config.Pos{} || tool.Kind == compose.Tool && !slices.ContainsFunc(server.Tools, declares)
}

type recorderKey struct{}

// Context returns the context in which to make the call that is to be recorded.
func (r *Recorder) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, recorderKey{}, r)
}

// proxiedKey marks the context of a proxied call, whose own requests no case repeats.
type proxiedKey struct{}

func aroundProxied(ctx context.Context, u *compose.Use, next func(context.Context) (*compose.Result, error)) (*compose.Result, error) {
	r, recorded := ctx.Value(recorderKey{}).(*Recorder)
	if !recorded {
		return next(ctx)
	}
	result, err := next(context.WithValue(ctx, proxiedKey{}, true))
	if err != nil {
		return nil, err
	}
	call := rawjson.Object{
		{Key: "server", Value: rawjson.String(u.Component.Origin)}, {Key: "name", Value: rawjson.String(u.Component.Name)}, {Key: "arguments", Value: u.Args},
		{Key: "given", Value: r.givenFor(u)},
	}
	r.add(&exchange{proxied: rawjson.Object{{Key: "tool", Value: call.JSON()}, {Key: "result", Value: result.Members.JSON()}}.JSON()})
	return result, nil
}

func (r *Recorder) add(x *exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exchanges = append(r.exchanges, x)
}

type recording struct {
	next http.RoundTripper
	// sole, where set, notes the requests whose context has no Recorder.
	sole *Recorder
}

func (r recording) RoundTrip(request *http.Request) (*http.Response, error) {
	// A case does not repeat what no client's call does itself, such as fetching a schema or an upstream's list.
	recorder, _ := request.Context().Value(recorderKey{}).(*Recorder)
	recorder = cmp.Or(recorder, r.sole)
	if recorder == nil || outbound.CallID(request) == "" || request.Context().Value(proxiedKey{}) != nil {
		return r.next.RoundTrip(request)
	}
	actual, err := readRequest(request)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Del("Accept-Encoding") // so that the body can be written down as it comes
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = io.NopCloser(bytes.NewReader(actual.body))
	}
	x := &exchange{request: actual}
	x.response, x.err = r.next.RoundTrip(request)
	if x.err == nil {
		x.response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(x.response.Body, &x.body), x.response.Body}
	}
	recorder.add(x)
	return x.response, x.err
}

// Case returns a finished call as a case, in JSON, with a placeholder for each of its secrets.
func (r *Recorder) Case(name string, claims jsontext.Value, request trial.Request, call *compose.Call, reply compose.Reply) jsontext.Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	var upstream []jsontext.Value
	for _, x := range r.exchanges {
		if mock := x.mock(); mock != nil {
			upstream = append(upstream, mock)
		}
	}
	recorded := rawjson.Object{
		{Key: "name", Value: rawjson.String(name)}, {Key: "toolset", Value: mcp.OptionalString(r.Toolset)}, {Key: "as", Value: claims},
		{Key: "call", Value: rawjson.String(request.Key)}, {Key: "arguments", Value: request.Args},
	}
	if request.Approve {
		recorded = recorded.With("approve", jsontext.Value("true")).With("approver", request.Approver)
	}
	if call.Clock.IsSet() {
		recorded = recorded.With("now", rawjson.String(call.Clock.Now().Format(time.RFC3339)))
	}
	if upstream != nil {
		recorded = recorded.With("upstream", rawjson.Array(upstream...))
	}
	expect := rawjson.Object{}
	if trial.Failed(reply) {
		expect = expect.With("error", rawjson.String(r.stableError(reply)))
	} else {
		expect = expect.With("value", trial.Value(reply.Result))
	}
	// The id of a tool that a step calls differs from the call's only in its last group.
	last := strings.LastIndexByte(CallID, '-')
	ids := strings.NewReplacer(call.ID, CallID, call.ID[:last], CallID[:last])
	// An upstream's own "${env.X}" must stay text, so the escaping comes before the placeholders.
	return rawjson.MapStrings(recorded.With("expect", expect.JSON()).JSON(), func(text string) string {
		return ids.Replace(call.Secrets.Hide(config.EscapeText(text)))
	})
}

// stableError leaves out the words of Envoy and of a timer, which a mock's fault will not repeat.
func (r *Recorder) stableError(reply compose.Reply) string {
	text := trial.Text(reply)
	if reply.Outcome == compose.OutcomeTimeout {
		return "timed out"
	}
	for _, x := range r.exchanges {
		if fault, ok := errors.AsType[*outbound.Error](x.err); ok && fault.Detail != "" {
			text, _, _ = strings.Cut(text, ": "+fault.Detail)
		}
	}
	return text
}

// mock returns nil for a request that the egress rules refused, as they will again.
func (x *exchange) mock() jsontext.Value {
	if x.proxied != nil {
		return x.proxied
	}
	request := rawjson.Object{{Key: "method", Value: rawjson.String(x.request.method)}, {Key: "url", Value: rawjson.String(x.request.url)}}
	if len(x.request.body) > 0 {
		request = request.With("body", x.request.value())
	}
	mock := rawjson.Object{{Key: "request", Value: request.JSON()}}
	if x.err == nil {
		return mock.With("response", x.answer()).JSON()
	}
	fault := "reset"
	if errors.Is(x.err, context.DeadlineExceeded) {
		fault = "timeout"
	}
	if egress, ok := errors.AsType[*outbound.Error](x.err); ok {
		if egress.Fault == outbound.FaultDenied || egress.Fault == outbound.FaultRequest {
			return nil
		}
		for name, known := range faults {
			if known == egress.Fault {
				fault = name
			}
		}
	}
	return mock.With("fault", rawjson.String(fault)).JSON()
}

// unrecorded are the headers that only change from run to run, or that may hold a secret.
var unrecorded = []string{"date", "server", "content-length", "set-cookie", "connection", "keep-alive", "vary", "via"}

func (x *exchange) answer() jsontext.Value {
	response, body := rawjson.Object{{Key: "status", Value: jsontext.Value(strconv.Itoa(x.response.StatusCode))}}, x.body.Bytes()
	var headers rawjson.Object
	for _, name := range slices.Sorted(maps.Keys(x.response.Header)) {
		if lower := strings.ToLower(name); !slices.Contains(unrecorded, lower) {
			headers = headers.With(lower, rawjson.String(strings.Join(x.response.Header[name], ", ")))
		}
	}
	if headers != nil {
		response = response.With("headers", headers.JSON())
	}
	switch value := jsontext.Value(bytes.TrimSpace(body)); {
	case len(body) == 0:
		return response.JSON()
	case value.IsValid() && value.Kind() != '"':
		return response.With("body", value).JSON()
	case utf8.Valid(body):
		return response.With("body", rawjson.String(string(body))).JSON()
	}
	return response.With("base64", rawjson.String(base64.StdEncoding.EncodeToString(body))).JSON()
}
