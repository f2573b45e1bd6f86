//go:build !linux

package confine

import (
	"fmt"
	"runtime"
)

// Process fails, since only Linux has seccomp.
func Process() error { return fmt.Errorf("it takes Linux's seccomp, and this is %s", runtime.GOOS) }
