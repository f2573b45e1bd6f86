package compose

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Result is a finished operation's answer. It is immutable.
type Result struct {
	// Members is the MCP result as a modern client gets it, less resultType, which the endpoint adds
	// along with any cache hints that a read lacks.
	Members rawjson.Object
	// Cause is why a tool's result has isError set, where attache made that result itself.
	Cause error
}

// IsError reports whether the result is a tool's failure.
func (r *Result) IsError() bool { return r.Members.Get("isError").Kind() == 't' }

// With returns a result that has value under key. A nil value removes the member.
func (r *Result) With(key string, value jsontext.Value) *Result {
	return &Result{Members: r.Members.With(key, value), Cause: r.Cause}
}

const textOpen, textEnd = `[{"type":"text","text":`, `}]`

// TextContent returns a content array of one text block.
func TextContent[T ~string | ~[]byte](text T) jsontext.Value {
	out := append(make([]byte, 0, len(textOpen)+len(text)+len(text)/4+8), textOpen...)
	return append(rawjson.AppendString(out, text), textEnd...)
}

// CompactTextContent is a faster TextContent, which also returns the block's string. It returns
// nothing unless text looks like compact JSON.
func CompactTextContent(text []byte) (content, quoted jsontext.Value) {
	content = rawjson.AppendIfCompact([]byte(textOpen), text)
	if content == nil {
		return nil, nil
	}
	content = append(content, textEnd...)
	return content, slices.Clip(content[len(textOpen) : len(content)-len(textEnd)])
}

// Failed returns the isError result that tells a tool's caller of cause. A tool returns this, not
// the error, so that the filters on the way out see whatever upstream text it quotes.
func Failed(cause error) *Result {
	return &Result{Cause: cause, Members: rawjson.Object{
		{Key: "content", Value: TextContent(cause.Error())},
		{Key: "isError", Value: jsontext.Value("true")},
	}}
}

// Outcome is how a call ended, as the stats count it.
type Outcome string

// The outcomes.
const (
	OutcomeOK        Outcome = "ok"
	OutcomeInvalid   Outcome = "invalid"
	OutcomeDenied    Outcome = "denied"
	OutcomeError     Outcome = "error"
	OutcomeTimeout   Outcome = "timeout"
	OutcomeCancelled Outcome = "cancelled"
)

func outcomeOf(cause error) Outcome {
	if refusal, ok := errors.AsType[*Refusal](cause); ok {
		if refusal.Filter == "" {
			return OutcomeInvalid
		}
		return OutcomeDenied
	}
	if egress, ok := errors.AsType[*outbound.Error](cause); ok && egress.Refused() {
		return OutcomeDenied
	}
	switch {
	case errors.Is(cause, context.DeadlineExceeded):
		return OutcomeTimeout
	case errors.Is(cause, context.Canceled):
		return OutcomeCancelled
	}
	return OutcomeError
}
