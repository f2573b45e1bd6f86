package cases

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/requests"
)

// mocks stands in for Envoy and every upstream during one case.
type mocks struct {
	// hide is applied to both sides of each comparison, so that a placeholder matches its secret.
	hide func(string) string

	mu         sync.Mutex
	waiting    []*Mock
	unexpected []*sent
}

// asServer is the mocks under one server's egress rules.
type asServer struct {
	*mocks
	egress *config.Egress
}

var faults = map[string]outbound.Fault{
	"connect": outbound.FaultConnect, "dns": outbound.FaultDNS, "tls": outbound.FaultTLS, "reset": outbound.FaultReset,
}

func (s asServer) RoundTrip(request *http.Request) (*http.Response, error) {
	actual, err := readRequest(request)
	if err != nil {
		return nil, err
	}
	if !s.egress.Allows(request.URL) {
		return nil, &outbound.Error{Fault: outbound.FaultDenied, Host: request.URL.Host}
	}
	if requests.Refuses(s.egress, request) {
		return nil, requests.Fault(request)
	}
	switch mock := s.take(actual); {
	case mock == nil:
		return nil, errors.New("the case has no mock for this request")
	case mock.Fault.Value == "timeout":
		return nil, fmt.Errorf("timed out: %w", context.DeadlineExceeded)
	case mock.Fault.IsSet():
		return nil, &outbound.Error{Fault: faults[mock.Fault.Value], Host: request.URL.Host}
	default:
		return mock.Response.answer(request), nil
	}
}

// take uses up the first waiting mock that matches, so that repeated ones answer in order.
func (m *mocks) take(actual *sent) *Mock {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at, mock := range m.waiting {
		if want, got := m.sideBySide(mock.Request, actual); want == got {
			m.waiting = slices.Delete(m.waiting, at, at+1)
			return mock
		}
	}
	m.unexpected = append(m.unexpected, actual)
	return nil
}

// sideBySide writes out what a mock asks for, and the same parts of a request.
func (m *mocks) sideBySide(mock *Request, actual *sent) (want, got string) {
	want = requestLine(strings.ToUpper(mock.Method.Or(http.MethodGet)), m.hide(mock.URL.Value))
	got = requestLine(actual.method, m.hide(actual.url))
	for _, header := range mock.Headers {
		name := strings.ToLower(header.Key.Value)
		want += fmt.Sprintf("%s: %s\n", name, m.hide(header.Value.Value))
		if values := actual.header.Values(name); values != nil {
			got += fmt.Sprintf("%s: %s\n", name, m.hide(strings.Join(values, ", ")))
		}
	}
	switch body := mock.Body; {
	case body.Kind == config.String && !actual.isJSON():
		want, got = want+m.hide(body.Text)+"\n", got+m.hide(written(actual.body))+"\n"
	case body.IsSet() && actual.fields() != nil:
		want, got = want+pretty(asFormValues(body).JSON(), m.hide), got+pretty(actual.value(), m.hide)
	case body.IsSet():
		want, got = want+pretty(body.JSON(), m.hide), got+pretty(actual.value(), m.hide)
	}
	return want, got
}

// failures says which requests had no mock, and which mocks no request.
func (m *mocks) failures() (found []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := slices.Clone(m.waiting)
	for _, actual := range m.unexpected {
		if len(waiting) == 0 {
			found = append(found, "a request that no mock expects: "+actual.method+" "+m.hide(actual.url))
			continue
		}
		// The nearest mock is the first for the same method and URL, or else simply the first.
		at := max(slices.IndexFunc(waiting, func(mock *Mock) bool {
			want, got := m.sideBySide(&Request{Method: mock.Request.Method, URL: mock.Request.URL}, actual)
			return want == got
		}), 0)
		found = append(found, fmt.Sprintf("a request differs from the mock at %s:\n%s", waiting[at].Pos, diff(m.sideBySide(waiting[at].Request, actual))))
		waiting = slices.Delete(waiting, at, at+1)
	}
	for _, mock := range waiting {
		found = append(found, fmt.Sprintf("the mock at %s was never requested: %s %s",
			mock.Pos, mock.Request.Method.Or(http.MethodGet), m.hide(mock.Request.URL.Value)))
	}
	return found
}

func (r *Response) answer(request *http.Request) *http.Response {
	if r == nil {
		r = &Response{}
	}
	header := http.Header{}
	for _, entry := range r.Headers {
		header[http.CanonicalHeaderKey(entry.Key.Value)] = config.Values(entry.Value)
	}
	body, contentType := []byte(r.Body.JSON()), "application/json"
	switch {
	case r.Base64.IsSet():
		body, _ = base64.StdEncoding.DecodeString(r.Base64.Value) // checked at load
		contentType = "application/octet-stream"
	case r.Body.Kind == config.String:
		body, contentType = []byte(r.Body.Text), "text/plain"
	}
	if len(body) > 0 && header.Get("Content-Type") == "" {
		header.Set("Content-Type", contentType)
	}
	return &http.Response{
		StatusCode: r.Status.Or(http.StatusOK), Header: header, Request: request,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}
