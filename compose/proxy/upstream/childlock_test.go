package upstream

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
)

func TestHowLongASecondCallWaitsForAChild(t *testing.T) {
	const firstTakes = time.Minute
	asks := func(first *claim) { first.asking(true) }
	isCancelled := func(first *claim) { first.abandoned("alice"); first.end() }
	for name, test := range map[string]struct {
		first, second int64
		meanwhile     func(first *claim)
		caller, tool  string
		want          time.Duration
	}{
		"shared calls overlap":           {shared, shared, nil, "bob", "t", 0},
		"an exclusive call waits":        {shared, exclusive, nil, "bob", "t", firstTakes},
		"and is waited for":              {exclusive, shared, nil, "bob", "t", firstTakes},
		"an open question lets others":   {exclusive, exclusive, asks, "bob", "other", holdTime},
		"but not a tool known to ask":    {exclusive, exclusive, asks, "bob", "t", firstTakes},
		"another's cancelled call":       {shared, exclusive, isCancelled, "bob", "t", quietPeriod},
		"the caller's own":               {shared, exclusive, isCancelled, "alice", "t", 0},
		"which a shared call can ignore": {shared, shared, isCancelled, "bob", "t", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lock, began := newChildLock(), time.Now()
				begin := func(caller, tool string, weight int64) *claim {
					c := &claim{childLock: lock, weight: weight, call: &call{Request: &compose.Request{Key: tool}, owner: caller}}
					if err := c.begin(t.Context()); err != nil {
						t.Fatal(err)
					}
					return c
				}
				first := begin("alice", "t", test.first)
				if test.meanwhile != nil {
					test.meanwhile(first)
				}
				defer time.AfterFunc(firstTakes, first.end).Stop()
				begin(test.caller, test.tool, test.second).end()
				if got := time.Since(began); got != test.want {
					t.Errorf("it waited %s, want %s", got, test.want)
				}
			})
		})
	}
}
