package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// ServeHTTP has an ordinary handler answer the exchange. readBody is called once the handler reads
// the body, if it does. The response is sent whole, when the handler returns.
func (w *Writer) ServeHTTP(ctx context.Context, handler http.Handler, head *Head, readBody func() ([]byte, error)) {
	response := &bufferedResponse{header: http.Header{}}
	if request, err := newRequest(ctx, head, &lazyBody{read: readBody}); err == nil {
		handler.ServeHTTP(response, request)
	} else {
		http.Error(response, "the URL is not valid", http.StatusBadRequest)
	}
	response.WriteHeader(http.StatusOK)

	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.ended = true
		_ = w.wire.Reply(response.status, response.fields, response.body.Bytes(), w.stats.fields())
	}
}

func newRequest(ctx context.Context, head *Head, body io.Reader) (*http.Request, error) {
	target, err := url.ParseRequestURI(head.Path)
	if err != nil {
		return nil, err
	}
	target.Scheme, target.Host, target.RawQuery = head.Scheme, head.Authority, head.Query
	request := &http.Request{
		Method: head.Method, URL: target, Host: head.Authority, RequestURI: target.RequestURI(),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Body: io.NopCloser(body), ContentLength: -1,
	}
	for name, value := range head.Header {
		request.Header.Set(name, value)
	}
	return request.WithContext(ctx), nil
}

type lazyBody struct {
	read func() ([]byte, error)
	rest []byte
	err  error
}

func (b *lazyBody) Read(p []byte) (int, error) {
	if b.read != nil {
		b.rest, b.err = b.read()
		b.read = nil
	}
	if len(b.rest) == 0 {
		return 0, cmp.Or(b.err, io.EOF)
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

type bufferedResponse struct {
	header http.Header
	status int
	fields []Field
	body   bytes.Buffer
}

func (r *bufferedResponse) Header() http.Header { return r.header }

func (r *bufferedResponse) WriteHeader(status int) {
	if r.status != 0 {
		return
	}
	r.status = status
	for name, values := range r.header {
		for _, value := range values {
			r.fields = append(r.fields, Field{strings.ToLower(name), value})
		}
	}
}

func (r *bufferedResponse) Write(data []byte) (int, error) {
	if r.status == 0 && r.header.Get("content-type") == "" {
		r.header.Set("content-type", http.DetectContentType(data))
	}
	r.WriteHeader(http.StatusOK)
	return r.body.Write(data)
}
