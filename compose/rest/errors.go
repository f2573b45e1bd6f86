package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/attache-mcp/attache/internal/secret"
)

// maxExcerpt is how much of an error's body a failure quotes.
const maxExcerpt = 4 << 10

var errControl = errors.New("a header would hold a control character")

// StatusError is a response that is not ok.
type StatusError struct {
	Response *Response
	// Quoted is as much of the body as the message holds, with no secret in it.
	Quoted  string
	message string
}

func (e *StatusError) Error() string { return e.message }

func newStatusError(response *Response, secrets *secret.Set, note string) *StatusError {
	message, quoted := response.statusLine()+note, ""
	switch body := response.Body; {
	case body.Binary:
		message += fmt.Sprintf(", with a binary body (%s)", body.MediaType)
	case !body.Empty:
		quoted = Excerpt(textOf(secrets.HideJSON(body.JSON)), secrets)
		message += ": " + quoted
	}
	return &StatusError{response, quoted, message}
}

func (r *Response) statusLine() string {
	if r.Code != "" {
		return "status " + r.Code
	}
	return StatusLine(r.Status)
}

// StatusLine returns a status as in "HTTP 404 Not Found".
func StatusLine(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

// Excerpt returns as much of an upstream's text as a failure may quote. Secrets are hidden first,
// since one that the cut went through would no longer be recognised.
func Excerpt(text string, secrets *secret.Set) string {
	text = secrets.Hide(text)
	if len(text) > maxExcerpt {
		return strings.ToValidUTF8(text[:maxExcerpt], "") + "…"
	}
	return text
}

// Timeout is a deadline that passed, in words that say which one. It is a context.DeadlineExceeded.
type Timeout string

func (t Timeout) Error() string { return string(t) }

func (Timeout) Unwrap() error { return context.DeadlineExceeded }
