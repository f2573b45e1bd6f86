// Package httpstep is the step that makes an HTTP request. Its keys and the client that sends it are
// package rest's, since a server's defaults and a credential lookup have the same ones.
package httpstep

import (
	"context"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is http, both in a step and in place of steps.
var Kinds = []config.Kind{
	config.KindOf[Settings](config.InWork, "http", "One upstream call."),
	config.KindOf[Settings](config.InStep, "http", "An upstream call."),
}

// Settings is the keys under http.
type Settings struct {
	rest.HTTP `definition:"HTTP"`
}

// Reaches implements config.Reacher.
func (s *Settings) Reaches(server *config.Server) []config.Reach {
	return s.Requests(rest.DefaultsOf(server))
}

// BodyOnly implements steps.Settings. Other steps can also read the status, the headers and the links.
func (*Settings) BodyOnly() bool { return false }

// Compile implements steps.Settings.
func (s *Settings) Compile(ctx context.Context, planner *steps.Planner, scope template.Scope) steps.Action {
	return request{planner.Client.Compile(ctx, scope, &s.HTTP)}
}

type request struct{ *rest.Call }

var _ steps.Timed = request{}

func (r request) Do(ctx context.Context, in steps.Input, out *steps.Outcome) error {
	use := rest.Use{Step: in.Name, Unread: in.TextOnly, Repeating: in.Repeating}
	response, err := r.Call.Do(ctx, in.Vars, &use)
	if err == nil {
		out.Body, out.Response = response.Body, response
	}
	out.Writes = steps.Writes{Done: use.Wrote, Possible: use.MayHaveWritten}
	return err
}
