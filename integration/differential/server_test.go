package differential

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
)

// awkward is a 2025-06-18 server with one tool. Each field that is set makes it depart from the usual.
type awkward struct {
	name      string
	transport string // http by default
	// want and fails are the row's. The default for want is the tool's usual text.
	want  string
	fails bool

	// revision, capabilities and tool are the server's protocolVersion, its capabilities and its tool's name.
	revision, capabilities, tool string
	// list replaces the result of tools/list, and has %s where the usual definition goes.
	list string
	// definition replaces the tool's members after its name and description.
	definition string
	// result replaces the result of tools/call.
	result string

	// intercept sees each HTTP request first, and reports whether it has answered.
	intercept func(w http.ResponseWriter, r *http.Request, message gjson.Result) bool
	// write sends a response over Streamable HTTP.
	write func(w http.ResponseWriter, response string)
	// frame is the format of a response on stdio or on an HTTP+SSE stream.
	frame string
	// endpoint is the format of an HTTP+SSE server's URL for messages, given its own URL and the session.
	endpoint string
}

const (
	usualText   = "fired"
	usualSchema = `"inputSchema":{"type":"object"}`
)

// respond returns the response to a message, or nothing if it is not a request.
func (a awkward) respond(message gjson.Result) string {
	id, name := message.Get("id"), cmp.Or(a.tool, "fire")
	if !id.Exists() || !message.Get("method").Exists() {
		return ""
	}
	answer := `"error":{"code":-32601,"message":"Method not found"}`
	switch message.Get("method").Str {
	case "initialize":
		answer = fmt.Sprintf(`"result":{"protocolVersion":%q,"capabilities":%s,"serverInfo":{"name":"kiln","version":"1"}}`,
			cmp.Or(a.revision, "2025-06-18"), cmp.Or(a.capabilities, `{"tools":{}}`))
	case "tools/list":
		definition := fmt.Sprintf(`{"name":%q,"description":%q,%s}`, name, a.name, cmp.Or(a.definition, usualSchema))
		answer = `"result":` + fmt.Sprintf(cmp.Or(a.list, `{"tools":[%s]}`), definition)
	case "tools/call":
		if message.Get("params.name").Str == name {
			answer = `"result":` + cmp.Or(a.result, textResult(usualText, ""))
		}
	}
	return `{"jsonrpc":"2.0","id":` + id.Raw + `,` + answer + `}`
}

// textResult has text as it stands in JSON, and more members, each after a comma.
func textResult(text, more string) string {
	return `{"content":[{"type":"text","text":"` + text + `"}]` + more + `}`
}

// start serves the server until the test ends.
func (a awkward) start(t *testing.T) row {
	r := row{name: a.name, want: cmp.Or(a.want, usualText), fails: a.fails, server: session{Transport: cmp.Or(a.transport, "http")}}
	switch a.transport {
	case "stdio":
		self, err := os.Executable()
		if err != nil {
			t.Fatal(err)
		}
		r.server.Command = []string{self, stdioArgument, a.name}
	case "sse":
		r.server.URL = harness.NewBackend(t, a.httpSSE()).URL + "/sse"
	default:
		r.server.URL = harness.NewBackend(t, a.streamableHTTP).URL + "/mcp"
	}
	return r
}

func readMessage(r *http.Request) gjson.Result {
	body, _ := io.ReadAll(r.Body)
	return gjson.ParseBytes(body)
}

func (a awkward) streamableHTTP(w http.ResponseWriter, r *http.Request) {
	message := readMessage(r)
	if a.intercept != nil && a.intercept(w, r, message) {
		return
	}
	switch response := a.respond(message); {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case response == "":
		w.WriteHeader(http.StatusAccepted)
	case a.write != nil:
		a.write(w, response)
	default:
		framed("application/json", "%s")(w, response)
	}
}

func framed(contentType, format string) func(http.ResponseWriter, string) {
	return func(w http.ResponseWriter, response string) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprintf(w, format, response)
	}
}

// httpSSE is the transport of 2024-11-05: responses come on the stream that a GET opens.
func (a awkward) httpSSE() http.HandlerFunc {
	var streams sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		if stream, ok := streams.Load(r.URL.Query().Get("session")); ok {
			if response := a.respond(readMessage(r)); response != "" {
				stream.(chan string) <- response //nolint:forcetypeassert // stored below
			}
			w.WriteHeader(http.StatusAccepted)
			return
		}
		if a.intercept != nil && a.intercept(w, r, readMessage(r)) {
			return
		}
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		id, responses := rand.Text(), make(chan string, 16)
		streams.Store(id, responses)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: "+cmp.Or(a.endpoint, "/messages?session=%[2]s")+"\n\n", "http://"+r.Host, id)
		for http.NewResponseController(w).Flush() == nil {
			select {
			case response := <-responses:
				fmt.Fprintf(w, cmp.Or(a.frame, "event: message\ndata: %s\n\n"), response)
			case <-r.Context().Done():
				return
			}
		}
	}
}

// stdioArgument makes the test binary the stdio server that the next argument names.
const stdioArgument = "serve-stdio"

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != stdioArgument {
		os.Exit(m.Run())
	}
	for _, server := range awkwardServers() {
		if server.name == os.Args[2] {
			server.stdio()
		}
	}
}

func (a awkward) stdio() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if response := a.respond(gjson.Parse(lines.Text())); response != "" {
			fmt.Printf(cmp.Or(a.frame, "%s\n"), response)
		}
	}
}
