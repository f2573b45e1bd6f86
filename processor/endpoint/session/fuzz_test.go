package session

import (
	"testing"

	"github.com/attache-mcp/attache/internal/mcp"
)

func FuzzSessionID(f *testing.F) {
	f.Add(`{"roots": {}}`)
	f.Add("2025-11-25.ABCDEFGHIJKLMNOPQRSTUVWXYZ.e30")
	f.Fuzz(func(t *testing.T, text string) {
		if revision, capabilities, ok := parseID(text); ok && (revision.Modern() || !capabilities.IsValid()) {
			t.Errorf("%q is a session of %s with %q", text, revision, capabilities)
		}
		if mcp.Validate([]byte(text), 64) != nil { // as a request's body has been
			return
		}
		id := NewID(mcp.Revision20251125, []byte(text))
		if _, _, ok := parseID(id); !ok {
			t.Errorf("%q gave the id %q, which is refused", text, id)
		}
	})
}
