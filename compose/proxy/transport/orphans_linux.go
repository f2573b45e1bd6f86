package transport

import (
	"errors"

	"golang.org/x/sys/unix"
)

// killOnExit has the kernel kill a process group when this process ends, however it ends.
//
// Pdeathsig would reach only the child, and under a launcher such as npx the server is a grandchild.
// So this process holds a pipe that it never uses, with each end set to send the group SIGKILL, in
// place of SIGIO, when the other closes. Exiting closes one of them first.
func killOnExit(group int) (cancelKill func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return func() {}, err
	}
	for _, end := range ends {
		for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, failure := unix.FcntlInt(uintptr(end), setting[0], setting[1])
			err = errors.Join(err, failure)
		}
	}
	return func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }, err
}
