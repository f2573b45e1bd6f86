package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os/exec"
	"time"

	"github.com/prometheus/procfs"

	"github.com/attache-mcp/attache/internal/mcp"
)

// scale is how attache grows with its tools and its idle streams.
type scale struct {
	// The times of `attache check`, less its time for a file of one tool.
	Load1000  []float64 `json:"load_1000_tools_ms"`
	Load10000 []float64 `json:"load_10000_tools_ms"`
	// PeakResident is the processor's, with 1,000 tools under load.
	PeakResident float64 `json:"peak_resident_mb"`
	// PerStream is what each idle stream adds to the processor's resident memory.
	PerStream float64 `json:"idle_stream_kb"`
	// Versions has attache and its first release, by name.
	Versions map[string]*footprint `json:"versions,omitempty"`
}

func (l *lab) measureScale(ctx context.Context) (*scale, error) {
	log.Print("loading, reloading and memory")
	repeats, sizes, streams, upstreams, rest := *rounds, [...]int{1, 1000, 10_000}, 10_000, 200, 2*time.Second
	now, first := new(footprint), new(footprint)
	measured := &scale{Versions: map[string]*footprint{attache.name: now, release.name: first}}
	compared := versions
	if *smoke {
		repeats, sizes, streams, upstreams, rest, compared = 1, [...]int{1, 10, 100}, 100, 3, 0, alone
	}
	for range repeats {
		var took [3]float64
		for i, tools := range sizes {
			var err error
			if took[i], err = l.loadTime(ctx, attache, tools); err != nil {
				return nil, err
			}
		}
		measured.Load1000 = append(measured.Load1000, tenths(took[1]-took[0]))
		measured.Load10000 = append(measured.Load10000, tenths(took[2]-took[0]))
		now.Load = append(now.Load, tenths(took[2]))
		if !*smoke {
			whole, err := l.loadTime(ctx, release, sizes[2])
			if err != nil {
				return nil, err
			}
			first.Load = append(first.Load, tenths(whole))
		}
	}
	for _, version := range compared {
		f := measured.Versions[version.name]
		if err := errors.Join(f.measureReloads(ctx, l, version, sizes[2], rest), f.measureUpstreams(ctx, l, version, upstreams)); err != nil {
			return nil, err
		}
	}
	return measured, measured.measureStreams(ctx, l, time.Duration(repeats)*time.Second, streams)
}

// measureStreams puts the processor under load, and then opens the streams.
func (measured *scale) measureStreams(ctx context.Context, l *lab, load time.Duration, streams int) error {
	s, err := l.start(ctx, &work{name: "memory", Tools: 1000, Varied: true, Catalog: "small"}, attache)
	if err != nil {
		return err
	}
	defer s.stop()
	quiet, err := s.memory()
	if err != nil {
		return err
	}
	if _, err := s.sample(ctx, connections, load); err != nil {
		return err
	}
	loaded, err := s.memory()
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	if err := s.openStreams(ctx, streams); err != nil {
		return s.explain(err)
	}
	// Against the process before any load, so that the streams cannot hide in the heap that it left.
	listening, err := s.memory()
	measured.PeakResident = tenths(float64(loaded.VmHWM) / 1e6)
	measured.PerStream = tenths((float64(listening.VmRSS) - float64(quiet.VmRSS)) / 1e3 / float64(streams))
	return err
}

// loadTime is in milliseconds.
func (l *lab) loadTime(ctx context.Context, version *server, tools int) (float64, error) {
	s, err := l.prepare(&work{Tools: tools, Varied: true}, version)
	if err != nil {
		return 0, err
	}
	if err := s.writeFiles(); err != nil {
		return 0, err
	}
	start := time.Now()
	if output, err := exec.CommandContext(ctx, s.binary(), "check", s.path("attache.yaml")).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("attache check: %w\n%.2000s", err, output)
	}
	return time.Since(start).Seconds() * 1e3, nil
}

// memory is the processor's, without its Envoy.
func (s *subject) memory() (procfs.ProcStatus, error) {
	process, err := procfs.NewProc(s.processes[0].Process.Pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return process.NewStatus()
}

// openStreams subscribes count times, until ctx ends. HTTP/2 spares a file descriptor for each.
func (s *subject) openStreams(ctx context.Context, count int) error {
	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	for range count {
		request := s.client.NewRequest(ctx, "1", mcp.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
		response, err := h2c.RoundTrip(request) //nolint:bodyclose // ctx ends it
		if err != nil {
			return err
		}
		if response.Header.Get("Content-Type") != "text/event-stream" {
			return fmt.Errorf("a subscription got %s, and no stream", response.Status)
		}
	}
	return nil
}
