package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
)

// Visit is one request to the site.
type Visit struct {
	*http.Request
	Writer http.ResponseWriter
	// Caller is nil on a public page. UserName is what a page calls them.
	Caller   *compose.Caller
	UserName string

	site      *Site
	wantsJSON bool
	// browser is the value of browserCookie, once a form has needed it.
	browser string
}

// Error is a failure that the visitor is told of.
type Error struct {
	Status int
	// Code is what a program reads, such as an OAuth error code. The default is the status's text.
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error. Its message is whole sentences, and says what to do next.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Refuse writes a denial to the audit log, and returns its *Error.
func (v *Visit) Refuse(filter string, status int, reason string) error {
	_ = v.Record(compose.Decision{Verdict: compose.Deny, Filter: filter, Reason: reason}) // it is refused either way
	return &Error{Status: status, Message: reason}
}

type counterKey struct{}

// WithRefusalCounter returns the context of a request whose denial count adds to the stats.
func WithRefusalCounter(ctx context.Context, count func(server, filter string)) context.Context {
	return context.WithValue(ctx, counterKey{}, count)
}

// Record writes a decision to the audit log, and counts a denial. It fails only where the log is fail_closed and cannot be written.
func (v *Visit) Record(decision compose.Decision) error {
	decision.Server = cmp.Or(decision.Server, v.site.Name)
	if count, ok := v.Context().Value(counterKey{}).(func(string, string)); ok && decision.Verdict == compose.Deny {
		count(decision.Server, decision.Filter)
	}
	return v.site.Snapshot.NewCall(cmp.Or(v.Caller, &compose.Caller{})).Warned(v.Method+" "+v.URL.Path, decision)
}

// Redirect sends the browser on with 303, after which it does not send a form again.
func (v *Visit) Redirect(location string) error {
	v.Writer.Header().Set("location", location)
	v.Writer.WriteHeader(http.StatusSeeOther)
	return nil
}

// JSON answers with a value.
func (v *Visit) JSON(status int, value any) error {
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return v.send(status, "application/json", body)
}

func (v *Visit) send(status int, contentType string, body []byte) error {
	v.Writer.Header().Set("content-type", contentType)
	v.Writer.WriteHeader(status)
	_, err := v.Writer.Write(body)
	return err
}

func (v *Visit) fail(err error) {
	failure, told := errors.AsType[*Error](err)
	if !told {
		v.site.Log.Warn("a page failed", zap.String("page", v.Pattern), zap.String("error", v.site.Snapshot.Secrets.Hide(err.Error())))
		failure = &Error{http.StatusServiceUnavailable, "temporarily_unavailable", "This cannot be done just now. Try again in a moment. The server's log has the cause."}
		v.Writer.Header().Set("retry-after", "5")
	}
	title := "That did not work"
	if failure.Status == http.StatusNotFound {
		title = "Not found"
	}
	// Neither fails on a page or a value of plain text.
	if v.wantsJSON {
		_ = v.JSON(failure.Status, map[string]string{"error": cmp.Or(failure.Code, http.StatusText(failure.Status)), "error_description": failure.Message})
	} else {
		_ = v.Render(failure.Status, errorPage, title, failure.Message)
	}
}
