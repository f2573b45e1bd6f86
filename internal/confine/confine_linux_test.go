package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

var confinements = map[string]func() error{
	"nothing": func() error { return nil }, "landlock": restrictAccess, "seccomp": restrictSystemCalls, "both": Process,
}

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "exit":
	case len(os.Args) == 4 && confinements[os.Args[1]] != nil:
		attempt(confinements[os.Args[1]], os.Args[2], os.Args[3])
	default:
		os.Exit(m.Run())
	}
}

// attempt prints what the process is refused once it is confined, on a thread that it had before.
func attempt(confine func() error, file, address string) {
	locked, confined, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		close(locked)
		<-confined
		report := func(what string, err error) {
			if errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.ENOSYS) {
				fmt.Print(what, " ")
			} else if err != nil {
				fmt.Print(err, " ")
			}
		}
		_, err := os.ReadFile(file)
		report("read", err)
		report("create", os.WriteFile(file+".new", nil, 0o600))
		_, err = net.Dial("tcp", address)
		report("connect", err)
		_, err = syscall.ForkExec(os.Args[0], []string{"child", "exit"}, nil)
		report("run", err)
		report("kill", syscall.Kill(os.Getppid(), 0))
		report("tgkill", syscall.Tgkill(os.Getppid(), os.Getppid(), 0))
		report("its own tgkill", syscall.Tgkill(os.Getpid(), syscall.Gettid(), 0))
	}()
	<-locked
	if err := confine(); err != nil {
		fmt.Print(err)
	}
	// Told anything else, the C library would give up on starting a thread.
	if _, _, errno := unix.Syscall(unix.SYS_CLONE3, 0, 0, 0); errno == syscall.EPERM {
		fmt.Print("clone3 ")
	}
	close(confined)
	<-done

	// The runtime can still start threads and collect garbage.
	var started sync.WaitGroup
	for range 16 {
		started.Add(1)
		go func() {
			runtime.LockOSThread()
			started.Done()
			select {}
		}()
	}
	started.Wait()
	runtime.GC()
}

func TestTheKernelRefusesFilesSocketsAndProcesses(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()

	const all = "read create connect run kill tgkill"
	refused := map[string]string{"nothing": "", "seccomp": all, "both": all}
	const withSignals = 6
	if version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno == 0 && version >= withSignals {
		refused["landlock"] = all
	}
	for name, want := range refused {
		output, err := exec.Command(os.Args[0], name, file, listener.Addr().String()).CombinedOutput()
		if got := strings.TrimSpace(string(output)); got != want || err != nil {
			t.Errorf("under %s: refused %q, %v; want %q", name, got, err, want)
		}
	}
}
