package differential

import (
	"compress/flate"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
)

func TestAwkwardServers(t *testing.T) {
	t.Parallel()
	var writes atomic.Int64
	// A 400 that speaks of a session is no proof that the call did not run.
	full := awkward{name: "session-is-full", fails: true, want: "400", intercept: func(w http.ResponseWriter, r *http.Request, message gjson.Result) bool {
		w.Header().Set("Mcp-Session-Id", "one")
		if message.Get("method").Str != "tools/call" {
			return false
		}
		if r.UserAgent() == "attache" {
			writes.Add(1)
		}
		http.Error(w, "the training session is full", http.StatusBadRequest)
		return true
	}}
	var rows []row
	for _, server := range append(awkwardServers(), full) {
		rows = append(rows, server.start(t))
	}
	compare(t, rows)
	if writes.Load() != 3 {
		t.Errorf("three clients made one call each, and the server got %d", writes.Load())
	}
}

func awkwardServers() []awkward {
	const sse = "text/event-stream"
	events := framed(sse, "data: %s\n\n")
	return slices.Concat(
		[]awkward{{name: "usual"}, {name: "usual-events", write: events}},

		// What a result holds.
		[]awkward{
			{name: "half-emoji", result: textResult(`fired \ud83d`, ""), want: "fired \ufffd"},
			{name: "half-emoji-event", result: textResult(`fired \ud83d`, ""), want: "fired \ufffd", write: events},
			{name: "latin-1", result: textResult("fired \xe9", ""), want: "fired \ufffd"},
			{name: "repeated-key", result: `{"content":[{"type":"text","text":"cold","text":"fired"}]}`},
			{name: "null-structured", result: textResult(usualText, `,"structuredContent":null`), want: `{"content":[{"text":"fired","type":"text"}]}`},
			{name: "null-meta", result: textResult(usualText, `,"_meta":null`)},
			{name: "null-annotations", result: `{"content":[{"type":"text","text":"fired","annotations":null}]}`},
			{name: "no-content", result: `{"structuredContent":{"state":"fired"}}`},
			{name: "unknown-member", result: textResult(usualText, `,"kiln":{"cone":6}`)},
			{name: "long-text", result: textResult(usualText+strings.Repeat(".", 900_000), "")},
		},

		// What a list holds.
		[]awkward{
			{name: "slash", tool: "kiln/fire"},
			{name: "colon", tool: "kiln:cool"},
			{name: "space", tool: "fire the kiln"},
			{name: "not-ascii", tool: "焼く"},
			{name: "long-name", tool: strings.Repeat("fire", 32)},
			{name: "input-ref-to-nothing", definition: `"inputSchema":{"type":"object","properties":{"a":{"$ref":"#/$defs/gone"}}}`},
			{name: "output-ref-to-nothing", list: `{"tools":[{"name":"cool",` + usualSchema + `,"outputSchema":{"type":"object","properties":{"a":{"$ref":"#/$defs/gone"}}}},%s]}`},
			{name: "draft-04", definition: `"inputSchema":{"$schema":"http://json-schema.org/draft-04/schema#","type":"object"}`},
			{name: "null-members", definition: usualSchema + `,"title":null,"outputSchema":null,"annotations":null`},
			{name: "null-cursor", list: `{"tools":[%s],"nextCursor":null}`},
			{name: "empty-cursor", list: `{"tools":[%s],"nextCursor":""}`},
			{name: "listed-twice", list: `{"tools":[%s,%[1]s]}`},
			{name: "half-emoji-title", definition: usualSchema + `,"title":"\ud83d"`},
		},

		// The handshake.
		[]awkward{
			{name: "no-capabilities", capabilities: "{}"},
			{name: "unkept-capabilities", capabilities: `{"tools":{"listChanged":true},"prompts":{},"resources":{},"logging":{}}`},
			{name: "revision-2024", revision: "2024-11-05"},
			{name: "discover-401", intercept: answering("server/discover", http.StatusUnauthorized)},
			{name: "discover-403", intercept: answering("server/discover", http.StatusForbidden)},
			{name: "discover-500", intercept: answering("server/discover", http.StatusInternalServerError)},
			{name: "discover-202", intercept: answering("server/discover", http.StatusAccepted)},
			{name: "initialized-200", intercept: answering("notifications/initialized", http.StatusOK)},
			{name: "initialized-204", intercept: answering("notifications/initialized", http.StatusNoContent)},
			{name: "initialized-400", intercept: answering("notifications/initialized", http.StatusBadRequest)},
			{name: "get-404", intercept: answering("", http.StatusNotFound)},
		},

		// HTTP.
		[]awkward{
			{name: "redirect-307", intercept: redirecting(http.StatusTemporaryRedirect)},
			{name: "redirect-308", intercept: redirecting(http.StatusPermanentRedirect)},
			{name: "too-many-requests", intercept: answering("tools/call", http.StatusTooManyRequests, "Retry-After", "17"), fails: true, want: "17"},
			{name: "pinned-by-cookie", intercept: pinning},
			{name: "charset", write: framed("Application/JSON; charset=UTF-8", "%s")},
			{name: "byte-order-mark", write: framed("application/json", "\ufeff%s")},
			{name: "batch-of-one", write: framed("application/json", "[%s]")},
			{name: "status-201", write: func(w http.ResponseWriter, response string) {
				w.Header().Set("Content-Type", sse)
				w.WriteHeader(http.StatusCreated)
				events(w, response)
			}},
			{name: "id-as-text", write: func(w http.ResponseWriter, response string) {
				id := gjson.Get(response, "id").Raw
				events(w, strings.Replace(response, `"id":`+id, `"id":"`+strings.Trim(id, `"`)+`"`, 1))
			}},
			{name: "gzip", write: compressed("gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })},
			{name: "raw-deflate", write: compressed("deflate", func(w io.Writer) io.WriteCloser {
				writer, _ := flate.NewWriter(w, flate.BestSpeed)
				return writer
			})},
			{name: "many-headers", write: func(w http.ResponseWriter, response string) {
				w.Header()["Link"] = slices.Repeat([]string{"</a>"}, 150)
				events(w, response)
			}},
		},

		// Event streams.
		[]awkward{
			{name: "events-crlf", write: framed(sse, "event: message\r\ndata:%s\r\n\r\n")},
			{name: "events-cr", write: framed(sse, "data: %s\r\r: end\r")},
			{name: "events-mark", write: framed(sse, "\ufeffdata: %s\n\n")},
			{name: "events-empty", write: framed(sse, ": hello\n\nid: 1\ndata:\n\ndata: %s\n\n")},
			{name: "events-other", write: framed(sse, "event: ping\ndata: 12:00\n\ndata: %s\n\n")},
			{name: "events-not-json", write: framed(sse, "data: keep-alive\n\ndata: %s\n\n")},
			{name: "events-unknown", write: framed(sse, `data: {"jsonrpc":"2.0","method":"kiln/warm"}`+"\n\ndata: %s\n\n")},
			{name: "events-lines", write: func(w http.ResponseWriter, response string) {
				events(w, strings.Replace(response, ",", ",\ndata: ", 1))
			}},
		},

		// The other transports.
		[]awkward{
			{name: "sse", transport: "sse", revision: "2024-11-05"},
			{name: "sse-absolute", transport: "sse", endpoint: "%s/messages?session=%s"},
			{name: "sse-relative", transport: "sse", endpoint: "?session=%[2]s"},
			{name: "sse-post-404", transport: "sse", intercept: answering("*", http.StatusNotFound)},
			{name: "sse-unnamed", transport: "sse", frame: "event: ping\ndata: 1\n\ndata: %s\n\n"},
			{name: "stdio", transport: "stdio"},
			{name: "stdio-chatter", transport: "stdio", frame: "Listening...\r\n\r\n{\"level\":30}\r\n%s\r\n"},
			{name: "stdio-half-emoji", transport: "stdio", result: textResult(`fired \ud83d`, ""), want: "fired \ufffd"},
		},
	)
}

type interceptor = func(http.ResponseWriter, *http.Request, gjson.Result) bool

// answering gives one method an empty answer. The method of a GET is "", and "*" is that of any POST.
func answering(method string, status int, header ...string) interceptor {
	return func(w http.ResponseWriter, r *http.Request, message gjson.Result) bool {
		if message.Get("method").Str != method && (method != "*" || r.Method != http.MethodPost) {
			return false
		}
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		return true
	}
}

func redirecting(status int) interceptor {
	return func(w http.ResponseWriter, r *http.Request, _ gjson.Result) bool {
		if r.URL.Path != "/mcp" {
			return false
		}
		http.Redirect(w, r, fmt.Sprintf("http://%s/mcp/", r.Host), status)
		return true
	}
}

// pinning is a load balancer before many replicas: only the one that a cookie names knows a session.
func pinning(w http.ResponseWriter, r *http.Request, message gjson.Result) bool {
	cookie, err := r.Cookie("replica")
	if err != nil {
		cookie = &http.Cookie{Name: "replica", Value: rand.Text(), Path: "/"}
		http.SetCookie(w, cookie)
	}
	if message.Get("method").Str == "initialize" {
		w.Header().Set("Mcp-Session-Id", cookie.Value)
	} else if r.Header.Get("Mcp-Session-Id") != cookie.Value {
		http.Error(w, "no such session", http.StatusNotFound)
		return true
	}
	return false
}

// compressed encodes each response, whatever the request accepts.
func compressed(encoding string, compress func(io.Writer) io.WriteCloser) func(http.ResponseWriter, string) {
	return func(w http.ResponseWriter, response string) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Encoding", encoding)
		writer := compress(w)
		defer writer.Close()
		io.WriteString(writer, response)
	}
}
