//go:build soak

package soak

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

const mib = 1 << 20

// crowd is a gateway with the default limits, whose upstream holds each request until it is told to answer.
type crowd struct {
	*harness.Gateway
	issuer  *harness.Issuer
	arrived atomic.Int64
	gate    sync.RWMutex
}

// newCrowd serves hold from the root server and, with mounts, from a and b too.
func newCrowd(t *testing.T, mounts bool) *crowd {
	c := &crowd{issuer: harness.NewIssuer(t)}
	backend := harness.NewBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		c.arrived.Add(1)
		c.gate.RLock()
		defer c.gate.RUnlock()
		fmt.Fprint(w, "done")
	})
	server := backend.Keys() + "tools: [{name: hold, http: {url: /, timeout: 5m}}, {name: quick, static: done}]\n"
	root := server + "endpoint: {auth: " + c.issuer.Auth() + "}\n"
	if mounts {
		root += "mounts: [{file: part.yaml, prefix: a}, {file: other.yaml, prefix: b}]"
	}
	c.Gateway = harness.Setup{Files: harness.Files{harness.ToolFile: root, "part.yaml": server, "other.yaml": server}}.Run(t)
	capMemory(t, c.Gateway, config.DefaultLimits().Buffers)
	c.Transport = &http.Transport{DisableKeepAlives: true}
	return c
}

func (c *crowd) as(caller int) harness.Client {
	return c.As(c.issuer.Token(harness.Claims{"sub": fmt.Sprint("caller", caller)}))
}

// surge makes count calls at once, and returns how many reached the upstream. The rest must be
// refused with the reason. Those let in stay until the gate opens, and must then succeed.
func (c *crowd) surge(t *testing.T, calls *sync.WaitGroup, tool string, count, callers int, reason string) (admitted int) {
	clients := make([]harness.Client, callers)
	for i := range clients {
		clients[i] = c.as(i)
	}
	before := c.arrived.Load()
	var ended atomic.Int64
	for i := range count {
		calls.Go(func() {
			defer ended.Add(1)
			client := clients[i%callers]
			switch reply, err := client.Try(client.NewRequest(t.Context(), "1", mcp.MethodCallTool, `{"name":"`+tool+`"}`)); {
			case err != nil:
				t.Error(err)
			case reply.Status != http.StatusServiceUnavailable:
				reply.ExpectText(t, "done")
			case reply.Header.Get("Retry-After") == "" || !strings.Contains(reply.Text(), reason):
				t.Errorf("got %s %v, want Retry-After and %q", reply, reply.Header, reason)
			}
		})
	}
	c.Await(t, "each call is held or refused", func() bool { return c.arrived.Load()-before+ended.Load() >= int64(count) })
	return int(c.arrived.Load() - before)
}

// holding keeps the upstream from answering until during returns, and then waits for the calls.
func (c *crowd) holding(during func(calls *sync.WaitGroup)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	c.gate.Lock()
	defer c.gate.Unlock()
	during(&calls)
}

func TestTwiceTheCallsThatAreAdmitted(t *testing.T) {
	c, limits := newCrowd(t, false), config.DefaultLimits()
	c.holding(func(calls *sync.WaitGroup) {
		if got := c.surge(t, calls, "hold", 2*limits.Calls, 32, "limit calls ("); got != limits.Calls {
			t.Errorf("%d calls were admitted", got)
		}
		if reply := c.as(99).Request(t, mcp.MethodDiscover, ""); reply.Status != http.StatusOK {
			t.Errorf("a request that is no call got %s", reply)
		}
	})
	c.as(0).Call(t, "hold", "").ExpectText(t, "done")
	c.ExpectStat(t, float64(limits.Calls), "envoy_http_downstream_rq_xx", "envoy_response_code_class=5", "envoy_http_conn_manager_prefix=attache_ingress")

	c.holding(func(calls *sync.WaitGroup) {
		if got := c.surge(t, calls, "hold", 2*limits.CallsPerCaller, 1, "limit calls_per_caller"); got != limits.CallsPerCaller {
			t.Errorf("%d of one caller's calls were admitted", got)
		}
		c.as(1).Call(t, "quick", "").ExpectText(t, "done")
	})
}

func TestSlowUpstreamsLeaveRoomForTheRest(t *testing.T) {
	c, free := newCrowd(t, true), config.DefaultLimits().Calls
	c.holding(func(calls *sync.WaitGroup) {
		for _, tool := range []string{"a_hold", "b_hold"} {
			got := c.surge(t, calls, tool, free, 32, "limit calls (")
			if got > free*3/4 || got < free/2 {
				t.Errorf("%s took %d of %d places", tool, got, free)
			}
			free -= got
			c.as(99).Call(t, "quick", "").ExpectText(t, "done")
		}
	})
	c.as(0).Call(t, "a_hold", "").ExpectText(t, "done")
}

func TestTwiceTheBytesThatAreAdmitted(t *testing.T) {
	const size, buffers = mib, 64 * mib
	var gate sync.RWMutex
	var arrived, refused atomic.Int64
	backend := harness.NewBackend(t, func(http.ResponseWriter, *http.Request) {
		arrived.Add(1)
		gate.RLock()
		defer gate.RUnlock()
	})
	g := harness.Run(t, backend.Keys()+fmt.Sprintf("tools: {name: hold, http: {url: /, timeout: 5m}}\nendpoint: {limits: {buffers: %d}}", buffers))
	capMemory(t, g, buffers)
	params := `{"name":"hold","arguments":{"a":"` + strings.Repeat("x", size) + `"}}`
	var calls sync.WaitGroup
	func() {
		gate.Lock()
		defer gate.Unlock()
		for i := range int64(2 * buffers / size) {
			calls.Go(func() {
				reply, _ := g.Try(g.NewRequest(t.Context(), "1", mcp.MethodCallTool, params)) // a failure is an empty reply
				if reply.Header.Get("Retry-After") != "" && strings.Contains(reply.Text(), "limit buffers") {
					refused.Add(1)
				} else if reply.Status != http.StatusOK || reply.IsError() {
					t.Errorf("got %s", reply)
				}
				arrived.Add(1)
			})
			g.Await(t, "the call is held or refused", func() bool { return arrived.Load() > i })
		}
	}()
	calls.Wait()
	// Each request is a little over its argument, so the last that would fill the buffers does not fit.
	if got := refused.Load(); got != buffers/size+1 {
		t.Errorf("%d calls were refused", got)
	}
	if reply := g.Request(t, mcp.MethodCallTool, params); reply.Status != http.StatusOK {
		t.Errorf("afterwards: %s", reply)
	}
}

// A client asks for far more than Envoy may hold, and reads none of it.
func TestRepliesThatNobodyReads(t *testing.T) {
	const size, asked, ceiling = 8 * mib, 768 * mib, (256 + 32 + 1) * mib
	for _, version := range harness.Envoys {
		for _, protocol := range []string{"HTTP1", "HTTP2"} {
			t.Run(version+"/"+protocol, func(t *testing.T) {
				t.Parallel()
				g := harness.Setup{Command: harness.Command{Envoy: version}, Files: harness.Files{
					harness.ToolFile: "tools: {name: quick, static: done}\nresources: {name: large, uri: 'a://large', file: large.txt}\n" +
						"endpoint: {limits: {buffers: 32MiB, calls: 8, streams: 8}}",
					"large.txt": strings.Repeat("x", size),
				}}.Run(t)
				capMemory(t, g, 32*mib)
				unread := askWithoutReading(t, g, protocol, asked/size)
				time.Sleep(2 * time.Second) // Envoy publishes its memory once a second
				g.Await(t, "Envoy lets go of replies", func() bool { return g.EnvoyHeap(t) < ceiling*3/4 })
				g.Await(t, "others are served, while the client still reads nothing", func() bool {
					reply, _ := g.Try(g.NewRequest(t.Context(), "1", mcp.MethodCallTool, `{"name":"quick"}`)) // its idle connection may be closed
					return reply.Text() == "done"
				})
				if _, peak := g.PeakResident(t); peak > 2*ceiling {
					t.Errorf("Envoy grew to %d MiB", peak/mib)
				}
				cut := 0
				for _, body := range unread {
					if _, err := io.Copy(io.Discard, body); err != nil {
						cut++
					}
				}
				if cut == 0 {
					t.Error("no reply was dropped")
				}
				t.Logf("of %d replies, %d began and %d of those were dropped", asked/size, len(unread), cut)
			})
		}
	}
}

// askWithoutReading returns the bodies of the replies that began.
func askWithoutReading(t *testing.T, g *harness.Gateway, protocol string, count int) []io.Reader {
	deaf := &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	deaf.Protocols.SetHTTP1(protocol == "HTTP1")
	deaf.Protocols.SetUnencryptedHTTP2(protocol == "HTTP2")
	var unread []io.Reader
	for range count {
		response, err := deaf.RoundTrip(g.NewRequest(t.Context(), "1", mcp.MethodReadResource, `{"uri":"a://large"}`)) //nolint:bodyclose // the test's context ends it
		switch {
		case err != nil: // Envoy reset the stream before its headers went
		case response.StatusCode == http.StatusOK:
			unread = append(unread, response.Body)
		case response.StatusCode != http.StatusServiceUnavailable || response.Header.Get("Retry-After") == "":
			t.Fatalf("got %s %v", response.Status, response.Header)
		}
	}
	return unread
}
