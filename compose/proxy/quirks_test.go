package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestAwkwardAnswers(t *testing.T) {
	const ok = `{"content":[{"type":"text","text":"ok"}]}`
	result := func(text string) func(*hit) { return func(h *hit) { h.reply("result", text) } }
	for name, test := range map[string]struct {
		answer func(*hit)
		want   string
	}{
		"half an emoji":    {result(`{"content":[],"a":"x\ud83d"}`), "{\"content\":[],\"a\":\"x\ufffd\"}"},
		"a repeated key":   {result(`{"content":7,"content":[]}`), `{"content":[]}`},
		"null members":     {result(`{"content":[{"type":"text","text":"ok","annotations":null}],"structuredContent":null,"isError":null}`), ok},
		"null as data":     {result(`{"content":[],"structuredContent":{"content":null}}`), `{"content":[],"structuredContent":{"content":null}}`},
		"a quoted id":      {func(h *hit) { h.ID = rawjson.String(string(h.ID)); h.say("ok") }, ok},
		"a batch of one":   {func(h *hit) { fmt.Fprint(h.w, "["); h.say("ok"); fmt.Fprint(h.w, "]") }, ok},
		"keepalive events": {func(h *hit) { h.event("ping"); h.say("ok") }, ok},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, legacy, httpFile)
			f.on(mcp.MethodCallTool, test.answer)
			expect(t, "result", string(f.invoke("", nil).Result.Members.JSON()), test.want)
		})
	}
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	retryAfter := func(value string, then func(*hit)) func(*hit) {
		return func(h *hit) { h.w.Header().Set("Retry-After", value); then(h) }
	}
	for want, answer := range map[string]func(*hit){
		refusedWith + "429 Too Many Requests; try again in 17 seconds":                                                              retryAfter("17", status(429)),
		refusedWith + "429 Too Many Requests (slow down); wait, and try again":                                                      httpError(429, "slow down"),
		refusedWith + "400 Bad Request (the training session is full)":                                                              httpError(400, "the training session is full"),
		refusedWith + "403 Forbidden: the credentials that attache has for it do not allow this (Bearer ${credentials})":            httpError(403, "Bearer hunter22"),
		refusedWith + "401 Unauthorized: it does not accept the credentials that attache has for it, which the operator must check": status(401),
		unavailable + "; try again in 90 seconds":                                                                                   retryAfter("Sat, 01 Jan 2000 00:01:30 GMT", status(503)),
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, modern, httpFile+"credentials: {headers: {authorization: Bearer hunter22}}")
			f.on(mcp.MethodCallTool, answer)
			expect(t, "result", f.call(""), want)
		})
	}
}

func TestOneCallsArgumentsDoNotMakeTheUpstreamFail(t *testing.T) {
	for code, want := range map[int]health.State{400: health.OK, 413: health.OK, 429: health.Failing, 502: health.Failing} {
		f := newFixture(t, modern, httpFile)
		f.on(mcp.MethodCallTool, status(code))
		f.call("")
		expect(t, fmt.Sprint("the state after ", code), f.env.Health.Status(health.Upstream, f.env.Name()).State, want)
	}
}

func TestAToolThatOnlyReadsIsNotPerhapsWritten(t *testing.T) {
	f := newFixture(t, modern, httpFile)
	f.on(mcp.MethodListTools, func(h *hit) {
		h.result(`{"tools":[{"name":"t","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}`)
	})
	f.on(mcp.MethodCallTool, status(http.StatusGatewayTimeout))
	expect(t, "result", f.call(""), unavailable)
}

func TestAFailureHasACause(t *testing.T) {
	for want, answer := range map[string]func(*hit){
		"out of clay":      func(h *hit) { h.result(`{"isError":true,"content":[{"type":"text","text":"out of clay"}]}`) },
		"HTTP 502 no pods": httpError(502, "no pods"),
	} {
		f := newFixture(t, modern, httpFile)
		f.on(mcp.MethodCallTool, answer)
		expectIn(t, fmt.Sprint(f.invoke("", nil).Result.Cause), want)
	}
}

func TestNamesThatClientsRefuse(t *testing.T) {
	long := strings.Repeat("x", 128)
	f := newFixture(t, modern, httpFile+`  tools: {only: ["kiln/fire", "kiln_*", "x*", "窯"], except: ["kiln/drop"]}`)
	f.on(mcp.MethodListTools, func(h *hit) {
		var tools []string
		for _, name := range []string{"kiln/fire", "kiln:fire", "kiln_fire", "kiln/drop", "窯", long, long + "x"} {
			tools = append(tools, tool(name))
		}
		h.result(`{"tools":[%s]}`, strings.Join(tools, ","))
	})
	f.on(mcp.MethodCallTool, func(h *hit) { h.say(rawjson.Text(h.Params, "name")) })
	// Users' filters and lockfiles hold these names, so they must never change.
	served := map[string]string{
		"kiln_fire_a1c1bb21": "kiln/fire", "kiln_fire_8078fd72": "kiln:fire", "kiln_fire": "kiln_fire", "372a91b7": "窯",
		long: long, long[:55] + "_0ec9eb33": long + "x",
	}
	expect(t, "tools", len(f.list("", compose.Tool).Components), len(served))
	for name, want := range served {
		expect(t, name, textOf(f.invoke("", func(r *compose.Request) { r.Key = name })), want)
	}
}

func TestRedirects(t *testing.T) {
	for _, test := range []struct {
		status         int
		location, want string
	}{
		{307, "/mcp/", "ok"}, {308, "http://UP.test:80/mcp/", "ok"},
		{302, "/mcp/", unavailable}, {307, "http://other.test/mcp/", unavailable}, {307, "http://up.test:81/mcp/", unavailable}, {307, "/mcp", unavailable},
	} {
		f := newFixture(t, modern, httpFile)
		f.on(mcp.MethodCallTool, func(h *hit) {
			if h.URL.Path == "/mcp/" {
				h.say("ok")
			} else {
				http.Redirect(h.w, h.Request, test.location, test.status)
			}
		})
		expect(t, fmt.Sprint(test.status, " to ", test.location), f.call(""), test.want)
	}
}

func TestWhatIsNotDeclaredIsAskedFor(t *testing.T) {
	for capabilities, want := range map[string]string{`{}`: "t p", `{"resources":{}}`: "t ", `{"tools":{}}`: "t "} {
		f := newFixture(t, legacy, httpFile)
		f.on(mcp.MethodInitialize, func(h *hit) { h.result(`{"protocolVersion":%q,"capabilities":%s}`, legacy, capabilities) })
		f.on(mcp.NotifyInitialized, status(http.StatusBadRequest))
		f.on(mcp.MethodListPrompts, func(h *hit) { h.result(`{"prompts":[{"name":"p"}]}`) })
		f.on(mcp.MethodListTemplates, status(http.StatusBadRequest))
		expect(t, capabilities, f.keys("", compose.Tool)+" "+f.keys("", compose.Prompt), want)
		expect(t, "templates are missed", f.list("", compose.Template).Partial, strings.Contains(capabilities, "resources"))
	}
}

func TestASilentProbeAndAnEmptyCursor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, legacy, httpFile)
		f.on(mcp.MethodDiscover, (*hit).hang)
		f.on(mcp.MethodListTools, func(h *hit) {
			if rawjson.Get(h.Params, "cursor") != nil {
				h.reply("error", `{"code":-32602,"message":"bad cursor"}`)
			} else {
				h.result(`{"tools":[%s],"nextCursor":""}`, tool("t"))
			}
		})
		expect(t, "result", f.call(""), "ok")
	})
}

func TestCookiesStayWithTheirSession(t *testing.T) {
	for revision, want := range map[mcp.Revision]string{legacy: "pin=s2|pin=s3|pin=s2; user=1", modern: "pin=m|pin=m|pin=m"} {
		f := newFixture(t, revision, httpFile)
		f.on(mcp.MethodInitialize, func(h *hit) {
			h.w.Header().Set("Set-Cookie", "pin="+h.w.Header().Get("Mcp-Session-Id"))
			h.result(`{"protocolVersion":%q}`, legacy)
		})
		f.on(mcp.MethodDiscover, func(h *hit) {
			h.w.Header().Set("Set-Cookie", "pin=m")
			h.result(`{"supportedVersions":[%q]}`, revision)
		})
		f.on(mcp.MethodCallTool, func(h *hit) { h.w.Header().Set("Set-Cookie", "user=1"); h.say(h.Header.Get("Cookie")) })
		expect(t, "cookies", f.call("alice")+"|"+f.call("bob")+"|"+f.call("alice"), want)
	}
}

// serveSSE makes the fake an HTTP+SSE server whose streams name an endpoint, and end after a minute.
func (f *fixture) serveSSE(endpoint string, onPost func(*hit)) {
	var streams sync.Map
	f.on(http.MethodGet, func(h *hit) {
		id := fmt.Sprint(len(f.got(http.MethodGet)))
		events := make(chan string, 10)
		streams.Store("id="+id, events)
		h.stream("event: endpoint\ndata: " + endpoint + "?id=" + id + "\n\n")
		for end := time.After(time.Minute); ; {
			select {
			case event := <-events:
				h.event(event)
			case <-end:
				return
			case <-h.Context().Done():
				return
			}
		}
	})
	for _, method := range []string{mcp.MethodDiscover, mcp.MethodInitialize, mcp.MethodListTools, mcp.MethodCallTool} {
		f.on(method, func(h *hit) {
			stream, _ := streams.Load(h.URL.RawQuery)
			events, open := stream.(chan string)
			if !open {
				onPost(h)
				return
			}
			h.w.WriteHeader(http.StatusAccepted)
			text := h.URL.RawQuery
			if rawjson.Get(h.Params, "arguments", "ask") != nil {
				events <- question(mcp.MethodElicit, "?")
				text = string((<-f.answers).Result)
			}
			events <- fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2024-11-05","tools":[%s],"content":%s}}`, h.ID, tool("t"), compose.TextContent(text))
		})
	}
}

func TestHTTPWithSSE(t *testing.T) {
	for name, test := range map[string]struct {
		onPost func(*hit)
		more   string
	}{
		"405": {status(405), ""}, "404": {status(404), ""}, "pinned": {status(405), "  protocol: 2024-11-05"},
		"a stream whatever the method": {func(h *hit) { h.stream("event: endpoint\ndata: /x\n\n"); h.hang() }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, legacy, httpFile+test.more)
				f.serveSSE("/messages", test.onPost)
				expect(t, "a stream for each caller", f.call("alice")+f.call("bob")+f.call("alice"), "id=2id=3id=2")
				asked := modernClient(accept)
				asked.terms.Capabilities = attentive.Capabilities
				reply := f.invoke("bob", func(r *compose.Request) { r.Client, r.Args = asked, []byte(`{"ask":true}`) })
				expect(t, "asked", reply.Input != nil, true)
				time.Sleep(90 * time.Second)
				expectIn(t, f.call("alice"), "id=")
			})
		})
	}
}

func TestAnEndpointOnAnotherOriginIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, legacy, httpFile)
		f.serveSSE("http://other.test/messages", status(405))
		expect(t, "result", f.call(""), unavailable)
		expectIn(t, f.logged(), "not on the origin")
	})
}

func TestARepairedToolKeepsTheFormThatLockfilesHold(t *testing.T) {
	const listed = `{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"$ref":"#/gone"},"annotations":{"title":null}}`
	f := newFixture(t, legacy, httpFile)
	f.on(mcp.MethodListTools, func(h *hit) { h.result(`{"tools":[%s]}`, listed) })
	repaired := f.list("", compose.Tool).Components[0]
	expect(t, "definition", string(repaired.Def), `{"name":"t","inputSchema":{"type":"object"},"outputSchema":{},"annotations":{}}`)
	expect(t, "former", string(repaired.Former()), listed)
}
