// Package heap sets the pace of Go's garbage collector for a process that serves.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastGoal is the size below which the heap is not collected. By default it is collected when it
// has doubled, which for a small tool file would be many times a second.
const leastGoal = 32 << 20

// Pace keeps to that from now on, unless GOGC is set. GOMEMLIMIT applies either way.
func Pace() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

// Release gives the system back what a load has left behind, which is several times what it keeps.
// The runtime would take minutes over that, and stop at the size of the heap's next goal.
func Release() { debug.FreeOSMemory() }

// adjust runs again after each collection, which is what frees its unreachable marker.
func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

func percent(live uint64) int {
	const smallestHeap = 4 << 20 // the runtime's, which it scales by the same percentage
	return max(100, int(100*leastGoal/max(live, smallestHeap))-100)
}
