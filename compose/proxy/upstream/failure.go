package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/secret"
)

// UnavailableError is a failure to reach an upstream, to be served by it, or to make sense of it.
// Its message is what a client is told.
type UnavailableError struct {
	Server string
	Cause  error
	// Secrets are those that the cause may quote.
	Secrets *secret.Set
}

// Reason returns the cause, for the log.
func (e *UnavailableError) Reason() string { return e.Secrets.Hide(e.Cause.Error()) }

func (e *UnavailableError) Error() string {
	subject := fmt.Sprintf("the upstream of server %q ", e.Server)
	if limit, ok := errors.AsType[*compose.LimitError](e.Cause); ok {
		return subject + "is unavailable: " + limit.Error()
	}
	if late, ok := errors.AsType[TimeoutError](e.Cause); ok {
		return subject + "is unavailable: " + late.Error()
	}
	if failure, ok := errors.AsType[*transport.StatusError](e.Cause); ok {
		return subject + e.explain(failure)
	}
	return subject + "is unavailable"
}

func (e *UnavailableError) Unwrap() error { return e.Cause }

// explain tells a refusal from an outage, and says what can be done about it.
func (e *UnavailableError) explain(failure *transport.StatusError) string {
	refusal := strings.TrimSpace(fmt.Sprintf("refused the request with HTTP %d %s", failure.Status, http.StatusText(failure.Status)))
	retry := ""
	if failure.RetryAfter > 0 {
		retry = fmt.Sprintf("; try again in %.0f seconds", failure.RetryAfter.Seconds())
	}
	switch status := failure.Status; {
	case status == http.StatusUnauthorized:
		return refusal + ": it does not accept the credentials that attache has for it, which the operator must check"
	case status == http.StatusForbidden:
		refusal += ": the credentials that attache has for it do not allow this"
	case status == http.StatusTooManyRequests:
		if retry == "" {
			retry = "; wait, and try again"
		}
	case status/100 != 4, status == http.StatusNotFound, isDeclined(e.Cause): // a wrong URL or era is not about this request
		return "is unavailable" + retry
	}
	if failure.Detail != "" {
		refusal += " (" + e.Secrets.Hide(failure.Detail) + ")"
	}
	return refusal + retry
}

// TimeoutError is how long an upstream was waited for in vain.
type TimeoutError time.Duration

func (e TimeoutError) Error() string {
	return fmt.Sprintf("it did not answer within %s", time.Duration(e))
}

// Is makes the call count as timed out.
func (TimeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// refused words an upstream's JSON-RPC error to a request of attache's own. It does not wrap it,
// since an *mcp.Error would be relayed to the client as the answer to theirs.
func refused(method string, failure *mcp.Error) error {
	return fmt.Errorf("it answered %s with error %d: %s", method, failure.Code, failure.Message)
}
