// Package testtool finds, for tests, the checkout and the programs that its scripts install.
package testtool

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// checkout is found from the folder that a test starts in, since -trimpath hides the source's own.
var checkout = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Path returns a path inside the checkout.
func Path(parts ...string) string { return filepath.Join(append([]string{checkout}, parts...)...) }

// Script runs one of the checkout's scripts/get-*, and returns the path that it prints.
func Script(script string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.Command(Path("scripts", script), args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/%s: %w\n%s", script, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

var installs sync.Map

// Install is Script for a test, and runs each script once.
func Install(t testing.TB, script string, args ...string) string {
	t.Helper()
	install, _ := installs.LoadOrStore(script+" "+strings.Join(args, " "), sync.OnceValues(func() (string, error) { return Script(script, args...) }))
	path, err := install.(func() (string, error))() //nolint:forcetypeassert // stored just above
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var handedOut sync.Map

// PickAddress returns a loopback host:port for another process to listen on. Its port is below
// the ephemeral range, so that no outgoing connection takes it in the meantime.
func PickAddress() (string, error) {
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if _, used := handedOut.LoadOrStore(address, true); used {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address, nil
		}
	}
	return "", errors.New("found no free loopback port")
}

// FreeAddress is PickAddress for a test.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := PickAddress()
	if err != nil {
		t.Fatal(err)
	}
	return address
}

// Eventually waits for a condition that another process or goroutine brings about. The deadline
// is generous: it is there to end a test that has failed, not to measure one.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
