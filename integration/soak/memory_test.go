//go:build soak

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config"
)

// capMemory kills a gateway, and fails the test, if attache and its workers together pass what the manual
// says to allow them. It reads /proc, since a cgroup needs privileges, and Go reserves too many addresses for an rlimit.
func capMemory(t *testing.T, g *harness.Gateway, buffers config.Bytes) {
	envoy, most := g.EnvoyPID(t), 0
	within := func() bool {
		resident, workers := peakWithWorkers(g.PID(), envoy)
		most = max(most, resident)
		allowed := int(max(3*buffers, 512*mib)) + workers*int(config.DefaultLimits().ScriptMemory)
		if resident > allowed {
			t.Errorf("attache and its %d workers had %d MiB resident, and the cap is %d MiB", workers, resident/mib, allowed/mib)
			g.Signal(os.Kill)
		}
		return resident <= allowed
	}
	var watching sync.WaitGroup
	watching.Go(func() {
		for within() && t.Context().Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		if !t.Failed() {
			_, inEnvoy := g.PeakResident(t)
			t.Logf("at most %d MiB resident in attache with its workers, and %d MiB in Envoy", most/mib, inEnvoy/mib)
		}
	})
}

var processStatus = regexp.MustCompile(`(?s)\nPid:\s*(\d+)\nPPid:\s*(\d+)\n.*\nVmHWM:\s*(\d+)`)

// peakWithWorkers adds up each live process's own peak, which the kernel keeps, so none falls between two readings.
func peakWithWorkers(attache, envoy int) (bytes, workers int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is valid
	for _, path := range paths {
		status, _ := os.ReadFile(path) // the process may have ended
		match := processStatus.FindStringSubmatch(string(status))
		if match == nil {
			continue
		}
		isWorker := match[2] == fmt.Sprint(attache) && match[1] != fmt.Sprint(envoy)
		if isWorker {
			workers++
		}
		if kib, _ := strconv.Atoi(match[3]); isWorker || match[1] == fmt.Sprint(attache) {
			bytes += kib << 10
		}
	}
	return bytes, workers
}
