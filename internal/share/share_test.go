package share

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
)

func TestEachGetsAPartOfWhatIsLeft(t *testing.T) {
	var pool Pool
	for _, row := range []struct {
		caller, server string
		want           int
	}{
		{"ann", "slow", 32},
		{"bob", "slow", 16},
		{"cy", "slow", 0},
		{"", "other", 12},
		{"ann", "third", 0},
		{"", "", 4},
	} {
		got := 0
		for pool.Take(1, 64, Total, Caller(row.caller), Server(row.server)) {
			got++
		}
		if got != row.want {
			t.Errorf("%q at %q got %d, want %d", row.caller, row.server, got, row.want)
		}
	}
}

func TestWhoeverHoldsLeastIsServedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool Pool
		ctx, cancel := context.WithCancel(t.Context())
		served := make(chan string, 10)
		for _, server := range []string{"busy", "busy", "busy", "busy", "quiet"} {
			go func() {
				if pool.Wait(ctx, 1, 2, Total, Server(server)) == nil {
					served <- server
				}
			}()
			synctest.Wait()
		}
		pool.Return(1, Total, Server("busy"))
		synctest.Wait()
		cancel()
		synctest.Wait()
		if got := []string{<-served, <-served, <-served}; !slices.Equal(got, []string{"busy", "busy", "quiet"}) || len(served)+len(pool.waiting) > 0 {
			t.Errorf("served %v and %d more, and %d still wait", got, len(served), len(pool.waiting))
		}
	})
}

func TestNothingIsLostOrOverdrawn(t *testing.T) {
	const capacity = 100
	type loan struct {
		amount  int64
		holders []Holder
	}
	var pool Pool
	var loans []loan
	random, names := rand.New(rand.NewPCG(1, 2)), []string{"", "a", "b", "c"}
	for range 10_000 {
		next := loan{random.Int64N(20), []Holder{Total, Caller(names[random.IntN(4)]), Server(names[random.IntN(4)])}}
		if pool.Take(next.amount, capacity, next.holders...) {
			loans = append(loans, next)
		} else {
			pool.Return(loans[0].amount, loans[0].holders...)
			loans = loans[1:]
		}
		if pool.Held(Total) > capacity {
			t.Fatalf("%d are held", pool.Held(Total))
		}
	}
	for _, open := range loans {
		pool.Return(open.amount, open.holders...)
	}
	if pool.Held(Total) != 0 || len(pool.held) != 0 {
		t.Errorf("%d stay held, by %v", pool.Held(Total), pool.held)
	}
}
