//go:build !linux

package transport

// killOnExit does nothing here. If this process is killed, a child learns of it only as its input closes.
func killOnExit(int) (cancelKill func(), err error) { return func() {}, nil }
