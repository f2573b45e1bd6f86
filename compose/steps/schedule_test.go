package steps

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// randomSchedule returns up to 12 tasks that each wait for some earlier ones, and how long each takes.
func randomSchedule(random *rand.Rand) (schedule, []time.Duration) {
	s := schedule{waits: make([][]int, 1+random.IntN(12)), width: 1 + random.IntN(12)}
	var takes []time.Duration
	for i := range s.waits {
		for earlier := range i {
			if random.IntN(4) == 0 {
				s.waits[i] = append(s.waits[i], earlier)
			}
		}
		takes = append(takes, time.Duration(1+random.IntN(50))*time.Millisecond)
	}
	return s, takes
}

// eachSeed runs a property on a fake clock, under each of a fixed set of seeds.
func eachSeed(t *testing.T, property func(t *testing.T, random *rand.Rand)) {
	t.Parallel()
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			property(t, rand.New(rand.NewPCG(seed, 0)))
			if t.Failed() {
				t.Fatalf("seed %d", seed)
			}
		})
	}
}

func TestSortIsTheFirstDeclaredThatIsReady(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, _ := randomSchedule(random)
		place := random.Perm(len(s.waits))
		waits := make([][]int, len(s.waits))
		for i := range waits {
			for _, other := range s.waits[i] {
				waits[place[i]] = append(waits[place[i]], place[other])
			}
		}
		order, cycle := sortTasks(waits)
		if cycle != nil || len(order) != len(waits) {
			t.Fatalf("waits %v: order %v, cycle %v", waits, order, cycle)
		}
		for at, task := range order {
			isReady := func(task int) bool {
				return !slices.ContainsFunc(waits[task], func(other int) bool { return !slices.Contains(order[:at], other) })
			}
			if !isReady(task) || slices.ContainsFunc(order[at:], func(later int) bool { return later < task && isReady(later) }) {
				t.Errorf("waits %v: %d is out of place in %v", waits, task, order)
			}
		}
	})
}

func TestSortReturnsARealCycle(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, _ := randomSchedule(random)
		a, b := random.IntN(len(s.waits)), random.IntN(len(s.waits))
		s.waits[a], s.waits[b] = append(s.waits[a], b), append(s.waits[b], a)
		_, cycle := sortTasks(s.waits)
		if len(cycle) == 0 {
			t.Errorf("waits %v: no cycle found", s.waits)
		}
		for i, task := range cycle {
			if !slices.Contains(s.waits[task], cycle[(i+1)%len(cycle)]) {
				t.Errorf("waits %v: %v is no cycle", s.waits, cycle)
			}
		}
	})
}

func TestEachTaskRunsOnceAfterItsWaitsAndWithinTheWidth(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, takes := randomSchedule(random)
		var mu sync.Mutex
		running, runs := 0, make([]int, len(takes))
		err := s.run(t.Context(), func(_ context.Context, i int) error {
			mu.Lock()
			running++
			if running > s.width || slices.ContainsFunc(s.waits[i], func(other int) bool { return runs[other] == 0 }) {
				t.Errorf("%+v: task %d began with %d running and these ended: %v", s, i, running, runs)
			}
			mu.Unlock()
			time.Sleep(takes[i])
			mu.Lock()
			defer mu.Unlock()
			running--
			runs[i]++
			return nil
		})
		if err != nil || slices.Min(runs) != 1 || slices.Max(runs) != 1 {
			t.Errorf("%+v: runs %v, error %v", s, runs, err)
		}
	})
}

func TestParallelTakesAsLongAsTheLongestChain(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, takes := randomSchedule(random)
		s.width = len(takes)
		ends := make([]time.Duration, len(takes))
		for i := range ends {
			for _, other := range s.waits[i] {
				ends[i] = max(ends[i], ends[other])
			}
			ends[i] += takes[i]
		}
		began := time.Now()
		err := s.run(t.Context(), func(ctx context.Context, i int) error { return compose.Sleep(ctx, takes[i]) })
		if took := time.Since(began); err != nil || took != slices.Max(ends) {
			t.Errorf("%+v took %s, want %s; error %v", s, took, slices.Max(ends), err)
		}
	})
}

func TestAFailureEndsEverythingAtOnce(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, takes := randomSchedule(random)
		failing, failure := random.IntN(len(takes)), errors.New("failed")
		var failedAt time.Time
		err := s.run(t.Context(), func(ctx context.Context, i int) error {
			if slices.Contains(s.waits[i], failing) {
				t.Errorf("%+v: task %d ran after %d failed", s, i, failing)
			}
			if err := compose.Sleep(ctx, takes[i]); err != nil || i != failing {
				return err
			}
			failedAt = time.Now()
			return failure
		})
		if !errors.Is(err, failure) || time.Since(failedAt) != 0 {
			t.Errorf("%+v: error %v, %s after the failure", s, err, time.Since(failedAt))
		}
	})
}

func TestQuestionsHoldUpOnlyWhatFollowsThem(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		s, takes := randomSchedule(random)
		s.width++
		asks, reached, ran := make([]bool, len(takes)), make([]bool, len(takes)), make([]bool, len(takes))
		var want, got []string
		for i := range asks {
			asks[i] = random.IntN(3) == 0
			reached[i] = !slices.ContainsFunc(s.waits[i], func(other int) bool { return asks[other] || !reached[other] })
			if asks[i] && reached[i] {
				want = append(want, strconv.Itoa(i))
			}
		}
		err := s.run(t.Context(), func(ctx context.Context, i int) error {
			ran[i] = compose.Sleep(ctx, takes[i]) == nil
			if asks[i] {
				return &compose.InputRequired{Questions: rawjson.Object{{Key: strconv.Itoa(i)}}}
			}
			return nil
		})
		if input, ok := errors.AsType[*compose.InputRequired](err); ok {
			for _, question := range input.Questions {
				got = append(got, question.Key)
			}
		}
		if !slices.Equal(got, want) || !slices.Equal(ran, reached) {
			t.Errorf("%+v: asked %v and ran %v, want %v and %v", s, got, ran, want, reached)
		}
	})
}

func TestAPanicFailsOnlyItsSchedule(t *testing.T) {
	t.Parallel()
	err := schedule{waits: make([][]int, 2), width: 2}.run(t.Context(), func(context.Context, int) error { panic("boom") })
	if err == nil || !strings.Contains(err.Error(), "boom") {
		t.Errorf("error %v", err)
	}
}
