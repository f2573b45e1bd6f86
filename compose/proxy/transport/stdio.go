package transport

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

const (
	// maxStrayLines is how many lines in a row may be something other than messages, such as a banner.
	maxStrayLines = 1000
	// maxLogLine is the longest line of a child's that the log quotes.
	maxLogLine = 16 << 10
)

// Stdio is the stdio transport: one child, and a message on each line.
type Stdio struct {
	child  *child
	limits *config.Limits
	peer   Peer
	// writing is held, by sending to it, while a line is written.
	writing chan struct{}
	// ended is done once the child's output has, with the reason as its cause.
	ended context.Context
	end   context.CancelCauseFunc

	mu      sync.Mutex
	waiting map[string]chan<- line
}

type line struct {
	data    []byte
	message mcp.Message
}

// Start runs the command. Lines of its output that are not messages go to noise.
func Start(command Command, limits *config.Limits, peer Peer, logStray func(line string)) (*Stdio, error) {
	child, err := startChild(command)
	if err != nil {
		return nil, err
	}
	s := &Stdio{child: child, limits: limits, peer: peer, writing: make(chan struct{}, 1), waiting: map[string]chan<- line{}}
	s.ended, s.end = context.WithCancelCause(context.Background())
	go func() {
		defer child.stdout.Close()
		s.fail(s.read(logStray))
	}()
	go s.relayStderr(command.Stderr)
	return s, nil
}

func (s *Stdio) fail(cause error) {
	s.peer.Lost(cause)
	s.end(cause)
}

// read hands on the child's messages, and returns why there will be no more.
func (s *Stdio) read(logStray func(string)) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("panic: %v", recovered)
		}
	}()
	lines := bufio.NewScanner(s.child.stdout)
	lines.Buffer(nil, int(s.limits.Response)+len("\n"))
	for stray := 0; lines.Scan(); {
		data := bytes.Clone(lines.Bytes())
		message, err := parse(data, s.limits)
		if err == nil {
			stray = 0
			s.deliver(line{data, message})
			continue
		}
		if stray++; stray > maxStrayLines {
			return fmt.Errorf("it wrote more than %d lines in a row that are not JSON-RPC", maxStrayLines)
		}
		if len(data) > maxLogLine {
			logStray(err.Error())
		} else if len(bytes.TrimSpace(data)) > 0 {
			logStray(string(data))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return tooLarge(s.limits)
	}
	select {
	case <-s.child.exited:
		return errors.New("the child ended: " + s.child.status)
	case <-time.After(stopTime):
		return errors.New("the child closed its output")
	}
}

func (s *Stdio) deliver(line line) {
	if !line.message.IsResponse() {
		s.peer.Receive(line.message)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if response := s.waiting[string(line.message.ID)]; response != nil {
		delete(s.waiting, string(line.message.ID))
		response <- line
	}
}

// relayStderr quotes a line whole or not at all: half of a secret in it could no longer be hidden.
func (s *Stdio) relayStderr(log func(string)) {
	defer s.child.stderr.Close()
	if log == nil {
		return
	}
	lines := bufio.NewReaderSize(s.child.stderr, maxLogLine)
	for cut := false; ; {
		text, more, err := lines.ReadLine()
		switch {
		case err != nil:
			return
		case more && !cut:
			log("(a line too long to quote)")
		case !cut && len(text) > 0:
			log(string(text))
		}
		cut = more
	}
}

// Call implements Conn.
func (s *Stdio) Call(ctx context.Context, req *Request) (mcp.Message, error) {
	id, response := string(req.Message.ID), make(chan line, 1)
	s.mu.Lock()
	s.waiting[id] = response
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, id)
	}()

	req.Sent = req.Message.JSON()
	if err := s.write(ctx, req.Sent); err != nil {
		return mcp.Message{}, err
	}
	var got line
	select {
	case got = <-response:
	case <-ctx.Done():
		return mcp.Message{}, context.Cause(ctx)
	case <-s.ended.Done():
		if len(response) == 0 { // a child may answer and exit at once
			return mcp.Message{}, context.Cause(s.ended)
		}
		got = <-response
	}
	req.Received = got.data
	return got.message, req.take(len(got.data))
}

// Send implements Conn.
func (s *Stdio) Send(ctx context.Context, _ http.Header, message mcp.Message) error {
	return s.write(ctx, message.JSON())
}

func (s *Stdio) write(ctx context.Context, data []byte) error {
	// In valid JSON a line break is only ever white space, as in arguments that a client indented.
	for at, c := range data {
		if c == '\n' || c == '\r' {
			data[at] = ' '
		}
	}
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.ended.Err() != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, context.Cause(s.ended))
	}
	// Half a line would garble the next, so one that has begun is finished, or the child is given up.
	written := make(chan struct{})
	defer close(written)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-written:
		case <-time.After(stopTime):
			s.child.stdin.Close()
		}
	})()
	if _, err := s.child.stdin.Write(append(data, '\n')); err != nil {
		select {
		case <-s.ended.Done(): // how the child ended says more than a broken pipe does
		case <-time.After(stopTime):
			s.fail(errors.New("the child does not read its input"))
		}
		return context.Cause(s.ended)
	}
	return nil
}

// Listen implements Conn.
func (s *Stdio) Listen(ctx context.Context, _ http.Header, _ *mcp.EventPlace, opened func()) error {
	opened()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ended.Done():
		return context.Cause(s.ended)
	}
}

// Close implements Conn.
func (s *Stdio) Close(context.Context, http.Header) { s.child.stop() }
