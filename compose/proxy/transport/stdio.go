package transport

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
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
	*mux
	child *child
	// writing is held, by sending to it, while a line is written.
	writing chan struct{}
}

// Start runs the command. Lines of its output that are not messages go to logStray.
func Start(command Command, limits *config.Limits, peer Peer, logStray func(line string)) (*Stdio, error) {
	child, err := startChild(command)
	if err != nil {
		return nil, err
	}
	s := &Stdio{mux: newMux(limits, peer), child: child, writing: make(chan struct{}, 1)}
	go func() {
		defer child.stdout.Close()
		s.run(func() error { return s.read(logStray) })
	}()
	go s.relayStderr(command.Stderr)
	return s, nil
}

// read hands on the child's messages, and returns why there will be no more.
func (s *Stdio) read(logStray func(string)) error {
	lines := bufio.NewScanner(s.child.stdout)
	lines.Buffer(nil, int(s.limits.Response)+len("\n"))
	for stray := 0; lines.Scan(); {
		data := bytes.Clone(lines.Bytes())
		fault := s.deliver(data)
		stray++
		switch {
		case fault == nil:
			stray = 0
		case stray > maxStrayLines:
			return fmt.Errorf("it wrote more than %d lines in a row that are not JSON-RPC", maxStrayLines)
		case len(data) > maxLogLine:
			logStray(fault.Error())
		case len(bytes.TrimSpace(data)) > 0:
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
	return s.call(ctx, req, func() error {
		err := s.write(ctx, req.Sent)
		req.MayHaveRun = err == nil
		return err
	})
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

// Close implements Conn.
func (s *Stdio) Close(context.Context, http.Header) { s.child.stop() }
