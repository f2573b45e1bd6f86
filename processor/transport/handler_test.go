package transport

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
)

// recordedWire keeps a response that is sent whole.
type recordedWire struct {
	Wire
	status int
	header []Field
	body   string
}

func (w *recordedWire) Reply(status int, header []Field, body []byte, _ []Field) error {
	w.status, w.header, w.body = status, header, string(body)
	return nil
}

func serve(head *Head, body string, handler http.HandlerFunc) (_ *recordedWire, bodyRead bool) {
	wire := &recordedWire{}
	NewWriter(head, wire, 0).ServeHTTP(context.Background(), handler, head, func() ([]byte, error) {
		bodyRead = true
		return []byte(body), nil
	})
	return wire, bodyRead
}

func TestHandlerReadsAFormAndSetsCookies(t *testing.T) {
	head := &Head{Method: "POST", Scheme: "https", Authority: "example.com", Path: "/attache/a%20b", Query: "q=1", Header: map[string]string{
		"content-type": "application/x-www-form-urlencoded", "cookie": "a=1; b=2", "accept": "text/event-stream",
	}}
	wire, _ := serve(head, "name=ada", func(w http.ResponseWriter, r *http.Request) {
		for _, cookie := range r.Cookies() {
			http.SetCookie(w, cookie)
		}
		fmt.Fprint(w, "<p>", r.URL.String(), " ", r.URL.Path, " ", r.FormValue("name"))
	})
	if want := "<p>https://example.com/attache/a%20b?q=1 /attache/a b ada"; wire.status != 200 || wire.body != want {
		t.Errorf("got %d %q, want %q", wire.status, wire.body, want)
	}
	for _, want := range []Field{{"set-cookie", "a=1"}, {"set-cookie", "b=2"}, {"content-type", "text/html; charset=utf-8"}} {
		if !slices.Contains(wire.header, want) {
			t.Errorf("%v lacks %v", wire.header, want)
		}
	}
}

func TestHandlerThatRefusesReadsNoBody(t *testing.T) {
	for path, want := range map[string]int{"/attache/x": 404, "/attache/%zz": 400} {
		if wire, bodyRead := serve(&Head{Method: "POST", Path: path}, "", http.NotFound); wire.status != want || bodyRead {
			t.Errorf("%s: got %d, want %d; the body was read: %t", path, wire.status, want, bodyRead)
		}
	}
}
