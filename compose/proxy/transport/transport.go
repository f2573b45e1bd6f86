// Package transport carries JSON-RPC messages to another MCP server, over Streamable HTTP, HTTP+SSE
// or a child's standard streams. It checks and bounds what comes back, and knows nothing of its meaning.
package transport

import (
	"context"
	"errors"
	"net/http"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

// Conn is one way to an upstream. It is safe for concurrent use.
type Conn interface {
	// Call sends a request and returns the response to it.
	Call(ctx context.Context, request *Request) (mcp.Message, error)
	// Send sends a notification or a response.
	Send(ctx context.Context, header http.Header, message mcp.Message) error
	// Listen hands on the messages that belong to no request, until ctx ends or they stop coming.
	// It goes on from a place, which it keeps up to date, and calls opened once they can arrive.
	Listen(ctx context.Context, header http.Header, from *mcp.EventPlace, opened func()) error
	// Close ends the session that the header names, or the child.
	Close(ctx context.Context, header http.Header)
}

// Peer is what a Conn reports to.
type Peer interface {
	// Receive takes a request or notification that came on no request's own stream. It must not block.
	Receive(message mcp.Message)
	// Lost says that the Conn will carry nothing more.
	Lost(cause error)
}

// Request is one request, with what is learnt in sending it.
type Request struct {
	Message mcp.Message
	// Header is sent with the request, where the transport has headers.
	Header http.Header
	// Receive takes the requests and notifications that come on the request's own stream.
	Receive func(message mcp.Message)
	// Budget, where set, is charged for the bytes received.
	Budget *compose.Budget
	// Resumable is whether the rest of a stream that ends early may be fetched.
	Resumable bool

	// Sent and Received are the request and its response as they travelled.
	Sent, Received []byte
	// Status and Session are the HTTP response's status and Mcp-Session-Id.
	Status  int
	Session string
	// MayHaveRun is set unless the request is known not to have left, or to have been turned away.
	MayHaveRun bool
}

func (req *Request) take(bytes int) error {
	if req.Budget == nil {
		return nil
	}
	return req.Budget.Take(bytes)
}

// ErrNotSent means that a request never left, so that sending it again repeats nothing.
var ErrNotSent = errors.New("the request was not sent")

func tooLarge(limits *config.Limits) error {
	return &compose.LimitError{Limit: "response", Value: limits.Response}
}
