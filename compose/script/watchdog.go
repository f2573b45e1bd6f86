package script

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"syscall"
	"time"

	"github.com/attache-mcp/attache/internal/config"
)

const (
	checkEvery = 5 * time.Millisecond
	// An idle worker gives memory back once it holds this much more than it began with.
	idleMemory = 16 << 20
)

// watchdog ends the worker when a script passes its limits or outlives the parent. It counts CPU
// time, since a script cannot wait for anything, and a busy machine is no fault of the script's.
type watchdog struct {
	mu      sync.Mutex
	timer   *time.Timer
	parent  int
	samples []metrics.Sample
	// baseline is the memory in use before any script, and last what was in use after the latest.
	baseline, last config.Bytes

	watching bool
	memory   config.Bytes
	// deadline is a reading of cpuTime, or zero until the script itself begins.
	deadline time.Duration
}

func newWatchdog() *watchdog {
	w := &watchdog{parent: os.Getppid(), samples: []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
	}}
	w.baseline = w.inUse()
	w.timer = time.AfterFunc(time.Hour, w.check)
	return w
}

func (w *watchdog) watch(memory config.Bytes) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if memory != w.memory {
		w.memory = memory
		// The collector works harder near the limit, so that garbage is seldom held against a script.
		debug.SetMemoryLimit(int64(w.baseline + memory))
		debug.SetMaxStack(int(memory))
		limitAddressSpace(memory)
	}
	w.watching, w.deadline = true, 0
	w.timer.Reset(checkEvery)
}

func (w *watchdog) startClock(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = cpuTime() + limit
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watching {
		w.checkMemory()
		w.checkTime()
		w.timer.Reset(checkEvery)
	}
}

func (w *watchdog) checkTime() {
	if w.deadline != 0 && cpuTime() > w.deadline || os.Getppid() != w.parent {
		os.Exit(exitTime)
	}
}

// rest checks memory once more, because one huge allocation can take less time than a tick.
func (w *watchdog) rest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watching = false
	w.timer.Stop()
	w.checkMemory()
}

func (w *watchdog) checkMemory() {
	w.last = w.inUse()
	if w.last > w.baseline+w.memory {
		os.Exit(exitMemory)
	}
}

// tidy keeps one script's garbage from counting against the next.
func (w *watchdog) tidy() {
	if w.last > w.baseline+min(idleMemory, w.memory/2) {
		debug.FreeOSMemory()
	}
}

func (w *watchdog) inUse() config.Bytes {
	metrics.Read(w.samples)
	return config.Bytes(w.samples[0].Value.Uint64() + w.samples[1].Value.Uint64())
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
