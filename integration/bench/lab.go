package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// lab is what the cases share, and everything that has to be stopped at the end.
type lab struct {
	dir, envoy, wrk string
	backend         *httptest.Server
	grpcBackend     *grpcBackend
	token, jwks     string
	t               *setup
	installed       map[*server]string
	// replies holds attache's reply for each work.
	replies  map[*work][]byte
	subjects []*subject
}

func newLab() (l *lab, err error) {
	l = &lab{installed: map[*server]string{}, replies: map[*work][]byte{}}
	if l.envoy, err = testtool.Script("get-envoy", harness.NewestEnvoy); err != nil {
		return nil, err
	}
	if l.wrk, err = testtool.Script("get-package", "wrk"); err != nil {
		return nil, err
	}
	if l.token, l.jwks, err = issue(); err != nil {
		return nil, err
	}
	if l.grpcBackend, err = startGRPCBackend(); err != nil {
		return nil, err
	}
	if l.dir, err = os.MkdirTemp("", "bench-"); err != nil {
		return nil, err
	}
	l.t = &setup{dir: l.dir}
	l.backend = httptest.NewServer(backend(l.jwks))
	return l, nil
}

func (l *lab) close() {
	for _, s := range l.subjects {
		s.stop()
	}
	for _, cleanup := range l.t.cleanups {
		cleanup()
	}
	l.backend.Close()
	l.grpcBackend.Stop()
	os.RemoveAll(l.dir)
}

func (l *lab) install(s *server) (err error) {
	if s.install != nil && l.installed[s] == "" {
		l.installed[s], err = s.install()
	}
	return err
}

// built returns the path of a program that `make bench` has built.
func built(name string) string { return testtool.Path("bin", "bench", name) }

// prepare returns a subject with its folder and addresses, and nothing running.
func (l *lab) prepare(w *work, s *server) (*subject, error) {
	prepared := &subject{lab: l, work: w, server: s, measured: measuredCase{Work: w.name, Server: s.name}}
	prepared.dir = filepath.Join(l.dir, fmt.Sprint(len(l.subjects)))
	l.subjects = append(l.subjects, prepared)
	for _, address := range []*string{&prepared.Listen, &prepared.Inner, &prepared.Outbound} {
		var err error
		if *address, err = testtool.PickAddress(); err != nil {
			return nil, err
		}
	}
	prepared.client = harness.Client{URL: "http://" + prepared.Listen + "/mcp"}
	return prepared, errors.Join(l.install(s), os.Mkdir(prepared.dir, 0o700))
}

// start returns a subject once it has given one right reply.
func (l *lab) start(ctx context.Context, w *work, s *server) (*subject, error) {
	started, err := l.prepare(w, s)
	if err != nil {
		return nil, err
	}
	if err = s.start(started); err == nil {
		err = started.awaitReply(ctx)
	}
	return started, started.explain(err)
}
