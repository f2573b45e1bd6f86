package grpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

const defaultMaxMessages = 100

// client calls the methods of one server, under one set of CallKeys.
type client struct {
	*rest.Call
	maxMessages int
}

// newClient compiles the source's keys, and over them a step's own, whose templates see scope.
func (s *Settings) newClient(ctx context.Context, env *compose.Env, credentials rest.Credentials, scope template.Scope, own *CallKeys) *client {
	defaults, block := &rest.Defaults{HTTP: s.http()}, own.http()
	if own == &s.CallKeys {
		defaults.HTTP = rest.HTTP{}
	}
	defaults.URL = config.Request(http.MethodPost, s.URL).URL
	call := rest.NewRPCClient(env, defaults, credentials, contentType).Compile(ctx, scope, &block)
	return &client{call, cmp.Or(own.MaxMessages, s.MaxMessages).Or(defaultMaxMessages)}
}

// call calls a method with a message, which is a JSON object, as the action of a step.
func (c *client) call(ctx context.Context, m *method, message jsontext.Value, in steps.Input, out *steps.Outcome) error {
	wire := &wireCall{method: m, budget: &in.Vars.Request.Budget, maxMessages: c.maxMessages, received: in.Repeating}
	if m.MethodDescriptor != nil {
		request, err := m.parse(message)
		if err == nil {
			wire.frames, err = appendFrame(nil, request)
		}
		if err != nil {
			return fmt.Errorf("message: %w", err)
		}
	}
	use := rest.Use{Step: in.Name}
	response, err := c.Invoke(ctx, in.Vars, &use, &rest.RPC{Name: m.name, Message: message, Effect: m.effect, Protocol: wire})
	if err == nil {
		out.Body, out.Response = response.Body, response
	}
	// A server gives this status whether or not it went on to finish the work, and a stream can fail halfway.
	unfinished := codeOf(err) == codeDeadlineExceeded || err != nil && wire.hasReplied
	out.Writes = steps.Writes{Done: use.Wrote, Possible: use.MayHaveWritten || unfinished && m.effect != http.MethodGet}
	return err
}

// codeOf returns the status that a call failed with, if it was answered.
func codeOf(err error) string {
	if status, ok := errors.AsType[*rest.StatusError](err); ok {
		return status.Response.Code
	}
	return ""
}
