package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
)

const reloads = 6

// footprint is what one version's processor needs for 10,000 tools, and for 200 upstreams.
type footprint struct {
	// Load holds whole times of `attache check`, and Reload the times from SIGHUP until a change is served.
	Load   []float64 `json:"load_ms"`
	Reload []float64 `json:"reload_ms"`

	Resident      float64 `json:"resident_mb"`
	Reloaded      float64 `json:"resident_after_reloads_mb"`
	UpstreamsHeap float64 `json:"upstreams_heap_mb"`
}

func (f *footprint) measureReloads(ctx context.Context, l *lab, version *server, tools int, rest time.Duration) error {
	s, err := l.start(ctx, &work{name: "reload", Tools: tools, Varied: true, Catalog: "small"}, version)
	if err != nil {
		return err
	}
	defer s.stop()
	for edition := range reloads + 1 {
		if edition > 0 {
			took, err := s.reload(ctx, edition)
			if err != nil {
				return s.explain(err)
			}
			f.Reload = append(f.Reload, took)
		}
		if err := compose.Sleep(ctx, rest); err != nil {
			return err
		}
		memory, err := s.memory()
		if err != nil {
			return err
		}
		f.Reloaded = tenths(float64(memory.VmRSS) / 1e6)
		if edition == 0 {
			f.Resident = f.Reloaded
		}
	}
	return nil
}

// writeEdition writes the small file that a file of varied tools mounts.
func (s *subject) writeEdition(edition int) error {
	return os.WriteFile(s.path("small.yaml"), fmt.Appendf(nil, "name: small\ntools: [{name: edition, static: edition %d}]\n", edition), 0o600)
}

// reload returns the milliseconds until a change to the small file is served.
func (s *subject) reload(ctx context.Context, edition int) (float64, error) {
	start := time.Now()
	if err := errors.Join(s.writeEdition(edition), s.processes[0].Process.Signal(syscall.SIGHUP)); err != nil {
		return 0, err
	}
	_, err := s.await(ctx, mcp.MethodCallTool, `{"name":"edition"}`, func(reply harness.Reply) bool { return reply.Text() == fmt.Sprint("edition ", edition) })
	return tenths(time.Since(start).Seconds() * 1e3), err
}

// measureUpstreams reads the live heap once every upstream has listed its tool.
func (f *footprint) measureUpstreams(ctx context.Context, l *lab, version *server, upstreams int) error {
	s, err := l.start(ctx, &work{name: "upstreams", Upstreams: upstreams, Catalog: "small"}, version)
	if err != nil {
		return err
	}
	defer s.stop()
	all := func(reply harness.Reply) bool {
		return strings.Count(reply.Get("result", "tools"), `tool_0"`) == upstreams
	}
	if _, err := s.await(ctx, mcp.MethodListTools, "{}", all); err != nil {
		return s.explain(err)
	}
	var profile string
	for range 2 { // pooled buffers outlast one collection
		_, profile = harness.Get(l.t, "http://"+s.Inner+"/debug/pprof/heap?gc=1&debug=1")
	}
	_, figure, _ := strings.Cut(profile, "# HeapAlloc =")
	var bytes float64
	_, err = fmt.Sscan(figure, &bytes)
	f.UpstreamsHeap = tenths(bytes / 1e6)
	return s.explain(err)
}
