package endpoint_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint"
)

const (
	busy       = http.StatusServiceUnavailable
	waiting    = 0
	slow       = `{"sleep":"5s"}`
	askRoots   = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"do","arguments":{"ask":{"a":{"method":"roots/list"}}}}}`
	takesTasks = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
)

// alone runs a test against one replica, on a fake clock.
func alone(t *testing.T, settings string, test func(*testing.T, *cluster)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newCluster(t, 1, settings, doTool)) })
}

func padded(body string, size int) string { return body + strings.Repeat(" ", size-len(body)) }

func ping(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"ping","params":` + params + `}`
}

func (c *cluster) listen(notifications string) *fakeWire {
	return c.start(modernRequest(mcp.MethodListen, `{"notifications":`+notifications+`}`, `{}`, 1))
}

func lastEvent(w *fakeWire) []byte {
	return []byte(w.sofar().body[strings.LastIndex(w.sofar().body, "data: ")+len("data: "):])
}

func TestRequestLimit(t *testing.T) {
	alone(t, "limits: {request: 1KiB}", func(t *testing.T, c *cluster) {
		body := padded(ping("{}"), 1024)
		c.start(post(), body[:10], body[10:]).expect(t, 200, `"result"`)
		c.start(post(), body, " ").expect(t, 413, "limit request (1KiB)")
		c.open(post("content-length", "1025")).expect(t, 413)
	})
}

func TestDepthLimit(t *testing.T) {
	alone(t, "limits: {json_depth: 5}", func(t *testing.T, c *cluster) {
		c.start(post(), ping(`{"a":[[[]]],"b":[[["[[\"[["]]]}`)).expect(t, 200, `"result"`)
		c.start(post(), ping(`{"a":[[[[]]]]}`)).expect(t, 400, "json_depth (5)")
		c.start(post(), strings.Repeat("[", 1<<20)).expect(t, 400, "json_depth (5)")
	})
}

func TestReadTimeLimit(t *testing.T) {
	alone(t, "limits: {read_time: 2s}", func(t *testing.T, c *cluster) {
		early, late := c.open(post()), c.open(post())
		time.Sleep(2*time.Second - time.Millisecond)
		late.chunks <- chunk{data: "{"}
		early.feed(strings.Replace(askRoots, `{"ask":{"a":{"method":"roots/list"}}}`, slow, 1))
		time.Sleep(time.Millisecond)
		late.expect(t, 408, "read_time (2s)")
		time.Sleep(5 * time.Second)
		early.expect(t, 200, `"result"`)
	})
}

func TestCallLimits(t *testing.T) {
	const auth = "\nauth: {tokens: [{token: ada-token-0123456789abcdef, sub: ada}, {token: eve-token-0123456789abcdef, sub: eve}]}"
	ada := []string{"authorization", "Bearer ada-token-0123456789abcdef"}
	eve := []string{"authorization", "Bearer eve-token-0123456789abcdef"}
	alone(t, "limits: {calls: 3, calls_per_caller: 2}"+auth, func(t *testing.T, c *cluster) {
		c.call(slow, ada...).expect(t, waiting)
		c.call(slow, ada...).expect(t, waiting)
		c.call(slow, ada...).expect(t, busy, "calls_per_caller (2)")
		c.call(slow, eve...).expect(t, waiting)
		c.call(slow, eve...).expect(t, busy, "calls (3)")
		time.Sleep(5 * time.Second)
		synctest.Wait()
		c.call("{}", ada...).expect(t, 200)
	})
}

func TestAnonymousCallersHaveNoLimitOfTheirOwn(t *testing.T) {
	alone(t, "limits: {calls: 2, calls_per_caller: 1}", func(t *testing.T, c *cluster) {
		c.call(slow).expect(t, waiting)
		c.call(slow).expect(t, waiting)
	})
}

func TestBuffersLimit(t *testing.T) {
	alone(t, "limits: {request: 2KiB, buffers: 4KiB}", func(t *testing.T, c *cluster) {
		call := func(args string, size int) *fakeWire {
			head, body := modernRequest(mcp.MethodCallTool, `{"name":"do","arguments":`+args+`}`, "{}", 1)
			return c.start(head, padded(body, size))
		}
		call(`{"hold":1024,"sleep":"5s"}`, 2048).expect(t, waiting)
		call("{}", 1024).expect(t, 200)
		call("{}", 1025).expect(t, busy, "buffers (4KiB)")
		call(`{"hold":512}`, 512).expect(t, 200)
		call(`{"hold":513}`, 512).expect(t, busy, "buffers")

		// Unfinished bodies get one request's worth of room past the limit, and no more.
		for _, part := range []struct{ size, status int }{{2048, waiting}, {1024, waiting}, {1, busy}} {
			w := c.open(post())
			w.chunks <- chunk{data: padded("", part.size)}
			w.expect(t, part.status)
		}
		time.Sleep(time.Minute)
		call(`{"hold":2048}`, 2048).expect(t, 200)
	})
}

func TestStreamsGiveBackWhatAdmittedThem(t *testing.T) {
	alone(t, "limits: {request: 1KiB, buffers: 2KiB}", func(t *testing.T, c *cluster) {
		c.hookBytes = 1000
		opened := c.start(post(), `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`)
		for range 3 {
			get := post(mcp.HeaderSession, opened.sofar().header[mcp.HeaderSession])
			get.Method = http.MethodGet
			c.start(get).expect(t, 200, "keep-alive")
			c.listen("{}").expect(t, 200, "acknowledged")
		}
	})
}

func TestAnswersAndCancellationsPassUnderOverload(t *testing.T) {
	alone(t, "limits: {calls: 3, request: 2KiB, buffers: 4KiB}", func(t *testing.T, c *cluster) {
		first, second := c.session(), c.session()
		answered, cancelled := first(askRoots), second(askRoots)
		task := c.start(modernRequest(mcp.MethodCallTool, `{"name":"do","arguments":{"detach":1,"sleep":"1h"}}`, takesTasks, 1))
		for range 2 {
			c.open(post()).chunks <- chunk{data: padded("", 2048)}
			synctest.Wait()
		}
		c.call("{}").expect(t, busy)

		id := rawjson.Get(lastEvent(answered), "id")
		first(padded(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"roots":[]}}`, id), 2048)).expect(t, 202)
		answered.expect(t, 200, `"ask":{"a":{"roots":[]}}`)
		second(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`).expect(t, 202)
		if !cancelled.sofar().ended {
			t.Error("the cancelled call goes on")
		}
		taskID := fmt.Sprintf(`{"taskId":%s}`, rawjson.Get([]byte(task.sofar().body), "result", "taskId"))
		c.start(modernRequest(mcp.MethodCancelTask, taskID, takesTasks, 1)).expect(t, 200, `"result"`)
	})
}

func TestStreamsLimit(t *testing.T) {
	alone(t, "limits: {streams: 2, calls: 1}", func(t *testing.T, c *cluster) {
		first := c.listen("{}")
		c.listen("{}").expect(t, 200, "acknowledged")
		c.listen("{}").expect(t, busy, "streams (2)")
		c.call("{}").expect(t, 200)
		first.leave()
		synctest.Wait()
		c.listen("{}").expect(t, 200, "acknowledged")
	})
}

func TestStreamBytesLimit(t *testing.T) {
	alone(t, "limits: {stream_bytes: 1KiB}", func(t *testing.T, c *cluster) {
		progress := func(size int, then string) *fakeWire {
			args := fmt.Sprintf(`{"progress":%q%s}`, strings.Repeat("x", size), then)
			return c.start(modernRequest(mcp.MethodCallTool, `{"name":"do","_meta":{"progressToken":1},"arguments":`+args+`}`, "{}", 1))
		}
		room := 1024 - len(progress(0, "").sofar().body)
		progress(room, "").expect(t, 200, `"result"`)
		progress(room+1, "").expect(t, 200, "stream_bytes (1KiB)")
		progress(1024, `,"sleep":"1h"`).expect(t, 200, "stream_bytes (1KiB)")

		idle := c.listen(`{"toolsListChanged":true}`)
		for range 10 {
			c.server.change(compose.Change{Kind: compose.Tool})
			synctest.Wait()
		}
		if !idle.sofar().ended {
			t.Errorf("an idle stream stays open after %d bytes", len(idle.sofar().body))
		}
	})
}

func TestFixedLimits(t *testing.T) {
	repeat := func(n int, format string) string {
		parts := make([]string, n)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(parts, ",")
	}
	alone(t, "", func(t *testing.T, c *cluster) {
		const message = `{"jsonrpc":"2.0","id":%d,"method":"ping"}`
		c.start(post(), "["+repeat(100, message)+"]").expect(t, 200, `"id":99,"result"`)
		c.start(post(), "["+repeat(101, message)+"]").expect(t, 400, "1 to 100")
		c.start(post(), ping("{"+repeat(1000, `"%d":0`)+"}")).expect(t, 200, `"result"`)
		c.start(post(), ping("{"+repeat(1001, `"%d":0`)+"}")).expect(t, 400, "1000 members")
		c.listen(`{"resourceSubscriptions":[`+repeat(256, `"a:%d"`)+`]}`).expect(t, 200, "acknowledged")
		c.listen(`{"resourceSubscriptions":[`+repeat(257, `"a:%d"`)+`]}`).expect(t, 200, "at most 256")
		named := func(size int) string { return `{"resourceSubscriptions":["a:` + strings.Repeat("x", size-2) + `"]}` }
		c.listen(named(32<<10)).expect(t, 200, "acknowledged")
		c.listen(named(32<<10+1)).expect(t, 200, "32 KiB")
	})
}

func TestStoreRoundTrips(t *testing.T) {
	alone(t, "", func(t *testing.T, c *cluster) {
		const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"do"}}`
		trips := func(what string, want int64) {
			t.Helper()
			if got := c.store.trips.Swap(0); got != want {
				t.Errorf("%s took %d round trips, want %d", what, got, want)
			}
		}
		send := c.session()
		c.call("{}").expect(t, 200)
		trips("initialize and a modern call", 0)
		send(call).expect(t, 200)
		trips("a legacy call", 1)

		c.store.down.Store(true)
		send(call).expect(t, 200, `"result"`)
		asking := send(askRoots)
		send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{}}`, rawjson.Get(lastEvent(asking), "id"))).expect(t, 202)
		asking.expect(t, 200, `"ask":{"a":{}}`)
		trips("three requests with the store down", 1)
	})
}

func TestSessionIDStaysShort(t *testing.T) {
	alone(t, "", func(t *testing.T, c *cluster) {
		id := c.start(post(), `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25",`+
			`"capabilities":{"roots":{},"experimental":{"x":"`+strings.Repeat("x", 5000)+`"}}}}`).sofar().header[mcp.HeaderSession]
		if len(id) > 100 {
			t.Errorf("the id is %d bytes long", len(id))
		}
		c.start(post(mcp.HeaderSession, id), askRoots).expect(t, 200, `"method":"roots/list"`)
	})
}

func TestEventsStayOnOneLine(t *testing.T) {
	alone(t, "", func(t *testing.T, c *cluster) {
		c.call("{\"result\":{\"content\":[\r\n\n]}}", "accept", "text/event-stream").expect(t, 200, `"content":[   ]`)
	})
}

func TestSwap(t *testing.T) {
	alone(t, "", func(t *testing.T, c *cluster) {
		stream, call := c.listen(`{"toolsListChanged":true}`), c.call(slow)
		old := weak.Make(c.server)
		oldIdle := c.load("", `tool {"name":"other"}`)
		stream.expect(t, 200, mcp.NotifyToolsChanged)
		start := time.Now()
		<-oldIdle
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("the old snapshot was idle after %s, want when its one call ended", took)
		}
		call.expect(t, 200, `"result"`)
		time.Sleep(time.Minute) // stopped timers linger, and with them the ended call
		runtime.GC()
		if old.Value() != nil || stream.sofar().ended {
			t.Errorf("the old snapshot is kept: %t; the stream has ended: %t", old.Value() != nil, stream.sofar().ended)
		}
	})
}

func TestDrain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, "", doTool)
		drained, other := c.replicas[0], c.replicas[1]
		c.replicas = []*endpoint.Endpoint{drained}
		stream, short, long := c.listen("{}"), c.call(`{"sleep":"10s"}`), c.call(`{"sleep":"1h"}`)
		task := c.start(modernRequest(mcp.MethodCallTool, `{"name":"do","arguments":{"detach":1,"sleep":"1h"}}`, takesTasks, 1))

		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
		defer cancel()
		go drained.Drain(ctx)
		stream.expect(t, 200, `"result"`)
		c.listen("{}").expect(t, busy)
		c.call("{}").expect(t, 200)
		time.Sleep(11 * time.Second)
		c.call("{}").expect(t, busy, "shutting down")
		short.expect(t, 200, `"content":[]`)
		time.Sleep(15 * time.Second)
		long.expect(t, 200, `"isError":true`, "shutting down")

		c.replicas[0] = other
		taskID := fmt.Sprintf(`{"taskId":%s}`, rawjson.Get([]byte(task.sofar().body), "result", "taskId"))
		c.start(modernRequest(mcp.MethodGetTask, taskID, takesTasks, 1)).expect(t, 200, `"status":"failed"`)
		time.Sleep(time.Second)
		start := time.Now()
		other.Drain(t.Context())
		if time.Since(start) != 0 {
			t.Errorf("an idle endpoint took %s to drain", time.Since(start))
		}
	})
}

func TestADrainOutlastsTheGapsBetweenCalls(t *testing.T) {
	alone(t, "", func(t *testing.T, c *cluster) {
		c.call("{}").expect(t, 200)
		go c.replicas[0].Drain(t.Context())
		for range 5 {
			time.Sleep(400 * time.Millisecond)
			c.call("{}").expect(t, 200)
		}
		time.Sleep(600 * time.Millisecond)
		c.call("{}").expect(t, busy, "shutting down")
	})
}

func TestBeforeTheFirstSwap(t *testing.T) {
	alone(t, "", func(t *testing.T, c *cluster) {
		c.replicas = append([]*endpoint.Endpoint{endpoint.New(endpoint.Options{Store: state.NewMemory()})}, c.replicas...)
		c.call("{}").expect(t, busy, "starting")
	})
}
