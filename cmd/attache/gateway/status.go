package gateway

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/state"
)

// status serves the probes, the parts' health and the egress inventory. It listens before the file is loaded, so
// that a slow start is alive but not ready.
type status struct {
	*http.Server
	mux     *http.ServeMux
	isReady atomic.Bool
}

func listenStatus(address envoy.Address, profiles bool, parts *health.Registry) (*status, error) {
	listener, err := listen(address)
	if err != nil {
		return nil, fmt.Errorf("--status: %w", err)
	}
	s := &status{mux: http.NewServeMux()}
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.isReady.Load() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		if loginRefused(parts) {
			http.Error(w, "not ready: "+state.ErrLogin.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	s.mux.Handle("GET /api/health", parts)
	if profiles {
		s.mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		s.mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	s.Server = &http.Server{Handler: s.mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() { _ = s.Serve(listener) }() // it ends with Close, and the probes tell if it ends sooner
	return s, nil
}

func (s *status) ready(inventory http.Handler) {
	s.mux.Handle("GET /api/egress", inventory)
	s.isReady.Store(true)
}

func (s *status) draining() { s.isReady.Store(false) }
