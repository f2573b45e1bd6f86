package transport

import "testing"

func TestAccepts(t *testing.T) {
	const json, either, stream = "JSON only", "JSON, or a stream if need be", "a stream"
	for header, want := range map[string]string{
		"":                                    either,
		"*/*":                                 either,
		"application/json, text/event-stream": either,
		"application/json,text/*":             either,
		"text/event-stream;q=0.5, */*":        either,
		"application/json":                    json,
		"text/html":                           json,
		"text/event-stream;q=0, */*":          json,
		"text/event-stream":                   stream,
		"Text/Event-Stream, application/json": stream,
		"application/json; charset=utf-8; q=0.9, text/event-stream;q=x": stream,
	} {
		got := json
		if sse, prefersSSE := accepts(header); prefersSSE {
			got = stream
		} else if sse {
			got = either
		}
		if got != want {
			t.Errorf("Accept: %s gets %s, want %s", header, got, want)
		}
	}
}
