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
		r := restarts{wait: test.lastWait}
		r.ended(time.Now().Add(-test.lived), io.EOF)
		if r.wait != test.want {
			t.Errorf("%+v: the wait is %s", test, r.wait)
		}
	}
}
