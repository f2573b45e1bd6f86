package upstream

import (
	"io"
	"testing"
	"time"
)

func TestAFailingChildIsRestartedEverMoreSlowly(t *testing.T) {
	for _, test := range []struct{ lastWait, lived, want time.Duration }{
		{0, 0, 100 * time.Millisecond},
		{time.Second, 0, 2 * time.Second},
		{20 * time.Second, 0, 30 * time.Second},
		{30 * time.Second, time.Minute, 100 * time.Millisecond},
	} {
		r := restarts{started: time.Now().Add(-test.lived), wait: test.lastWait}
		first, second := r.ended(io.EOF), r.ended(io.EOF)
		if !first || second || r.wait != test.want {
			t.Errorf("%+v: the wait is %s, and the failure counted %t then %t", test, r.wait, first, second)
		}
	}
}
