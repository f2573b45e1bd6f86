//go:build soak

// Package soak keeps two replicas under mixed load while they reload and restart and Redis fails over,
// and checks that nothing is lost, repeated, misdelivered or leaked. It then overloads a gateway.
package soak

import (
	"context"
	"flag"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state/redistest"
)

var duration = flag.Duration("duration", 10*time.Minute, "how long to keep the load up")

const (
	callers = 8
	// pace is the least time between the starts of one caller's operations.
	pace        = 80 * time.Millisecond
	reloadEvery = 3 * time.Second
)

type soak struct {
	*harness.Cluster
	redis     redistest.Replicated
	outage    outage
	upstreams *upstreams
	callers   []*caller
	lastUser  user
	// replicaURLs outlast a restart.
	replicaURLs []string

	reloads, signIns int
	// greedyCalls counts those that ended, one way or another.
	greedyCalls atomic.Int64
}

// The restarts and the failover come early, so that the same processes run for all of the stretch that is measured.
func TestSoak(t *testing.T) {
	s := &soak{upstreams: newUpstreams(t), redis: redistest.StartSentinel(t)}
	s.Cluster = harness.RunClusterOn(t, s.redis.URL, s.upstreams.toolFile(0, harness.OwnURL), "--pprof", "--workers", "2")
	s.replicaURLs = []string{s.Replicas[0].URL, s.Replicas[1].URL}
	for i := range callers {
		s.callers = append(s.callers, newCaller(t, s, i))
	}

	s.underLoad(t, func() {
		s.keepReloading(t, *duration/10)
		for replica := range s.Replicas {
			s.Restart(t, replica)
			s.keepReloading(t, *duration/10)
		}
		s.failOver(t)
	})
	before, reloadsBefore := s.usage(t), s.reloads
	s.underLoad(t, func() { s.keepReloading(t, *duration*7/10) })
	after := s.usage(t)

	done := map[string]int{}
	for _, c := range s.callers {
		for name, count := range c.done {
			done[name] += count
		}
	}
	t.Logf("through %d reloads of each replica, a restart and a failover: %v", s.reloads, done)
	t.Logf("%d users signed in, and the greedy caller made %d calls", s.signIns, s.greedyCalls.Load())
	for name := range operations {
		if done[name] == 0 {
			t.Errorf("no %s passed", name)
		}
	}
	s.checkWrites(t)
	s.checkAudit(t)
	for i := range s.Replicas {
		t.Logf("replica %d after %d reloads: %s", i, reloadsBefore, before[i])
		t.Logf("replica %d after %d reloads: %s", i, s.reloads, after[i])
		checkFlat(t, before[i], after[i])
	}
}

// underLoad keeps the callers busy until disturb returns, and lets their last operations finish.
func (s *soak) underLoad(t *testing.T, disturb func()) {
	running, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for _, c := range s.callers {
		load.Go(func() { c.work(running, t) })
		load.Go(func() { c.listen(running, t) })
	}
	load.Go(func() { s.keepSigningIn(running, t) })
	load.Go(func() { s.keepGreedy(running) })
	disturb()
}

// keepGreedy sends each replica more endless scripts than one caller may have calls. It goes round the
// balancer, whose idle connections would count as growth.
func (s *soak) keepGreedy(running context.Context) {
	transport, token := &http.Transport{}, s.upstreams.token("greedy")
	defer transport.CloseIdleConnections()
	var load sync.WaitGroup
	defer load.Wait()
	for _, url := range s.replicaURLs {
		for range 12 {
			client := harness.Client{URL: url, Transport: transport}.As(token)
			load.Go(func() { greed{params: callOf("spin", "{}")}.repeat(running, client, &s.greedyCalls) })
		}
	}
}

func (s *soak) keepReloading(t *testing.T, period time.Duration) {
	for end := time.Now().Add(period); time.Now().Before(end); {
		next := time.After(min(reloadEvery, time.Until(end)))
		s.reloads++
		for _, replica := range s.Replicas {
			if !replica.Reload(t, harness.Files{harness.ToolFile: s.upstreams.toolFile(s.reloads, s.URL)}) {
				t.Fatal("a reload was refused")
			}
		}
		<-next
	}
}

func (s *soak) usage(t *testing.T) (usage [2]harness.Usage) {
	time.Sleep(2 * time.Second) // Envoy publishes its memory once a second
	for i, replica := range s.Replicas {
		usage[i] = replica.Usage(t)
	}
	return usage
}

// checkFlat allows for pools of connections and workers, whose size depends on how many
// calls have happened to overlap. In ten minutes, one leak for each reload would go past that.
func checkFlat(t *testing.T, before, after harness.Usage) {
	for _, measure := range []struct {
		name             string
		growth, expected int
	}{
		{"goroutines", after.Goroutines - before.Goroutines, 8 * callers},
		{"descriptors", after.Descriptors - before.Descriptors, 8 * callers},
		{"heap", after.Heap - before.Heap, 2 << 20},
		{"Envoy's descriptors", after.EnvoyDescriptors - before.EnvoyDescriptors, 8 * callers},
		{"Envoy's heap", after.EnvoyHeap - before.EnvoyHeap, 4 << 20},
	} {
		if measure.growth > measure.expected {
			t.Errorf("%s grew by %d, and at most %d was expected", measure.name, measure.growth, measure.expected)
		}
	}
}

// checkWrites matches the writes that arrived with those that the callers were told of.
func (s *soak) checkWrites(t *testing.T) {
	arrived := map[string]int{}
	for _, request := range s.upstreams.received() {
		if strings.HasPrefix(request.URI, "/write") {
			arrived[markPattern.FindString(request.Body)]++
		}
	}
	t.Logf("%d writes arrived", len(arrived))
	for _, c := range s.callers {
		for _, mark := range c.writes {
			if arrived[mark] != 1 {
				t.Errorf("the write %s arrived %d times", mark, arrived[mark])
			}
			delete(arrived, mark)
		}
	}
	if len(arrived) > 0 {
		t.Errorf("writes arrived that were declined or reported as failed: %v", slices.Collect(maps.Keys(arrived)))
	}
}

var markPattern = regexp.MustCompile(`(caller\d+)x\d+`)

// checkAudit wants every process's records numbered without a gap, and one for each marked call.
func (s *soak) checkAudit(t *testing.T) {
	last, recorded, records := map[string]int{}, map[string]bool{}, 0
	for _, replica := range s.Replicas {
		log, err := os.ReadFile(filepath.Join(replica.Dir, "audit.ndjson"))
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(log)) {
			records++
			record := []byte(line)
			instance := rawjson.Text(record, "instance")
			last[instance]++
			if string(rawjson.Get(record, "seq")) != strconv.Itoa(last[instance]) || rawjson.Get(record, "lost") != nil {
				t.Fatalf("expected record %d, and found %s", last[instance], line)
			}
			if mark := markPattern.FindStringSubmatch(line); mark != nil {
				recorded[mark[0]] = mark[1] == rawjson.Text(record, "caller", "sub")
			}
		}
	}
	t.Logf("%d audit records from %d processes", records, len(last))
	if len(last) != 2*len(s.Replicas) {
		t.Error("expected one numbering for each process, across its reloads")
	}
	for _, c := range s.callers {
		for _, mark := range c.audited {
			if !recorded[mark] {
				t.Errorf("%s has no audit record under its caller", mark)
			}
		}
	}
}
