// Package lookup is the credential source that fetches each caller's own credential from a service.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is the lookup credential source.
var Kinds = []config.Kind{config.KindOf[Settings](config.InCredentials, "lookup", "Each caller's own credential, from a service.")}

// Settings is the keys under lookup.
type Settings struct {
	Pos     config.Pos      `definition:"Lookup"`
	HTTP    *rest.HTTP      `key:"http,required" doc:"The request that fetches the credential."`
	TTL     config.Duration `key:"ttl" doc:"How long an answer is kept."`
	Missing config.Text     `key:"missing" doc:"What a caller who has none (404) is told."`
}

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	if s.HTTP != nil {
		s.HTTP.Check(c)
	}
}

// Reaches implements config.Reacher.
func (s *Settings) Reaches(server *config.Server) []config.Reach {
	if s.HTTP == nil {
		return nil
	}
	return s.HTTP.Requests(baseURLOnly(server))
}

// baseURLOnly leaves out the other defaults, which describe the upstream's API and not this service.
func baseURLOnly(server *config.Server) *rest.Defaults {
	return &rest.Defaults{BaseURL: rest.DefaultsOf(server).BaseURL}
}

// Authorization implements credentials.SourceSettings. Only the file knows where the answer holds the credential.
func (*Settings) Authorization() string { return "" }

// Compile implements credentials.SourceSettings.
func (s *Settings) Compile(ctx context.Context, env *compose.Env) credentials.Source {
	missing := &credentials.MissingError{Message: s.Missing.Or(fmt.Sprintf("you have no credential for %s", env.Name()))}
	source := credentials.Source{PerCaller: true, Missing: missing}
	if s.HTTP == nil {
		return source
	}
	// The answer is cached for the caller, whatever headers they send.
	call := rest.NewClient(env, baseURLOnly(env.Server), nil).Compile(ctx, template.Scope{Roots: template.Caller &^ template.Request}, s.HTTP)
	call.CheckBudget(credentials.FetchTimeout)
	source.Fetch = func(ctx context.Context, r *compose.Request) (jsontext.Value, time.Duration, error) {
		response, err := call.Do(ctx, &template.Vars{Request: r}, &rest.Use{Step: "credentials"})
		refused, answered := errors.AsType[*rest.StatusError](err)
		switch {
		case answered && refused.Response.Status == http.StatusNotFound:
			return nil, 0, missing
		case answered:
			return nil, 0, fmt.Errorf("the service answered %s", rest.StatusLine(refused.Response.Status))
		case err != nil:
			return nil, 0, err
		}
		return response.Body.JSON, s.TTL.Or(credentials.DefaultLife), nil
	}
	return source
}
