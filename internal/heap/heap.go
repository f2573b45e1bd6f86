// Package heap sets the pace of Go's garbage collector for a process that serves.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// leastGoal is the size below which the heap is not collected. By default it is collected when it
// has doubled, which for a small tool file would be many times a second.
const leastGoal = 32 << 20

// The least that the heap may grow between collections, as a percentage of what is live.
const (
	usualGrowth  = 100
	packedGrowth = 20
)

var pacer struct {
	sync.Mutex
	growth int // 0 where the pace is not ours to set
}

// Pace keeps to that from now on, unless GOGC is set. GOMEMLIMIT applies either way.
func Pace() {
	if os.Getenv("GOGC") == "" {
		pacer.Lock()
		pacer.growth = usualGrowth
		pacer.Unlock()
		adjust(struct{}{})
	}
}

// Pack collects often while build runs, so that what it makes fills the gaps that its garbage leaves.
// Go moves nothing, and so gaps between things that are kept can never be given back.
func Pack(build func()) {
	setGrowth(packedGrowth)
	defer setGrowth(usualGrowth)
	build()
}

func setGrowth(growth int) {
	pacer.Lock()
	defer pacer.Unlock()
	if pacer.growth != 0 {
		pacer.growth = growth
		apply()
	}
}

// Release gives the system back what a load has left behind, which is several times what it keeps.
// The runtime would take minutes over that, and stop at the size of the heap's next goal.
func Release() { debug.FreeOSMemory() }

// adjust runs again after each collection, which is what frees its unreachable marker.
func adjust(struct{}) {
	pacer.Lock()
	defer pacer.Unlock()
	apply()
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

func apply() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(live[0].Value.Uint64(), pacer.growth))
}

func percent(live uint64, growth int) int {
	const smallestHeap = 4 << 20 // the runtime's, which it scales by the same percentage
	return max(growth, int(100*leastGoal/max(live, smallestHeap))-100)
}
