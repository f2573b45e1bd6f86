package rest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

// method is a request's method: fixed, or else a template.
type method struct {
	fixed    string
	template *template.Text
}

// TemplatedMethods are those that a template may give. TRACE would echo the credentials to the caller.
var TemplatedMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"}

func (c *Client) compileMethod(scope template.Scope, source config.Text) method {
	if !strings.Contains(source.Value, "${") || c.env.Tree.Unresolved(source.Value) {
		return method{fixed: source.Or(http.MethodGet)}
	}
	return method{template: template.CompileText(c.env, scope, config.Template{Source: source.Value, Pos: source.Pos})}
}

func (m method) eval(ctx context.Context, vars *template.Vars) (string, error) {
	if m.template == nil {
		return m.fixed, nil
	}
	text, err := m.template.Eval(ctx, vars)
	if err != nil {
		return "", err
	}
	name := strings.ToUpper(text)
	if !slices.Contains(TemplatedMethods, name) {
		return "", fmt.Errorf("expected one of %s", strings.Join(TemplatedMethods, ", "))
	}
	return name, nil
}
