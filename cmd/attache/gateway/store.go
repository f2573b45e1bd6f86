package gateway

import (
	"errors"
	"slices"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/state"
)

// openStore returns the store that the settings name.
func openStore(settings config.State, registry *health.Registry) (state.Store, error) {
	options := state.Options{Timeout: settings.Timeout.Value, Health: registry}
	switch {
	case settings.Redis.IsSet():
		return state.NewRedis(settings.Redis.Value, options)
	case settings.File.IsSet():
		return state.OpenFile(settings.File.Value, options)
	}
	memory := state.NewMemory()
	memory.ReportTo(registry)
	return memory, nil
}

// checkRedisURL reports a URL that openStore would refuse.
func checkRedisURL(tree *config.Tree, problems *config.Problems) {
	url := tree.Endpoint.State.Redis
	if !url.IsSet() || tree.Unresolved(url.Value) || problems.Failed() { // the loader may have refused it already
		return
	}
	if err := state.CheckRedisURL(url.Value); err != nil {
		problems.Errorf(url.Pos, "redis: %v", err)
	}
}

// checkSameStore reports each setting of the store that a reload would change.
func checkSameStore(served config.State, next *config.Endpoint, problems *config.Problems) {
	for _, setting := range []struct {
		key  string
		same bool
	}{
		{"redis", next.State.Redis.Value == served.Redis.Value},
		{"file", next.State.File.Value == served.File.Value},
		{"timeout", next.State.Timeout.Value == served.Timeout.Value},
	} {
		if !setting.same {
			problems.Errorf(next.Pos, "endpoint.state.%s has changed, which takes a restart", setting.key)
		}
	}
}

// loginRefused reports whether Redis has only ever turned this replica's password down. That stops a
// rollout with a wrong password, while an outage or a rotation does not take every replica out at once.
func loginRefused(registry *health.Registry) bool {
	return slices.ContainsFunc(registry.Statuses(), func(part health.Status) bool {
		return !part.Worked && errors.Is(part.Cause, state.ErrLogin)
	})
}
