package proxy

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/compose/proxy/upstream"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

const (
	defaultTimeout     = 30 * time.Second
	defaultIdleTimeout = 10 * time.Minute
	defaultListTTL     = time.Minute
	defaultMaxChildren = 32
	// never is the idle timeout of a shared child, which may hold state that stopping it would lose.
	never = 100 * 365 * 24 * time.Hour
)

// compileOptions checks what the loader cannot, and says how to reach the upstream.
func compileOptions(env *compose.Env, creds *credentials.Credentials) upstream.Options {
	file := settingsOf(env.Server)
	options := upstream.Options{
		Server: env.Name(), Transport: env.Transport, Credentials: creds, Protocol: pinnedRevision(env),
		Timeout: file.Timeout.Or(defaultTimeout), IdleTimeout: file.IdleTimeout.Or(defaultIdleTimeout),
		Limits: env.Limits(), Secrets: env.Secrets(), Log: env.Log, Health: env.Health,
	}
	if options.IdleTimeout <= 0 {
		env.Problems.Errorf(file.IdleTimeout.Pos, "idle_timeout: expected a duration above zero")
	}
	if len(file.Command) == 0 {
		options.URL = checkedURL(env)
		return options
	}

	env.Problems.Warnf(file.Command[0].Pos, "the traffic of this command does not pass through Envoy, so no egress rule applies to it")
	options.Credentials, options.IdleTimeout = nil, file.IdleTimeout.Or(never)
	options.Command, options.LogStderr = transport.Command{Args: config.Values(file.Command), Dir: file.Dir.Value}, file.Stderr.Value != "ignore"
	for _, variable := range file.Env {
		if variable.Value.IsSet() {
			options.Command.Env = append(options.Command.Env, variable.Key.Value+"="+variable.Value.Value)
		}
	}
	if variables := file.callerVariables(); variables != nil {
		options.Credentials, options.MaxChildren = creds.AsVariables(env, variables), file.MaxChildren.Or(defaultMaxChildren)
		options.IdleTimeout = file.IdleTimeout.Or(defaultIdleTimeout)
	}
	return options
}

func pinnedRevision(env *compose.Env) mcp.Revision {
	protocol := settingsOf(env.Server).Protocol
	if protocol.Or("auto") == "auto" || env.Tree.Unresolved(protocol.Value) {
		return ""
	}
	revision := mcp.Revision(protocol.Value)
	// The loader has reported anything that is not even a date.
	if _, err := fmt.Sscanf(protocol.Value, "%4d-%2d-%2d", new(int), new(int), new(int)); err == nil && !slices.Contains(mcp.Revisions, revision) {
		var known []string
		for _, revision := range mcp.Revisions {
			known = append(known, string(revision))
		}
		env.Problems.Errorf(protocol.Pos, "protocol: expected auto or one of %s, found %q%s",
			strings.Join(known, ", "), protocol.Value, config.Suggest(protocol.Value, known))
	}
	return revision
}

// checkedURL never returns nil, which would stand for a command.
func checkedURL(env *compose.Env) *url.URL {
	text := settingsOf(env.Server).URL
	target, err := url.Parse(text.Value)
	if err == nil && target.User != nil {
		env.Problems.Errorf(text.Pos, "url: a user name and password are not sent from here: put them in credentials.basic")
	} else {
		env.CheckReach("url", text)
	}
	return cmp.Or(target, &url.URL{})
}
