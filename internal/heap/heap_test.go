package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestTheHeapGrowsToItsLeastGoalOrDoubles(t *testing.T) {
	for live, want := range map[uint64]int{0: 700, 4 << 20: 700, 8 << 20: 300, 16 << 20: 100, 1 << 30: 100} {
		if got := percent(live, usualGrowth); got != want {
			t.Errorf("with %d bytes live, GOGC is %d, want %d", live, got, want)
		}
	}
}

func TestPackingQuickensThePaceOnlyWhileItLasts(t *testing.T) {
	t.Setenv("GOGC", "")
	pace := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	large := make([]byte, 2*leastGoal)
	defer runtime.KeepAlive(large)
	runtime.GC()
	Pace()
	var during uint64
	Pack(func() { during = pace() })
	if after := pace(); during != packedGrowth || after != usualGrowth {
		t.Errorf("GOGC is %d and then %d, want %d and then %d", during, after, packedGrowth, usualGrowth)
	}
}
