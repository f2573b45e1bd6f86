// Package redistest runs a real Redis on loopback for a test.
package redistest

import (
	"net"
	"os/exec"
	"slices"
	"testing"

	"github.com/attache-mcp/attache/internal/testtool"
)

// Server is a Redis that keeps nothing on disk.
type Server struct {
	URL string

	t       testing.TB
	address string
	args    []string
	process *exec.Cmd
}

// Start runs a Redis until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	return start(t)
}

func start(t testing.TB, args ...string) *Server {
	t.Helper()
	address := testtool.FreeAddress(t)
	s := &Server{URL: "redis://" + address, t: t, address: address, args: args}
	s.Restart()
	t.Cleanup(s.Stop)
	return s
}

// Restart starts the server again, empty, on the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	host, port, _ := net.SplitHostPort(s.address)
	s.process = exec.Command(testtool.Install(s.t, "get-package", "redis-server"),
		slices.Concat(s.args, []string{"--bind", host, "--port", port, "--save", "", "--dir", s.t.TempDir()})...)
	if err := s.process.Start(); err != nil {
		s.t.Fatal(err)
	}
	testtool.Eventually(s.t, "Redis listens", func() bool {
		connection, err := net.Dial("tcp", s.address)
		return err == nil && connection.Close() == nil
	})
}

// Stop kills the server.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait() // it reports the kill
		s.process = nil
	}
}
