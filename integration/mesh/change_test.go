//go:build mesh

package mesh

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/testtool"
)

const (
	orders = "orders.backend.svc.cluster.local:8080"
	lab    = "lab.backend.svc.cluster.local:9090"
	// pastDrain is longer than Istio lets a replaced listener's requests go on.
	pastDrain = 50 * time.Second
)

// instance is one attache in a pod, with the APIs that the versions of its file call.
type instance struct {
	harness.Gateway
	pod *pod
	// prefix is what the tools' names begin with, and root is the served file's name.
	prefix, root string
	// Every version calls orders and outside. Each calls one of own, and lists no other of them.
	outside *harness.Backend
	own     [3]*harness.Backend
	finish  chan struct{}
	// alsoSteady is further requests that no change may fail.
	alsoSteady []func() error
}

func newInstance(t *testing.T, name string) *instance {
	i := &instance{root: harness.ToolFile, finish: make(chan struct{})}
	i.outside = harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/long" {
			select {
			case <-i.finish:
			case <-r.Context().Done():
			}
		}
		fmt.Fprint(w, name)
	})
	for version := range i.own {
		i.own[version] = harness.NewBackend(t, harness.JSON(fmt.Sprint(version)))
	}
	return i
}

// keys returns a version's egress and tools, as the members of a flow mapping. The path /mcp is also one that Envoy routes to attache.
func (i *instance) keys(version int, moreHosts ...string) string {
	hosts := append([]string{orders, i.outside.Host, i.own[version].Host}, moreHosts...)
	return fmt.Sprintf(`egress: {hosts: ["%s"], allow_private: true, requests: [declared]}, tools: [{name: orders, http: {url: "http://%s/"}}, `+
		`{name: outside, http: {url: "%s/mcp"}}, {name: long, http: {url: "%[3]s/long", timeout: 5m}}, {name: own, http: {url: "%s/"}}]`,
		strings.Join(hosts, `", "`), orders, i.outside.URL, i.own[version].URL)
}

func (i *instance) serve(t *testing.T, in *pod, files harness.Files, grpc, egress string) {
	status := testtool.FreeAddress(t)
	i.pod, i.Dir, i.Admin, i.Status = in, files.Write(t), "http://"+in.admin, "http://"+status
	i.Process = harness.Command{Dir: i.Dir, Args: []string{"serve", i.root, "--grpc", grpc, "--egress", egress, "--status", status}}.Start(t)
	i.AwaitLog(t, "serving ext_proc")
	var last error
	defer func() {
		if last != nil {
			t.Log(last)
		}
	}()
	i.Await(t, "a call reaches the mesh", func() bool {
		last = i.call(t.Context(), i.Client, "orders", in.identity)
		return last == nil
	})
}

func (i *instance) call(ctx context.Context, client harness.Client, tool, want string) error {
	reply, err := client.Try(client.NewRequest(ctx, "1", "tools/call", fmt.Sprintf(`{"name":%q}`, i.prefix+tool)))
	if err == nil && (reply.IsError() || reply.Text() != want) {
		return fmt.Errorf("%s: want %s, got %v", tool, want, reply)
	}
	return err
}

// underLoad runs change under steady calls and one long call, none of which may fail.
func (i *instance) underLoad(t *testing.T, name string, change func()) {
	var (
		callers       sync.WaitGroup
		calls, failed atomic.Int64
	)
	count := func(err error) {
		calls.Add(1)
		if err != nil && failed.Add(1) <= 5 {
			t.Errorf("%s: %v", name, err)
		}
	}
	calling, stop := context.WithCancel(t.Context())
	finish := sync.OnceFunc(func() { stop(); close(i.finish); callers.Wait() })
	defer finish()
	for _, request := range append(i.alsoSteady,
		func() error { return i.call(t.Context(), i.Client, "orders", i.pod.identity) },
		func() error { return i.call(t.Context(), i.Client, "outside", name) },
	) {
		callers.Go(func() {
			for ; calling.Err() == nil; time.Sleep(50 * time.Millisecond) {
				count(request())
			}
		})
	}
	callers.Go(func() { count(i.call(t.Context(), i.Client, "long", name)) })
	i.Await(t, "the long call is under way", func() bool { return strings.Contains(fmt.Sprint(i.outside.Received()), "/long") })

	began := time.Now()
	change()
	time.Sleep(max(pastDrain, time.Minute-time.Since(began)))
	finish()
	t.Logf("%s: %d of %d requests failed; the long call took %v", name, failed.Load(), calls.Load(), time.Since(began).Round(time.Second))
}

// changeTwice adds a host and removes one: first with the file arriving late, and then with it
// arriving early. apply changes the cluster, and returns the files that a kubelet would deliver.
func (i *instance) changeTwice(t *testing.T, apply func(version int) harness.Files) {
	outOfStep := func() {
		i.AwaitHealth(t, "rules egress", health.Failing, "not in Envoy's configuration")
		i.Await(t, "the stats show it", func() bool { return i.Stat(t, "envoy_attache_health_failing", "kind=rules") == 1 })
		time.Sleep(3 * time.Second)
	}
	inStep := func(version string) {
		i.Await(t, "the file is served", func() bool { return i.call(t.Context(), i.Client, "own", version) == nil })
		i.AwaitHealth(t, "rules egress", health.OK)
	}

	files := apply(1)
	outOfStep()
	i.Call(t, i.prefix+"own", "").ExpectFailure(t, "egress") // the removed host is refused at once
	files.WriteTo(t, i.Dir)
	inStep("1")

	func() {
		i.pod.delay.Lock()
		defer i.pod.delay.Unlock()
		apply(2).WriteTo(t, i.Dir)
		outOfStep()
		i.Call(t, i.prefix+"own", "").ExpectText(t, "1")
	}()
	inStep("2")

	if logs := i.pod.Logs(); strings.Contains(logs, "rejected") || strings.Contains(logs, "Config.stat_prefix") {
		t.Error("Envoy complained of its configuration")
	}
}
