package script

import (
	"bytes"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// A caller's code may have taken over its worker.
func FuzzSandboxMessages(f *testing.F) {
	f.Add([]byte("\x04\x16\x00\x00\x00" + `{"name":"a","args":{}}` + "\x05\x01\x00\x00\x00\xff" + "\x01\x01\x00\x00\x007"))
	limits := config.DefaultLimits()
	f.Fuzz(func(t *testing.T, said []byte) {
		var turn Turn
		execution := &Execution{call: &compose.Call{Budget: compose.Budget{Limits: &limits}}}
		for worker := bytes.NewReader(said); ; {
			kind, reply, err := readReply(worker, 1024)
			if err != nil || execution.add(&turn, kind, reply) != nil {
				break
			}
		}
		for _, call := range turn.Calls {
			if call.Args != nil && !call.Args.IsValid() {
				t.Errorf("%q gave the arguments %q", said, call.Args)
			}
		}
		if turn.Value != nil && !turn.Value.IsValid() {
			t.Errorf("%q gave the value %q", said, turn.Value)
		}
	})
}
