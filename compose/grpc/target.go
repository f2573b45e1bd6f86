package grpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/steps/toolstep"
	"github.com/attache-mcp/attache/internal/config"
)

// target is the server whose source has a step's method.
type target struct {
	server *config.Server
	// method is nil where the files do not describe it.
	method *method
	// tool is set where the server is a mounted one, to the name that the step's own server lists. The
	// step then calls that tool, so that the mount's selection, scopes and filters hold for it too.
	tool string
}

// target returns the step's own server if it may have the method, and otherwise the one mount that may.
func (s *Step) target(server *config.Server) (target, error) {
	found, reason := s.targets(server, false)
	switch {
	case len(found) == 1 || len(found) > 1 && found[0].server == server:
		return found[0], nil
	case len(found) > 1:
		return target{}, fmt.Errorf("servers %q and %q may both have %s: choose one with server", found[0].server.Name.Value, found[1].server.Name.Value, s.Method.Value)
	case reason != nil:
		return target{}, reason
	case s.Server.IsSet():
		var names []string
		server.Walk(func(inner *config.Server) { names = append(names, inner.Name.Value) })
		names = slices.DeleteFunc(names, func(name string) bool { return name == s.Server.Value })
		return target{}, fmt.Errorf("%q is not a server with grpc, here or mounted%s", s.Server.Value, config.Suggest(s.Server.Value, names))
	}
	return target{}, errors.New("a grpc step needs grpc: {url: …} in this server or in one that it mounts")
}

// targets returns the servers that may have the method, and why the first of the others does not.
func (s *Step) targets(server *config.Server, isMounted bool) (found []target, reason error) {
	if source := settingsOf(server); source != nil && s.Server.Or(server.Name.Value) == server.Name.Value {
		own, err := source.target(server, s.Method.Value, isMounted)
		reason = err
		if err == nil {
			found = append(found, own)
		}
	}
	for _, mounted := range server.Mounts {
		inner, err := s.targets(mounted.Server, true)
		for _, t := range inner {
			if mounted.PrefixWhen.Value == "clash" {
				err = fmt.Errorf("under prefix_when: clash, the name of the tool for %s depends on the others; call it with a tool step", s.Method.Value)
				continue
			}
			t.tool = mount.ListedName(mounted, t.tool)
			found = append(found, t)
		}
		reason = cmp.Or(reason, err)
	}
	return found, reason
}

func (s *Settings) target(server *config.Server, name string, isMounted bool) (t target, err error) {
	t.server = server
	if s.api != nil && s.api.methods != nil {
		if t.method, err = s.api.find(name); err != nil {
			return t, err
		}
	}
	switch {
	case !isMounted:
	case !s.selects(name):
		return t, fmt.Errorf("the only or except of server %q leaves out %s%s", server.Name.Value, name, config.Suggest(name, config.Values(s.Only)))
	case t.method != nil:
		t.tool = t.method.tool
	default:
		t.tool = toolName(name)
	}
	return t, nil
}

func (s *Step) asToolStep(t target) *toolstep.Settings {
	return &toolstep.Settings{Name: config.Text{Value: t.tool, Pos: s.Method.Pos}, Arguments: s.Message}
}

// wantedKey holds the method that a step means. A tool's name lacks the package, so it may be another's.
type wantedKey struct{}

// mountedCall calls a method of a mounted server, as its tool.
type mountedCall struct {
	steps.Grouper
	method string
}

func (c mountedCall) Do(ctx context.Context, in steps.Input, out *steps.Outcome) error {
	return c.Grouper.Do(context.WithValue(ctx, wantedKey{}, c.method), in, out)
}
