//go:build corpus

package corpus

import (
	"fmt"
	"syscall"
	"time"
)

// usage is what the process has taken so far. The time is CPU time, which a busy machine does not
// inflate, and the memory is the most that was resident.
type usage struct {
	cpu time.Duration
	mib int
}

var (
	loadCap = usage{time.Minute, 2 << 10}
	// checkCap also covers the validator's copy of the document, and the calls.
	checkCap = usage{5 * time.Minute, 4 << 10}
)

func used() usage {
	var self syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &self)                                          // it fails only for bad arguments
	return usage{time.Duration(self.Utime.Nano() + self.Stime.Nano()), int(self.Maxrss >> 10)} // Linux counts KiB
}

// enforce ends the process, with a result that says why, if it passes the cap before stop is called.
func (limit usage) enforce(stage string, operations int) (stop func()) {
	ticker := time.NewTicker(50 * time.Millisecond)
	go func() {
		for range ticker.C {
			if now := used(); now.cpu > limit.cpu || now.mib > limit.mib {
				r := &result{Operations: operations}
				r.add(documentOverCap, stage, fmt.Sprintf("%v of CPU and %d MiB", now.cpu, now.mib))
				exitWith(r)
			}
		}
	}()
	return ticker.Stop
}
