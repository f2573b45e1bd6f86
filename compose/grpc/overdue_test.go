package grpc

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// lateTimer is a context whose deadline has passed, whether or not it has ended.
type lateTimer struct{ context.Context }

func (lateTimer) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

// timedOutServer answers DEADLINE_EXCEEDED, as the caller's own timer fires.
type timedOutServer struct{ fire func() }

func (s timedOutServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.fire()
	answer := httptest.NewRecorder()
	answer.Header().Set("Grpc-Status", "4")
	return answer.Result(), nil
}

func TestAnAnswerAfterTheDeadlineIsATimeout(t *testing.T) {
	ctx, end := context.WithCancelCause(t.Context())
	defer end(nil)
	request := httptest.NewRequestWithContext(lateTimer{ctx}, http.MethodPost, "/", nil)
	answer, err := (&wireCall{}).Send(request, timedOutServer{func() { end(context.DeadlineExceeded) }})
	if err == nil {
		answer.Body.Close()
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
