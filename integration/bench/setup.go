package main

import (
	"context"
	"fmt"
	"os"
	"testing"
)

// setup lets the benchmark use the tests' provider, browser, certificates and Redis. It has only
// the methods that they call.
type setup struct {
	testing.TB
	dir      string
	cleanups []func()
}

func (*setup) Helper()                  {}
func (*setup) Context() context.Context { return context.Background() }
func (t *setup) Cleanup(f func())       { t.cleanups = append(t.cleanups, f) }

// Fatal panics, so that the lab is closed on the way out.
func (*setup) Fatal(args ...any)                   { panic(fmt.Sprint(args...)) }
func (t *setup) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }

func (t *setup) TempDir() string {
	dir, err := os.MkdirTemp(t.dir, "")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
