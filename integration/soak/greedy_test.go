//go:build soak

package soak

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

// Everyone's calls pass a quota, and the tool that the other caller uses has a script, a loop and a
// Rego rule of its own. So it needs a little of all that the greedy caller takes.
const greedyFile = `
tools:
  - {name: quick, http: {url: /quick}}
  - {name: hold, http: {url: /hold, timeout: 5m}}
  - {name: numbers, static: done, input_schema: {type: object, properties: {list: {type: array, items: {type: number}}}}}
  - {name: large, http: {url: /large}}
  - {name: kept, http: {url: /large}, task: true}
  - name: gather
    steps: [{name: each, for_each: "${[1, 2, 3, 4, 5, 6, 7, 8]}", http: {url: /large}}, {name: wait, depends_on: [each], http: {url: /pause}}]
  - {name: spin, static: done}
  - {name: loop, static: done}
  - {name: rule, static: done}
filters:
  - quota: {max: 1000000, per: 1m}
  - hook: {tools: [quick, spin], event: before_call, js: "while (ctx.name == 'spin');"}
  - policy: {tools: [quick, loop], cel: "args.list.all(a, args.list.all(b, a + b >= 0))"}
  - policy:
      tools: [quick, rule]
      rego_source: |
        package greedy
        allow if count(numbers.range(1, input.args.size)) > 0
`

const takesTasks = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`

// greed is one way for a caller to take all that their limits allow.
type greed struct {
	name         string
	atOnce       int
	method       string
	params       string
	capabilities string
	// unread is how many replies each of those leaves in Envoy.
	unread int
}

func callOf(tool, args string) string { return `{"name":"` + tool + `","arguments":` + args + `}` }

func greeds() []greed {
	return []greed{
		{name: "wrong elements", atOnce: 12, params: callOf("numbers", `{"list":[`+strings.Repeat(`"",`, 1_390_000)+`""]}`)},
		{name: "large requests", atOnce: 128, params: callOf("hold", `{"text":"`+strings.Repeat("x", 4*mib-1000)+`"}`)},
		{name: "large workflows", atOnce: 60, params: callOf("gather", "{}")},
		{name: "unread replies", atOnce: 2, params: callOf("large", "{}"), unread: 175},
		{name: "streams", atOnce: 256, method: mcp.MethodListen, params: `{"notifications":{"toolsListChanged":true}}`},
		{name: "task results", atOnce: 2, params: callOf("kept", "{}"), capabilities: takesTasks},
		{name: "scripts", atOnce: 128, params: callOf("spin", "{}")},
		{name: "CEL", atOnce: 128, params: callOf("loop", `{"list":[`+strings.Repeat("1,", 1000)+`1]}`)},
		{name: "Rego", atOnce: 128, params: callOf("rule", `{"size":1000000000}`)},
	}
}

func newGreedyBackend(t *testing.T) *harness.Backend {
	large := `"` + strings.Repeat("x", 7_500_000) + `"`
	return harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hold":
			<-r.Context().Done()
		case "/pause":
			time.Sleep(time.Second)
		case "/large":
			io.WriteString(w, large)
		default:
			io.WriteString(w, "done")
		}
	})
}

func runForTwo(t *testing.T, backend *harness.Backend, issuer *harness.Issuer) (g *harness.Gateway, greedy, other harness.Client) {
	g = harness.Run(t, backend.Keys()+greedyFile+"endpoint: {limits: {streams: 256}, auth: "+issuer.Auth()+"}")
	capMemory(t, g, config.DefaultLimits().Buffers)
	greedy, other = g.As(issuer.Token(harness.Claims{"sub": "greedy"})), g.As(issuer.Token(harness.Claims{"sub": "other"}))
	g.Await(t, "the keys are fetched", func() bool { return other.Request(t, mcp.MethodListTools, "").Status == http.StatusOK })
	return g, greedy, other
}

// The latencies are logged and not judged, since they belong to the machine.
func TestOneCallerCannotHurtAnother(t *testing.T) {
	backend, issuer := newGreedyBackend(t), harness.NewIssuer(t)
	for _, greed := range greeds() {
		t.Run(greed.name, func(t *testing.T) {
			g, greedy, other := runForTwo(t, backend, issuer)
			p99(t, other, 0) // this starts the workers
			idle := p99(t, other, time.Second)

			ctx, stop := context.WithCancel(t.Context())
			var load sync.WaitGroup
			var answered atomic.Int64
			for range greed.atOnce {
				load.Go(func() { greed.repeat(ctx, greedy, &answered) })
			}
			g.Await(t, "the greedy caller is at work", func() bool { return answered.Load() > 0 })
			busy := p99(t, other, min(*duration/10, 15*time.Second))
			listen := other.NewRequest(ctx, "1", mcp.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
			if response, err := other.RoundTrip(listen); err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
				t.Errorf("the other caller's stream got %v, %v", response, err)
			}
			stop()
			load.Wait()
			t.Logf("the other caller's p99 is %s, and %s when idle", busy.Round(100*time.Microsecond), idle.Round(100*time.Microsecond))
		})
	}
}

// Log levels alone would take 700,000 requests to fill a share, so task results fill it first.
func TestOneCallerCannotFillTheStoreWithLogLevels(t *testing.T) {
	g, greedy, other := runForTwo(t, newGreedyBackend(t), harness.NewIssuer(t))
	greedy.Capabilities = takesTasks
	g.Await(t, "a task is refused", func() bool {
		task := greedy.Call(t, "kept", "")
		for status := task; status.Get("result", "status") == `"working"`; time.Sleep(pace) {
			status = greedy.Request(t, mcp.MethodGetTask, `{"taskId":`+task.Get("result", "taskId")+`}`)
		}
		return isAboutTheStore(task)
	})
	const level = `{"level":"debug"}`
	if reply := greedy.In(t, harness.Legacy).Request(t, mcp.MethodSetLevel, level); !isAboutTheStore(reply) {
		t.Errorf("past their share, the greedy caller got %s", reply)
	}
	if reply := other.In(t, harness.Legacy).Request(t, mcp.MethodSetLevel, level); reply.Get("result") == "" {
		t.Errorf("the other caller got %s", reply)
	}
	p99(t, other, 0) // this needs a new window of the quota
}

// repeat makes the request until ctx ends, and waits as it is told to after a refusal.
func (g greed) repeat(ctx context.Context, client harness.Client, answered *atomic.Int64) {
	client.Capabilities = g.capabilities
	if g.method == "" {
		g.method = mcp.MethodCallTool
	}
	for first := client.NewRequest(ctx, "1", g.method, g.params); ctx.Err() == nil; {
		request := first.Clone(ctx)
		request.Body, _ = first.GetBody()
		response, err := client.RoundTrip(request)
		answered.Add(1)
		if err != nil {
			time.Sleep(pace) // Envoy has dropped the connection, or is restarting
			continue
		}
		if g.unread > 0 {
			g.unread--
			if g.unread == 0 {
				<-ctx.Done()
			}
			continue
		}
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			time.Sleep(time.Second)
		}
	}
}

// p99 makes calls one after another, ten at least, each of which must succeed.
func p99(t *testing.T, client harness.Client, period time.Duration) time.Duration {
	var times []time.Duration
	for end := time.Now().Add(period); len(times) < 10 || time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		began := time.Now()
		if reply := client.Call(t, "quick", `{"list":[1],"size":1}`); reply.Text() != "done" {
			t.Fatalf("the other caller got %s", reply)
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times[len(times)*99/100]
}
