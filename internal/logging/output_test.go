package logging

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/internal/health"
)

func TestAnUnreadPipeHoldsUpOnlyTheFirstEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := New(writer, zap.InfoLevel, true)
		registry := health.New(log.Logger, log.Redact)
		log.ReportTo(registry)
		if listed := registry.Statuses(); len(listed) != 0 {
			t.Errorf("before any fault, %v is listed", listed)
		}
		began := time.Now()
		for range 100 {
			log.Info("first")
		}
		if took, part := time.Since(began), registry.Status(health.Log, "stderr"); took != writeTime || part.State != health.Failing || part.Errors < 99 {
			t.Errorf("after %s, the part is %+v", took, part)
		}
		lines := bufio.NewScanner(reader)
		for _, want := range []string{"first", "recovered"} {
			if !lines.Scan() || !strings.Contains(lines.Text(), want) {
				t.Errorf("got %s, want %s", lines.Text(), want)
			}
		}
	})
}

func TestLimitCountsEachMessageBySecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := Limit(New(&out, zap.InfoLevel, true).Logger, 2)
		for range 2 {
			for range 5 {
				log.With(zap.Int("n", 1)).Info("flood")
			}
			log.Info("rare")
			time.Sleep(time.Second)
		}
		if floods, rares := strings.Count(out.String(), "flood"), strings.Count(out.String(), "rare"); floods != 4 || rares != 2 {
			t.Errorf("got %d and %d entries", floods, rares)
		}
	})
}
