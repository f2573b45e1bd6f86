// Package composetest gives tests what compiling and calling a server need.
package composetest

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/state"
)

// Env loads a tool file, as configtest.Write saves it, and returns its root server's Env. Load
// errors are left in Problems. Requests go straight to their URL, and Sleep does not wait.
func Env(t testing.TB, text string, beside ...string) *compose.Env {
	t.Helper()
	tree, problems := config.Load(configtest.Write(t, text, beside...), config.Options{Kinds: kinds.All})
	transport, lease := &http.Transport{DisableCompression: true}, new(lease.Pool).New()
	t.Cleanup(func() {
		if err := lease.Close(); err != nil {
			t.Error(err)
		}
		transport.CloseIdleConnections()
	})
	store := state.NewMemory()
	return &compose.Env{
		Tree: tree, Server: tree.Root, Problems: problems,
		Transport: transport, Store: store, Bus: state.NewBus(store), Lease: lease, Log: zap.NewNop(),
		Sleep: func(ctx context.Context, _ time.Duration) error { return context.Cause(ctx) },
	}
}

// OneProblem checks that each tool file, the first text of a row, has one problem when it is
// loaded, and that this holds the second text.
func OneProblem(t *testing.T, rows [][2]string) {
	t.Helper()
	for _, row := range rows {
		if report := configtest.Report(Env(t, row[0]).Problems); !strings.Contains(report, row[1]) || strings.Contains(report, "\n") {
			t.Errorf("%s\n got: %s\nwant: %s", row[0], report, row[1])
		}
	}
}

// Request returns a tool call from a client that can answer nothing, and the context to make it in.
func Request(t testing.TB, env *compose.Env, caller *compose.Caller, tool, args string) (context.Context, *compose.Request) {
	call := (&compose.Snapshot{Endpoint: env.Tree.Endpoint, Secrets: env.Tree.Secrets}).NewCall(caller)
	return t.Context(), &compose.Request{Call: call, Client: compose.Mute{}, Key: tool, Args: jsontext.Value(args)}
}
