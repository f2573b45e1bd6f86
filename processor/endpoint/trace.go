package endpoint

import (
	"net/http"
	"regexp"

	"golang.org/x/net/http/httpguts"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxTraceHeader is the W3C's bound on baggage, the largest of these headers.
const maxTraceHeader = 8192

// traceFormats holds each way to carry a span: the header that names it, then those that go with it.
var traceFormats = []struct {
	lead       string
	valid      *regexp.Regexp
	companions []string
}{
	{"traceparent", regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`), []string{"tracestate", "baggage"}},
	{"x-b3-traceid", regexp.MustCompile(`^[0-9a-f]{16,32}$`), []string{"x-b3-spanid", "x-b3-parentspanid", "x-b3-sampled", "x-b3-flags"}},
	{"b3", regexp.MustCompile(`^[0-9a-f-]{1,68}$`), nil},
}

// traceContext returns the headers that make upstream requests children of Envoy's span or, where
// Envoy does not trace, of the client's.
func (r *request) traceContext() http.Header {
	if r.x.head.Span != nil {
		if header := readTrace(r.x.head.Span); header != nil {
			return header
		}
	}
	if header := readTrace(func(name string) string { return r.x.head.Header[name] }); header != nil {
		return header
	}
	return readTrace(func(name string) string { return rawjson.Text(r.Meta.Get(name)) })
}

func readTrace(get func(name string) string) http.Header {
	var header http.Header
	for _, format := range traceFormats {
		span := get(format.lead)
		if span == "" || !format.valid.MatchString(span) {
			continue
		}
		if header == nil {
			header = http.Header{}
		}
		header.Set(format.lead, span)
		for _, name := range format.companions {
			if value := get(name); value != "" && len(value) <= maxTraceHeader && httpguts.ValidHeaderFieldValue(value) {
				header.Set(name, value)
			}
		}
	}
	return header
}
