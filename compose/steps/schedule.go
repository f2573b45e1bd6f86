package steps

import (
	"context"
	"fmt"
	"slices"

	"github.com/attache-mcp/attache/compose"
)

// sortTasks returns tasks in the order that one at a time would run them: each after those that
// it waits for, and otherwise as declared. Where no order exists, it returns a cycle.
func sortTasks(waits [][]int) (order, cycle []int) {
	placed := make([]bool, len(waits))
	blocker := func(task int) int {
		return slices.IndexFunc(waits[task], func(other int) bool { return !placed[other] })
	}
	for len(order) < len(waits) {
		next := 0
		for next < len(waits) && (placed[next] || blocker(next) >= 0) {
			next++
		}
		if next < len(waits) {
			placed[next], order = true, append(order, next)
			continue
		}
		// Every task left waits for another, so following the waits must come round.
		task := slices.Index(placed, false)
		for ; !slices.Contains(cycle, task); task = waits[task][blocker(task)] {
			cycle = append(cycle, task)
		}
		return nil, cycle[slices.Index(cycle, task):]
	}
	return order, nil
}

// schedule is tasks to run: the steps of a plan, or the elements of a for_each.
type schedule struct {
	// waits holds, for each task, the earlier ones that must end before it begins.
	waits [][]int
	// width is how many may run at once.
	width int
}

// errAbandoned is the cause with which one task's failure cancels the others.
var errAbandoned = fmt.Errorf("another step failed: %w", context.Canceled)

// run runs each task, and returns once none is running. The first failure cancels the rest.
//
// A task that needs the client's input holds up only those that must follow it, so that one round
// asks every question it can, and uses every answer that it was given.
func (s schedule) run(ctx context.Context, task func(context.Context, int) error) error {
	if s.width > 1 && len(s.waits) > 1 {
		return s.runTogether(ctx, task)
	}
	for i := range s.waits {
		if err := task(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func (s schedule) runTogether(ctx context.Context, task func(context.Context, int) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var ready []int
	waiting, followers := make([]int, len(s.waits)), make([][]int, len(s.waits))
	for i, waits := range s.waits {
		waiting[i] = len(waits)
		if waiting[i] == 0 {
			ready = append(ready, i)
		}
		for _, earlier := range waits {
			followers[earlier] = append(followers[earlier], i)
		}
	}

	var failure error
	errs, ended := make([]error, len(s.waits)), make(chan int)
	for running := 0; ; running-- {
		for ; failure == nil && len(ready) > 0 && running < s.width; ready, running = ready[1:], running+1 {
			go func(i int) {
				errs[i] = recovering(ctx, task, i)
				ended <- i
			}(ready[0])
		}
		if running == 0 {
			break
		}
		switch i := <-ended; {
		case errs[i] == nil:
			for _, follower := range followers[i] {
				waiting[follower]--
				if waiting[follower] == 0 {
					ready = append(ready, follower)
				}
			}
		case failure == nil && compose.Suspended(errs[i]) == nil:
			failure = errs[i]
			cancel(errAbandoned)
		}
	}
	if failure != nil {
		return failure
	}
	return compose.JoinSuspensions(errs)
}

func recovering(ctx context.Context, task func(context.Context, int) error, i int) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return task(ctx, i)
}
