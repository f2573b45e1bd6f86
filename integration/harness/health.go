package harness

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/internal/health"
)

// Health returns the parts in /api/health, each under "KIND NAME".
func (g *Gateway) Health(t testing.TB) map[string]health.Status {
	t.Helper()
	_, body := Get(t, g.Status+"/api/health")
	var report struct {
		Parts []health.Status `json:"parts"`
	}
	if err := json.Unmarshal([]byte(body), &report); err != nil {
		t.Fatalf("%v: %s", err, body)
	}
	parts := map[string]health.Status{}
	for _, part := range report.Parts {
		parts[fmt.Sprint(part.Kind, " ", part.Name)] = part
	}
	return parts
}

// AwaitHealth waits for the part "KIND NAME" to be in a state, and checks what its last error contains.
func (g *Gateway) AwaitHealth(t testing.TB, part string, state health.State, lastError ...string) {
	t.Helper()
	var status health.Status
	g.Await(t, fmt.Sprintf("%s is %s", part, state), func() bool {
		status = g.Health(t)[part]
		return status.State == state
	})
	ExpectContains(t, status.LastError, lastError...)
}
