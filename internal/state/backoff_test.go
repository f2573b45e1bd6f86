package state_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/internal/state"
)

// hanging counts the reads that wait for it in vain.
type hanging struct {
	state.Store
	hangs  bool
	waited atomic.Int64
}

func (h *hanging) Get(ctx context.Context, _ string) ([]byte, error) {
	if !h.hangs {
		return nil, ctx.Err()
	}
	h.waited.Add(1)
	time.Sleep(200 * time.Millisecond)
	return nil, state.ErrUnavailable
}

func TestOneCallASecondWaitsForAStoreThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var backoff state.Backoff
		store := &hanging{hangs: true}
		fails := func(ctx context.Context) bool {
			_, err := backoff.Get(ctx, store, "key")
			return err != nil
		}
		fails(t.Context())
		for want := range int64(3) {
			var calls sync.WaitGroup
			for range 10 {
				calls.Go(func() { fails(t.Context()) })
			}
			calls.Wait()
			if got := store.waited.Load(); got != want+1 {
				t.Errorf("%d calls have waited after %d pauses", got, want)
			}
			time.Sleep(time.Second)
		}
		store.hangs = false
		left, leave := context.WithCancel(t.Context())
		leave()
		if fails(t.Context()) || !fails(left) || fails(t.Context()) {
			t.Error("a store that is back is not asked, or not after a caller has left")
		}
	})
}
