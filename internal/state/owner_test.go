package state

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneCallerCannotFillTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, ctx := NewMemory(), t.Context()
		store.maxBytes = 100_000
		fill := func(caller string) (count int) {
			for OwnedBy(store, caller).Set(ctx, fmt.Sprint(caller, count), make([]byte, 1000-entryOverhead-len(fmt.Sprint(caller, count))), time.Hour) == nil {
				count++
			}
			return count
		}
		if ann, anonymous := fill("ann"), fill(""); ann != 50 || anonymous != 25 {
			t.Errorf("they stored %d and %d values", ann, anonymous)
		}
		if _, err := OwnedBy(store, "ann").Claim(ctx, "more", nil, time.Hour); !errors.Is(err, errShare) {
			t.Errorf("Claim = %v", err)
		}
		check(t, OwnedBy(store, "ann").Set(ctx, "ann0", nil, time.Hour))
		must(store.Spend(ctx, "quota", 1, time.Minute))
		time.Sleep(time.Hour)
		if got := fill("ann"); got != 50 {
			t.Errorf("once they had expired, %d values were stored", got)
		}
	})
}
