package admission

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/share"
	"github.com/attache-mcp/attache/processor/transport"
)

// chunks is a body that arrives in parts.
type chunks struct {
	transport.Wire
	parts []string
}

func (c *chunks) Read() ([]byte, bool, error) {
	next := c.parts[0]
	c.parts = c.parts[1:]
	return []byte(next), len(c.parts) == 0, nil
}

func TestReadBody(t *testing.T) {
	limits := &config.Limits{Request: 4, Buffers: 8, ReadTime: time.Minute}
	for _, row := range []struct {
		heldByOthers int64
		parts        []string
		want         string
	}{
		{0, []string{"ab", "cd"}, "abcd"},
		{0, []string{"ab", "cde"}, "limit request"},
		{10, []string{"ab", "cd"}, "abcd"},
		{11, []string{"ab", "cd"}, "limit buffers"},
		{99, []string{"abcd"}, "abcd"},
	} {
		var load Load
		load.Shares.Bytes.Add(row.heldByOthers, 0, share.Total)
		buffer := Buffer{Load: &load, Limits: limits}
		body, err := buffer.ReadBody(&transport.Head{}, &chunks{parts: row.parts}, limits.Request, nil)
		buffer.Release()
		held := load.Shares.Bytes.Held(share.Total)
		if got := fmt.Sprint(string(body), err); !strings.Contains(got, row.want) || held != row.heldByOthers {
			t.Errorf("%v: got %s, and %d bytes stay held", row, got, held)
		}
	}
}

func TestClosedLoadRefusesCallsAndAwaitsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var load Load
		load.BeginExchange()
		time.AfterFunc(3*time.Second, load.EndExchange)
		load.Close()
		if err := load.BeginCall("", &config.Limits{Calls: 1}); !errors.Is(err, ErrDraining) {
			t.Errorf("BeginCall = %v", err)
		}
		start := time.Now()
		load.AwaitIdle(t.Context(), 0, time.Minute)
		if took := time.Since(start).Round(time.Second); took != 3*time.Second {
			t.Errorf("waited %s for an exchange of 3s", took)
		}
	})
}

func TestLargeRepliesArePacedByCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var load Load
		limits := config.DefaultLimits()
		send := func(caller string, size, count int) time.Duration {
			began, result := time.Now(), rawjson.Object{{Key: "content", Value: make([]byte, size)}}
			for range count {
				load.PaceReply(t.Context(), caller, result, &limits)
			}
			return time.Since(began)
		}
		got := fmt.Sprint(send("ann", 8<<20, 48), send("ann", largeReply-1, 5000), send("bob", 8<<20, 1), send("ann", 8<<20, 1))
		if got != "0s 0s 0s 3s" {
			t.Errorf("they waited %s", got)
		}
	})
}
