package proxy_test

import (
	"context"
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

func TestNothingIsSentUntilFirstUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, modern, httpFile)
		time.Sleep(time.Hour)
		expect(t, "requests", len(f.got(mcp.MethodDiscover)), 0)
	})
}

func TestLegacyIsDetectedHoweverTheProbeIsRejected(t *testing.T) {
	for name, reject := range map[string]func(*hit){
		"400": status(400), "404": status(404), "500": status(500), "202": status(202), "401": status(401),
		"a dropped connection": func(*hit) { panic(http.ErrAbortHandler) },
		"an error":             func(h *hit) { h.reply("error", `{"code":-32601,"message":"?"}`) },
		"an error, no id":      func(h *hit) { h.ID = []byte("null"); h.reply("error", `{"code":-32600,"message":"?"}`) },
		"older versions":       func(h *hit) { h.result(`{"supportedVersions":["2025-11-25"]}`) },
	} {
		f := newFixture(t, "2024-11-05", httpFile)
		f.on(mcp.MethodDiscover, reject)
		expect(t, name, f.call("alice")+f.call("bob"), "okok")
		expect(t, "probes", len(f.got(mcp.MethodDiscover)), 1)
		expect(t, "version", f.got(mcp.MethodCallTool)[0].Header.Get(mcp.HeaderVersion), "2024-11-05")
	}
}

func TestAPinnedRevision(t *testing.T) {
	f := newFixture(t, mcp.Revision20250618, httpFile+"  protocol: 2025-06-18")
	expect(t, "result", f.call(""), "ok")
	expect(t, "probes", len(f.got(mcp.MethodDiscover)), 0)
	expect(t, "offer", rawjson.Text(f.got(mcp.MethodInitialize)[0].Params, "protocolVersion"), "2025-06-18")

	f = newFixture(t, legacy, httpFile+"  protocol: 2026-07-28")
	expect(t, "result", f.call(""), unavailable)
	expect(t, "handshakes", len(f.got(mcp.MethodInitialize)), 0)
}

func TestAnUpstreamThatChangesEra(t *testing.T) {
	for _, code := range []int{mcp.CodeUnsupportedVersion, mcp.CodeInvalidParams} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, legacy, httpFile)
			f.call("alice")
			f.mu.Lock()
			f.revision = modern
			f.mu.Unlock()
			onlyModern := func(h *hit) {
				if h.session() != "" {
					h.w.WriteHeader(http.StatusBadRequest)
					h.reply("error", fmt.Sprintf(`{"code":%d,"message":"no"}`, code))
				} else {
					h.result(`{"tools":[%s],"content":[{"text":"modern"}]}`, tool("t"))
				}
			}
			f.on(mcp.MethodListTools, onlyModern)
			f.on(mcp.MethodCallTool, onlyModern)
			time.Sleep(time.Minute)
			expect(t, "result", f.call("alice"), "modern")
		})
	}
}

func TestSessionsArePerCallerAndCloseWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, legacy, httpFile+"  idle_timeout: 1m")
		f.on(mcp.MethodCallTool, func(h *hit) { h.say(h.session()) })
		expect(t, "sessions", f.call("alice")+f.call("bob")+f.call("alice")+f.call(""), "s2s3s2s1")
		time.Sleep(59 * time.Second)
		f.call("bob")
		time.Sleep(2 * time.Second)
		if closed := f.got(http.MethodDelete); len(closed) != 1 || closed[0].session() != "s2" {
			t.Errorf("%d sessions are closed, want only the one that went unused", len(closed))
		}
		time.Sleep(time.Minute)
		expect(t, "closed", len(f.got(http.MethodDelete)), 3)
	})
}

// rpcError answers with an HTTP status and a JSON-RPC error that is addressed to the request.
func rpcError(status, code int, message string) func(*hit) {
	return func(h *hit) {
		h.w.WriteHeader(status)
		h.reply("error", fmt.Sprintf(`{"code":%d,"message":%q}`, code, message))
	}
}

func httpError(status int, body string) func(*hit) {
	return func(h *hit) { http.Error(h.w, body, status) }
}

func TestACallIsSentAgainOnlyOnProofThatItDidNotRun(t *testing.T) {
	for name, test := range map[string]struct {
		revision mcp.Revision
		answer   func(*hit)
		// toAll is whether the session gives that answer to every request, and not just to calls.
		toAll bool
		sent  int
	}{
		"a forgotten session":        {legacy, status(404), true, 2},
		"the same as a 400":          {legacy, httpError(400, "No valid session ID"), true, 2},
		"the same in JSON-RPC":       {legacy, rpcError(400, -32000, "Server not initialized"), true, 2},
		"the same with any code":     {legacy, rpcError(404, -32603, "gone"), true, 2},
		"a token that has expired":   {legacy, status(401), false, 2},
		"another revision":           {modern, rpcError(400, mcp.CodeUnsupportedVersion, "no"), false, 2},
		"a tool's 400":               {legacy, httpError(400, "the training session is full"), false, 1},
		"a tool's 404":               {legacy, httpError(404, "session not found"), false, 1},
		"a tool's error":             {legacy, rpcError(400, -32000, "could not initialize the kiln"), false, 1},
		"a modern tool's 400":        {modern, httpError(400, "bad protocol version of the firmware"), false, 1},
		"bad params":                 {legacy, rpcError(400, -32602, "no session"), true, 1},
		"a missing method":           {legacy, rpcError(404, -32601, "no session"), true, 1},
		"a relayed version error":    {legacy, rpcError(200, mcp.CodeUnsupportedVersion, "no"), true, 1},
		"a failure of every request": {legacy, rpcError(500, -32000, "no session"), true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, test.revision, httpFile)
			f.call("alice")
			f.on(mcp.MethodCallTool, test.answer)
			if test.toAll {
				f.on(mcp.MethodListTools, test.answer)
			}
			f.call("alice")
			calls := f.got(mcp.MethodCallTool)
			expect(t, "times sent", len(calls)-1, test.sent)
			f.on(mcp.MethodCallTool, func(h *hit) { h.say(h.session()) })
			expect(t, "the session is kept", f.call("alice") == calls[0].session(), test.sent == 1 || test.revision == modern)
		})
	}
}

func TestCallersWithTheirOwnCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, legacy, httpFile+`credentials:
  headers: {authorization: "Bearer ${result.token}", x-call: "${call.id}"}
  lookup: {http: {url: "http://up.test/users/${principal.sub}", method: PUT}, missing: Connect your account.}
endpoint: {auth: {tokens: [{token: some-token, sub: s}]}}`)
		f.on(http.MethodPut, func(h *hit) {
			if user := strings.TrimPrefix(h.URL.Path, "/users/"); user != "carol" {
				fmt.Fprintf(h.w, `{"token":"%s-%d"}`, user, len(f.got(http.MethodPut)))
			} else {
				h.w.WriteHeader(http.StatusNotFound)
			}
		})
		token := func(h *hit) string { return strings.TrimPrefix(h.Header.Get("Authorization"), "Bearer ") }
		f.on(mcp.MethodListTools, func(h *hit) { h.result(`{"tools":[%s,%s]}`, tool("t"), tool(token(h))) })
		f.on(mcp.MethodCallTool, func(h *hit) {
			if token(h) == "bob-2" {
				h.w.WriteHeader(http.StatusUnauthorized)
			} else {
				h.say(token(h) + " " + h.session())
			}
		})
		expect(t, "alice's", f.keys("alice", compose.Tool), "t alice-1")
		expect(t, "bob's", f.keys("bob", compose.Tool), "t bob-2")
		expect(t, "alice", f.call("alice")+f.call("alice"), "alice-1 s1alice-1 s1")
		expect(t, "bob, refused once", f.call("bob"), "bob-3 s3")
		f.on(mcp.MethodListResources, func(h *hit) { h.result(`{"resources":[{"name":"a","uri":"x://a"}]}`) })
		for _, uri := range []string{"x://a", "x://unlisted"} {
			_, err := (&compose.Snapshot{Server: f.server}).Find(t.Context(), &compose.Call{Caller: &compose.Caller{Subject: "alice"}}, compose.Resource, uri)
			expectIn(t, fmt.Sprint(err), "takes no subscriptions")
		}
		expect(t, "carol's", f.keys("carol", compose.Tool), "")
		expect(t, "carol", f.call("carol"), "Connect your account.")
	})
}

func TestARejectedSubscriptionSilencesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, streams := newFixture(t, modern, httpFile), make(chan *hit, 10)
		f.on(mcp.MethodListen, func(h *hit) {
			if strings.Contains(string(h.Params), "x://bad") {
				h.reply("error", `{"code":-32602,"message":"no"}`)
				return
			}
			h.event(`{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged"}`)
			streams <- h
			h.hang()
		})
		ctx, stop := context.WithCancel(t.Context())
		good, other := make(chan compose.Change, 10), make(chan compose.Change, 10)
		f.server.Watch(ctx, []string{"x://bad"}, func(change compose.Change) { other <- change })
		f.server.Watch(ctx, []string{"x://good"}, func(change compose.Change) { good <- change })
		synctest.Wait()
		stream := <-streams
		stream.event(`{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"x://good"}}`)
		expect(t, "change", <-good, compose.Change{Kind: compose.Resource, URI: "x://good"})
		expect(t, "the other watcher's changes", len(other), 0)
		stop()
		stream.hang()
	})
}

func TestSubscriptionsOutliveAForgottenSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, restart := newFixture(t, legacy, httpFile), make(chan struct{})
		f.on(mcp.MethodSubscribe, func(h *hit) { h.result(`{}`) })
		f.on(http.MethodGet, func(h *hit) {
			switch {
			case h.session() != "s1":
				h.stream("")
				h.hang()
			case len(f.got(http.MethodGet)) == 1:
				h.stream("")
				<-restart
			default:
				h.w.WriteHeader(http.StatusNotFound)
			}
		})
		ctx, stop := context.WithCancel(t.Context())
		changes := make(chan compose.Change, 10)
		f.server.Watch(t.Context(), nil, func(compose.Change) {})
		f.server.Watch(ctx, []string{"x://a"}, func(change compose.Change) { changes <- change })
		synctest.Wait()
		close(restart)
		time.Sleep(time.Second)
		expect(t, "session", f.got(mcp.MethodSubscribe)[1].session(), "s2")
		expect(t, "changes that may have been missed", len(changes), 4)
		stop()
		synctest.Wait()
		expect(t, "unsubscriptions", len(f.got(mcp.MethodUnsubscribe)), 1)
	})
}

func TestTheStandaloneStreamIsResumedWhenItAsksToBe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFixture(t, legacy, httpFile), time.Now()
		opened := make(chan string, 10)
		f.on(http.MethodGet, func(h *hit) {
			from := h.Header.Get("Last-Event-Id")
			opened <- fmt.Sprint(time.Since(began), " ", from)
			switch len(f.got(http.MethodGet)) {
			case 1:
				h.stream("id: e1\nretry: 3000\ndata:\n\n")
			case 2:
				h.w.WriteHeader(http.StatusBadRequest)
			default:
				h.stream("")
				h.hang()
			}
		})
		f.server.Watch(t.Context(), nil, func(compose.Change) {})
		for _, want := range []string{"0s ", "3s e1", "3s "} {
			expect(t, "opened", <-opened, want)
		}
		synctest.Wait()
		expect(t, "sessions", len(f.got(mcp.MethodInitialize)), 1)
	})
}

func TestAnUpdateToAPartIsAnUpdateToTheWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, streams, changes := newFixture(t, legacy, httpFile), make(chan *hit, 1), make(chan compose.Change, 10)
		f.on(http.MethodGet, func(h *hit) { h.stream(""); streams <- h; h.hang() })
		f.server.Watch(t.Context(), []string{"x://a"}, func(change compose.Change) { changes <- change })
		stream := <-streams
		for uri, want := range map[string]int{"x://a": 1, "x://a/b": 1, "x://a#b": 1, "x://ab": 0, "x://": 0} {
			stream.event(`{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"` + uri + `"}}`)
			synctest.Wait()
			expect(t, "changes after "+uri, len(changes), want)
			for range len(changes) {
				expect(t, "updated", (<-changes).URI, "x://a")
			}
		}
	})
}
