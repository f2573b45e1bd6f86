package composetest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
)

// Upstream is a transport that stands for every host, and opens no socket.
type Upstream struct {
	// Handler answers each request. One that panics with an error makes the transport fail with it.
	Handler http.HandlerFunc

	mu   sync.Mutex
	sent []Sent
}

// Sent is one request as an Upstream got it.
type Sent struct {
	Method, URL, Body string
	Header            http.Header
}

// String returns the method, the URL and any body, with spaces between.
func (s Sent) String() string {
	if s.Body == "" {
		return s.Method + " " + s.URL
	}
	return s.Method + " " + s.URL + " " + s.Body
}

// RoundTrip implements http.RoundTripper.
func (u *Upstream) RoundTrip(request *http.Request) (response *http.Response, err error) {
	var body []byte
	if request.Body != nil {
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	u.mu.Lock()
	u.sent = append(u.sent, Sent{request.Method, request.URL.String(), string(body), request.Header})
	u.mu.Unlock()

	defer func() {
		if cause := recover(); cause != nil {
			var isError bool
			err, isError = cause.(error)
			if !isError {
				panic(cause)
			}
		}
	}()
	recorder, served := httptest.NewRecorder(), *request
	served.Body = io.NopCloser(bytes.NewReader(body))
	u.Handler(recorder, &served)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

// Sent returns the requests so far.
func (u *Upstream) Sent() []Sent {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.sent)
}

// Lines returns each request so far as a string.
func (u *Upstream) Lines() []string {
	var lines []string
	for _, sent := range u.Sent() {
		lines = append(lines, sent.String())
	}
	return lines
}
