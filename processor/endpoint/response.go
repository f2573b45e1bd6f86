package endpoint

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/transport"
)

// response is what one message gets back. The zero value is an empty result.
type response struct {
	// status is 200 unless set.
	status int
	header []transport.Field
	id     jsontext.Value

	err    *mcp.Error
	result rawjson.Object
	// listKey names an array that leads the result. Its items are joined straight into the reply.
	listKey string
	items   []jsontext.Value
	// noBody is set where no JSON-RPC response is due.
	noBody bool
}

var accepted = response{status: http.StatusAccepted, noBody: true}

func refuse(status, code int, format string, args ...any) response {
	return response{status: status, err: mcp.Errorf(code, format, args...)}
}

func badRequest(err *mcp.Error) response { return response{status: http.StatusBadRequest, err: err} }

func invalidParams(format string, args ...any) response {
	return refuse(http.StatusOK, mcp.CodeInvalidParams, format, args...)
}

// unavailable asks the client to try again, here or on another replica.
func unavailable(cause error) response {
	r := refuse(http.StatusServiceUnavailable, mcp.CodeInternal, "try again shortly: %v", cause)
	r.header = []transport.Field{{Name: "retry-after", Value: "1"}}
	return r
}

func (r *response) appendTo(out []byte) []byte {
	if r.err != nil {
		return (&mcp.Message{ID: r.id, Error: r.err}).Append(out)
	}
	out = append(append(append(out, `{"jsonrpc":"2.0","id":`...), r.id...), `,"result":{`...)
	if r.listKey != "" {
		out = append(rawjson.AppendKey(out, r.listKey), '[')
		for _, item := range r.items {
			out = append(rawjson.AppendComma(out), item...)
		}
		out = append(out, ']')
	}
	return append(r.result.AppendMembers(out), "}}"...)
}

// failure answers an error of the packages below: an *mcp.Error is the client's, and any other the store's.
func (x *exchange) failure(err error) response {
	if refusal, ok := errors.AsType[*mcp.Error](err); ok {
		return response{err: refusal}
	}
	x.logStoreError(err)
	return unavailable(state.ErrUnavailable) // which keeps the store's address from the client
}

// resultOr is the response with a result, unless there is an error.
func (x *exchange) resultOr(result rawjson.Object, err error) response {
	if err != nil {
		return x.failure(err)
	}
	return response{result: result}
}

func (x *exchange) logStoreError(err error) {
	x.endpoint.log.Warn("a request needs the shared state", zap.String("error", x.gen.Secrets.Hide(err.Error())))
}

// respond ends the exchange.
func (x *exchange) respond(r response) {
	if status := cmp.Or(r.status, http.StatusOK); r.noBody {
		x.out.Finish(status, r.header, nil)
	} else {
		if r.result != nil {
			x.endpoint.load.PaceReply(x.connected, x.callerID, r.result, x.gen.limits)
		}
		x.out.FinishWith(status, r.header, r.id, r.appendTo)
	}
}
