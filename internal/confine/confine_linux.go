package confine

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/landlock-lsm/go-landlock/landlock"
)

// Process confines every thread of this process, for good. It can then compute, and use the
// descriptors that it already has.
func Process() error {
	if err := restrictAccess(); err != nil {
		return fmt.Errorf("landlock: %w", err)
	}
	return restrictSystemCalls()
}

// restrictAccess grants nothing, under as much of Landlock as the kernel has.
func restrictAccess() error { return landlock.V6.BestEffort().Restrict() }

// allowed is what the Go runtime needs, and the C library under the race detector. With tgkill
// the runtime interrupts a loop that calls nothing.
var allowed = []string{
	"read", "write", "close", "exit", "exit_group", "restart_syscall",
	"brk", "mmap", "munmap", "mprotect", "madvise",
	"futex", "nanosleep", "clock_nanosleep", "sched_yield", "epoll_create1", "epoll_ctl", "epoll_pwait", "eventfd2",
	"tgkill", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "rseq", "set_robust_list", "sched_getaffinity",
	"clock_gettime", "gettimeofday", "getrusage", "getpid", "getppid", "gettid", "getrandom",
}

// restrictSystemCalls loads two filters, because the library's test of an argument overwrites the
// number of the call, and so must come last in its filter.
func restrictSystemCalls() error {
	// A filter must be loaded by the thread that gave up new privileges.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	otherProcess := withFirstArgument("tgkill", seccomp.NotEqual, uint64(os.Getpid()))
	if err := load(seccomp.ActionAllow, seccomp.SyscallGroup{Action: seccomp.ActionErrno, NamesWithCondtions: otherProcess}); err != nil {
		return err
	}
	newThread := withFirstArgument("clone", seccomp.BitsSet, syscall.CLONE_THREAD)
	return load(seccomp.ActionErrno,
		// A filter cannot read clone3's flags. Told that there is no such call, the C library uses clone.
		seccomp.SyscallGroup{Action: seccomp.ActionErrno | seccomp.Action(syscall.ENOSYS), Names: []string{"clone3"}},
		seccomp.SyscallGroup{Action: seccomp.ActionAllow, Names: allowed, NamesWithCondtions: newThread})
}

func withFirstArgument(call string, test seccomp.Operation, value uint64) []seccomp.NameWithConditions {
	return []seccomp.NameWithConditions{{Name: call, Conditions: seccomp.ArgumentConditions{{Operation: test, Value: value}}}}
}

func load(otherwise seccomp.Action, groups ...seccomp.SyscallGroup) error {
	return seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{DefaultAction: otherwise, Syscalls: groups}})
}
