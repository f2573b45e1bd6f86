package harness

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/attache-mcp/attache/internal/testtool"
)

// stopTime is longer than attache gives its calls to finish.
const stopTime = 40 * time.Second

// Process is a program that a test started.
type Process struct {
	command *exec.Cmd
	output  transcript
	exited  chan struct{}
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
	// reading is held by whoever keeps the output from being read.
	reading sync.Mutex
}

func (t *transcript) Write(p []byte) (int, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

// StartProcess runs a program until the test ends. A test that fails shows what it printed, and
// a data race in it fails the test.
func StartProcess(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{command: command, exited: make(chan struct{})}
	command.Stdout, command.Stderr, command.WaitDelay = &p.output, &p.output, time.Second
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = command.Wait() // Wait reports the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Stop()
		if strings.Contains(p.Logs(), "WARNING: DATA RACE") {
			t.Error("the race detector reported a race")
		}
		if t.Failed() {
			t.Logf("%s printed:\n%s", filepath.Base(command.Path), p.Logs())
		}
	})
	return p
}

// StartEnvoy runs an Envoy of the test's own on a bootstrap, and waits until it listens on address.
func StartEnvoy(t testing.TB, version, bootstrap, address string) *Process {
	t.Helper()
	path := filepath.Join(Files{"envoy.yaml": bootstrap}.Write(t), "envoy.yaml")
	envoy := StartProcess(t, exec.Command(Envoy(t, version), "-c", path, "--disable-hot-restart", "--concurrency", "1", "-l", "warn"))
	envoy.AwaitListening(t, address)
	return envoy
}

// PID returns the process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Logs returns what the process has printed so far, on either stream.
func (p *Process) Logs() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// StopReading lets the pipe of the process's output fill up, until resume is called.
func (p *Process) StopReading() (resume func()) {
	p.output.reading.Lock()
	return sync.OnceFunc(p.output.reading.Unlock)
}

// Await waits for a condition, and fails at once if the process exits first.
func (p *Process) Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	testtool.Eventually(t, what, func() bool {
		select {
		case <-p.exited:
			if !holds() {
				t.Fatalf("the process exited while waiting until %s", what)
			}
			return true
		default:
			return holds()
		}
	})
}

// AwaitLog waits until the process has printed text.
func (p *Process) AwaitLog(t testing.TB, text string) {
	t.Helper()
	p.Await(t, "it prints "+text, func() bool { return strings.Contains(p.Logs(), text) })
}

// AwaitListening waits until a TCP address takes connections.
func (p *Process) AwaitListening(t testing.TB, address string) {
	t.Helper()
	p.Await(t, "it listens on "+address, func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
}

// Signal sends the process a signal, unless it has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.command.Process.Signal(signal) }

// Wait returns the exit status once there is one, killing a process that takes too long.
func (p *Process) Wait() int {
	select {
	case <-p.exited:
	case <-time.After(stopTime):
		p.Signal(os.Kill)
		<-p.exited
	}
	return p.command.ProcessState.ExitCode()
}

// Stop ends the process with SIGTERM, and returns its exit status.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}
