package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestWhatPassesThrough(t *testing.T) {
	f := newFixture(t, modern, httpFile)
	f.on(mcp.MethodCallTool, func(h *hit) {
		h.result(`{"resultType":"complete","content":[{"type":"hologram"}],"n":12345678901234567890,"_meta":{"a":1,%q:{}}}`, mcp.MetaServerInfo)
	})
	var events []compose.Event
	reply := f.invoke("", func(r *compose.Request) {
		r.Args = []byte(`{"n":1.0}`)
		r.Params = []byte(`{"name":"outer_t","NAME":"hidden","Arguments":{},"requestState":"x","task":{},"new":1,` +
			`"_meta":{"b":2,"progressToken":"p","io.modelcontextprotocol/logLevel":"debug"}}`)
		r.Client = &client{terms: compose.Terms{Capabilities: []byte(`{"roots":{},"tasks":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`)}}
		r.TraceContext, r.Trace = http.Header{"Traceparent": {"00-1"}}, func(event compose.Event) { events = append(events, event) }
	})
	expect(t, "result", string(reply.Result.Members.JSON()), `{"content":[{"type":"hologram"}],"n":12345678901234567890,"_meta":{"a":1}}`)
	sent := f.got(mcp.MethodCallTool)[0]
	expect(t, "params", strings.ReplaceAll(string(sent.Params), mcp.MetaPrefix, ""), `{"name":"t","arguments":{"n":1.0},"new":1,"_meta":{"b":2,`+
		`"protocolVersion":"2026-07-28","clientInfo":{"name":"attache","version":"1"},"clientCapabilities":{"roots":{}}}}`)
	expect(t, "headers", sent.Header.Get("Mcp-Name")+" "+sent.Header.Get("Traceparent"), "t 00-1")
	if last := events[len(events)-1]; last.Kind != compose.EventRequest || last.Status != 200 {
		t.Errorf("events = %+v, want the request", events)
	}
}

func TestFailedCalls(t *testing.T) {
	const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{}}`
	endless := func(write func(*hit)) func(*hit) {
		return func(h *hit) {
			for h.Context().Err() == nil {
				write(h)
				time.Sleep(time.Millisecond)
			}
		}
	}
	for name, test := range map[string]struct {
		handle       func(*hit)
		told, logged string
	}{
		"down":       {func(h *hit) { http.Error(h.w, "no "+h.Header.Get("Authorization"), http.StatusBadGateway) }, "", "HTTP 502 no Bearer ${credentials}"},
		"reset":      {func(*hit) { panic(http.ErrAbortHandler) }, "", "EOF"},
		"slow":       {(*hit).hang, ": it did not answer within 1s", "1s"},
		"HTML":       {func(h *hit) { fmt.Fprint(h.w, "<html>") }, "", "not JSON-RPC"},
		"another id": {func(h *hit) { h.ID = []byte("0"); h.say("") }, "", "not a response to the request"},
		"too deep": {func(h *hit) {
			h.stream("")
			h.result(`{"a":%s%s}`, strings.Repeat("[", 500), strings.Repeat("]", 500))
			h.hang()
		}, "", "json_depth"},
		"a case variant":  {func(h *hit) { h.result(`{"content":[],"Content":[]}`) }, "", "must be spelled"},
		"no object":       {func(h *hit) { h.result(`[]`) }, "", "not an object"},
		"bad content":     {func(h *hit) { h.result(`{"content":"x"}`) }, "", "no valid content"},
		"an unknown type": {func(h *hit) { h.result(`{"resultType":"x"}`) }, "", "resultType"},
		"no question":     {func(h *hit) { h.result(`{"resultType":"input_required","inputRequests":{"a":{"method":"x"}}}`) }, "", "by the method"},
		"cut off":         {func(h *hit) { h.event(progress) }, "", "ended before the response"},
		"endless body":    {endless(func(h *hit) { fmt.Fprint(h.w, strings.Repeat(" ", 5000)) }), ": past the limit response (4KiB)", "response"},
		"endless event":   {endless(func(h *hit) { h.stream("data: 0123456789\n") }), ": past the limit response (4KiB)", "response"},
		"endless events":  {endless(func(h *hit) { h.event(progress) }), ": past the limit call_bytes (8KiB)", "call_bytes"},
		"endless nothing": {endless(func(h *hit) { h.stream(":\n") }), ": it did not answer within 1s", "1s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, legacy, httpFile+"  timeout: 1s\ncredentials: {headers: {authorization: Bearer hunter22}}\n"+
					"endpoint: {limits: {response: 4KiB, call_bytes: 8KiB}}")
				f.on(mcp.MethodCallTool, test.handle)
				reply := f.invoke("", nil)
				expect(t, "result", textOf(reply), unavailable+test.told+perhapsWritten)
				expect(t, "a timeout", reply.Outcome == compose.OutcomeTimeout, strings.Contains(test.told, "within"))
				expectIn(t, f.logged(), test.logged)
				expect(t, "times sent", len(f.got(mcp.MethodCallTool)), 1)
				time.Sleep(time.Second)
			})
		})
	}
}

func TestEndlessRoundsAreCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, modern, httpFile+"endpoint: {limits: {call_requests: 5}}")
		f.on(mcp.MethodCallTool, func(h *hit) { h.result(`{"resultType":"input_required","requestState":"again"}`) })
		expect(t, "result", f.call(""), unavailable+": past the limit call_requests (5)")
		expect(t, "state", rawjson.Text(f.got(mcp.MethodCallTool)[4].Params, "requestState"), "again")
	})
}

func TestCompletionWithoutTheCapabilityIsEmpty(t *testing.T) {
	f := newFixture(t, legacy, httpFile)
	f.on(mcp.MethodListPrompts, func(h *hit) { h.result(`{"prompts":[{"name":"t"}]}`) })
	reply := f.invoke("", func(r *compose.Request) { r.Op, r.Kind = compose.OpComplete, compose.Prompt })
	expect(t, "result", textOf(reply), `{"completion":{"values":[]}}`)
}

func TestAStreamIsResumedWithoutSendingTheCallAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, legacy, httpFile)
		f.on(mcp.MethodCallTool, func(h *hit) { h.stream("id: e1\nretry: 10\ndata:\n\n") })
		f.on(http.MethodGet, func(h *hit) {
			if h.Header.Get("Last-Event-Id") != "e1" {
				h.w.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			h.ID = f.got(mcp.MethodCallTool)[0].ID
			h.stream("")
			h.say("resumed")
			h.hang()
		})
		expect(t, "result", f.call(""), "resumed")

		f.on(http.MethodGet, status(404))
		expect(t, "result", f.call(""), unavailable+perhapsWritten)
		expect(t, "times sent", len(f.got(mcp.MethodCallTool)), 2)
	})
}

func TestTasks(t *testing.T) {
	for want, states := range map[string][]string{
		"done":    {"", `"status":"working"`, `"status":"completed","result":{"content":[{"type":"text","text":"done"}]}`},
		"7 broke": {`"status":"failed","error":{"code":7,"message":"broke"}`},
		"the upstream cancelled its task: context canceled": {`"status":"cancelled"`},
		unavailable + perhapsWritten:                        {`"status":"confused"`},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, modern, httpFile)
			f.on(mcp.MethodCallTool, func(h *hit) { h.result(`{"resultType":"task","taskId":"k","status":"working"}`) })
			f.on(mcp.MethodGetTask, func(h *hit) {
				if state := states[len(f.got(mcp.MethodGetTask))-1]; state != "" {
					h.result(`{"taskId":"k",%s}`, state)
				} else {
					h.w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			expect(t, "result", textOf(f.callAs("", &client{terms: compose.Terms{Tasks: true}})), want)
			synctest.Wait()
			expect(t, "cancelled", len(f.got(mcp.MethodCancelTask)) == 1, want == unavailable+perhapsWritten)
		})
	}
}

func TestALegacyToolThatRunsOnlyAsATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, legacy, httpFile)
		f.on(mcp.MethodListTools, func(h *hit) {
			h.result(`{"tools":[{"name":"t","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}]}`)
		})
		f.on(mcp.MethodCallTool, func(h *hit) { h.result(`{"task":{"taskId":"k","status":"working"}}`) })
		f.on("tasks/result", func(h *hit) { time.Sleep(2 * time.Minute); h.say("done " + rawjson.Text(h.Params, "taskId")) })
		expect(t, "result", f.call(""), "done k")
		expect(t, "task", string(rawjson.Get(f.got(mcp.MethodCallTool)[0].Params, "task")), "{}")
	})
}

func TestProgressOnlyRisesFromRoundToRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := newFixture(t, modern, httpFile), &client{terms: compose.Terms{Progress: true}}
		f.on(mcp.MethodCallTool, func(h *hit) {
			round := len(f.got(mcp.MethodCallTool))
			for progress := range 1 + round {
				h.event(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`, h.ID, progress))
			}
			h.result(`{"resultType":%q,"requestState":"s"}`, []string{"input_required", "complete"}[round-1])
		})
		f.callAs("", c)
		expect(t, "progress", fmt.Sprint(c.heard), `[{"progress":0} {"progress":1} {"progress":2}]`)
	})
}

func TestAToolIsListedAgainWhenItsHeadersAreRefused(t *testing.T) {
	f := newFixture(t, modern, httpFile)
	f.list("", compose.Tool)
	f.on(mcp.MethodListTools, func(h *hit) {
		h.result(`{"tools":[{"name":"t","inputSchema":{"type":"object","properties":{"a":{"type":"string","x-mcp-header":"A"}}}}]}`)
	})
	f.on(mcp.MethodCallTool, func(h *hit) {
		if h.Header.Get("Mcp-Param-A") != "" {
			h.say("ok")
			return
		}
		h.w.WriteHeader(http.StatusBadRequest)
		h.reply("error", `{"code":-32020,"message":"no header"}`)
	})
	for _, want := range []string{"-32020 no header", "ok"} {
		expect(t, "result", textOf(f.invoke("", func(r *compose.Request) { r.Args = []byte(`{"a":"b"}`) })), want)
	}
}

func TestAHandshakeAndACallWithoutASessionAreResumed(t *testing.T) {
	for _, session := range []string{"", "s"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, legacy, httpFile)
			for _, method := range []string{mcp.MethodInitialize, mcp.MethodCallTool} {
				f.on(method, func(h *hit) {
					h.w.Header().Set("Mcp-Session-Id", session)
					h.stream(fmt.Sprintf("id: %s\nretry: 10\ndata:\n\n", h.ID))
				})
			}
			f.on(http.MethodGet, func(h *hit) {
				h.ID = []byte(h.Header.Get("Last-Event-Id"))
				if len(h.ID) == 0 || h.session() != session {
					h.w.WriteHeader(http.StatusMethodNotAllowed)
					return
				}
				h.stream("")
				h.result(`{"protocolVersion":%q,"capabilities":{"tools":{}},"content":[{"type":"text","text":"resumed"}]}`, legacy)
			})
			expect(t, "result", f.call(""), "resumed")
		})
	}
}
