package gateway

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/metadata"
)

const (
	// stepQueueLength holds several steps of the most elements that for_each allows by default.
	stepQueueLength = 8192
	// stepSenders overlap their round trips to Envoy.
	stepSenders = 8
)

// stepStats has Envoy count the calls that steps make. No call waits for it: past a full queue, it drops them.
type stepStats struct {
	queue   chan map[string]string
	dropped atomic.Int64
}

func newStepStats() *stepStats {
	return &stepStats{queue: make(chan map[string]string, stepQueueLength)}
}

// add queues a call that was made under the server named root.
func (s *stepStats) add(root string, step compose.StepCall) {
	fields := map[string]string{metadata.Outcome: string(step.Outcome), envoy.ReportMillis: strconv.FormatInt(step.Took.Milliseconds(), 10)}
	switch tool := step.Tool; {
	case tool == nil:
		fields[metadata.Server], fields[metadata.Tool] = root, metadata.Unknown
	case tool.Untagged || tool.Unlisted:
		fields[metadata.Server], fields[metadata.Tool] = tool.Origin, "(other)"
	default:
		fields[metadata.Server], fields[metadata.Tool] = tool.Origin, tool.Name
	}
	if refusal := step.Refusal; refusal != nil && refusal.Filter != "" {
		fields[metadata.Filter], fields[metadata.RefusedBy] = refusal.Filter, refusal.Server
	}
	select {
	case s.queue <- fields:
	default:
		s.dropped.Add(1)
	}
}

func (s *stepStats) run(ctx context.Context, client *egress.Client, log *zap.Logger) {
	var senders sync.WaitGroup
	defer senders.Wait()
	for range stepSenders {
		senders.Go(func() { s.send(ctx, client) })
	}
	for compose.Sleep(ctx, time.Minute) == nil {
		if dropped := s.dropped.Swap(0); dropped > 0 {
			log.Warn("calls made by steps are missing from Envoy's stats", zap.Int64("calls", dropped))
		}
	}
}

func (s *stepStats) send(ctx context.Context, client *egress.Client) {
	for {
		select {
		case <-ctx.Done():
			return
		case fields := <-s.queue:
			if client.Report(ctx, fields) != nil {
				s.dropped.Add(1)
			}
		}
	}
}
