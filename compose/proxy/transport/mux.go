package transport

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

// mux matches responses to requests where all of them come on one stream.
type mux struct {
	limits *config.Limits
	peer   Peer
	// ended is done once the stream is, with the reason as its cause.
	ended context.Context
	end   context.CancelCauseFunc

	mu      sync.Mutex
	waiting map[string]chan<- incoming
}

func newMux(limits *config.Limits, peer Peer) *mux {
	m := &mux{limits: limits, peer: peer, waiting: map[string]chan<- incoming{}}
	m.ended, m.end = context.WithCancelCause(context.Background())
	return m
}

// run ends the connection when read, which delivers the stream's messages, returns.
func (m *mux) run(read func() error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			m.fail(fmt.Errorf("panic: %v", recovered))
		}
	}()
	m.fail(read())
}

func (m *mux) fail(cause error) {
	m.peer.Lost(cause)
	m.end(cause)
}

// deliver hands on the messages in data, and returns why one of them could not be used.
func (m *mux) deliver(data []byte) (fault error) {
	for _, in := range decode(data, m.limits) {
		if in.fault != nil {
			fault = in.fault
		}
		if !in.IsResponse() {
			m.peer.Receive(in.Message)
		} else if response := m.remove(idKey(in.ID)); response != nil {
			response <- in
		}
	}
	return fault
}

func (m *mux) remove(id string) chan<- incoming {
	m.mu.Lock()
	defer m.mu.Unlock()
	response := m.waiting[id]
	delete(m.waiting, id)
	return response
}

// call sends a request through send, and waits for its response.
func (m *mux) call(ctx context.Context, req *Request, send func() error) (mcp.Message, error) {
	if m.ended.Err() != nil {
		return mcp.Message{}, fmt.Errorf("%w: %w", ErrNotSent, context.Cause(m.ended))
	}
	id, response := idKey(req.Message.ID), make(chan incoming, 1)
	m.mu.Lock()
	m.waiting[id] = response
	m.mu.Unlock()
	defer m.remove(id)

	req.Sent = req.Message.JSON()
	if err := send(); err != nil {
		return mcp.Message{}, err
	}
	var got incoming
	select {
	case got = <-response:
	case <-ctx.Done():
		return mcp.Message{}, context.Cause(ctx)
	case <-m.ended.Done():
		if len(response) == 0 { // a server may answer and exit at once
			return mcp.Message{}, context.Cause(m.ended)
		}
		got = <-response
	}
	req.Received = got.data
	if got.fault != nil {
		return mcp.Message{}, got.fault
	}
	return got.Message, req.take(len(got.data))
}

// Listen implements Conn. The one stream is already open.
func (m *mux) Listen(ctx context.Context, _ http.Header, _ *mcp.EventPlace, opened func()) error {
	opened()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-m.ended.Done():
		return context.Cause(m.ended)
	}
}
