package gateway

import (
	"context"
	"strconv"
	"time"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/health"
)

const (
	reportHealthEvery = time.Second
	// repeatHealthEvery restores the gauges of an Envoy that was restarted or configured anew.
	repeatHealthEvery = 15 * time.Second
)

// healthStats keeps Envoy's stats in step with the registry.
type healthStats struct {
	registry *health.Registry
	egress   *egress.Client
	// sent is what Envoy was last told of each part.
	sent map[partName]sentStatus
}

type partName struct {
	kind health.Kind
	name string
}

type sentStatus struct {
	health.Status
	at time.Time
}

func (h *healthStats) run(ctx context.Context) {
	tick := time.NewTicker(reportHealthEvery)
	defer tick.Stop()
	for {
		h.reportChanges(ctx)
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

// reportChanges leaves what Envoy did not take for the next time.
func (h *healthStats) reportChanges(ctx context.Context) {
	listed := map[partName]bool{}
	for _, part := range h.registry.Statuses() {
		key := partName{part.Kind, part.Name}
		listed[key] = true
		last := h.sent[key]
		if part.Since.Equal(last.Since) && part.Errors == last.Errors && time.Since(last.at) < repeatHealthEvery {
			continue
		}
		newErrors := part.Errors
		if part.Errors >= last.Errors { // else a reload has replaced the part
			newErrors -= last.Errors
		}
		if h.report(ctx, part, newErrors) == nil {
			h.sent[key] = sentStatus{part, time.Now()}
		}
	}
	// Envoy never drops a gauge, so a part that has gone must not be left failing.
	for key := range h.sent {
		if !listed[key] && h.report(ctx, health.Status{Kind: key.kind, Name: key.name, Since: time.Now()}, 0) == nil {
			delete(h.sent, key)
		}
	}
}

func (h *healthStats) report(ctx context.Context, part health.Status, newErrors uint64) error {
	failing := "0"
	if part.State == health.Failing {
		failing = "1"
	}
	return h.egress.Report(ctx, map[string]string{
		envoy.ReportKind: string(part.Kind), envoy.ReportName: part.Name, envoy.ReportFailing: failing,
		envoy.ReportSince: strconv.FormatInt(part.Since.Unix(), 10), envoy.ReportErrors: strconv.FormatUint(newErrors, 10),
	})
}
