package grpc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

// Step is the keys under a step's grpc.
type Step struct {
	Pos     config.Pos   `definition:"GRPCCall"`
	Method  config.Text  `key:"method,required" doc:"The method's full name, such as shop.Orders/GetOrder."`
	Message config.Shape `key:"message" doc:"The request, as a JSON template."`
	Server  config.Text  `key:"server" doc:"The name of the server whose grpc has the method, where several may."`
	CallKeys
}

var methodForm = config.NewForm(`^\w+(\.\w+)*/\w+$`, "a method's full name, such as shop.Orders/GetOrder")

// Check implements config.Checked.
func (s *Step) Check(c *config.Checker) {
	c.Matches("method", methodForm, s.Method)
	s.check(c)
	if m := s.Message; m.IsSet() && m.Kind != config.Object && (m.Kind != config.String || !strings.HasPrefix(m.Text, "${")) {
		c.Errorf(m.Pos, "message: expected a map, or a placeholder that gives one")
	}
	if !methodForm.Fits(s.Method.Value) {
		return
	}
	found, err := s.target(c.Server)
	if err != nil {
		c.Errorf(s.Method.Pos, "%v", err)
		return
	}
	if found.method != nil {
		checkFields(c.Problems, found.method.Input(), s.Message.Data)
	}
	if found.tool != "" && (s.Metadata != nil || s.Timeout.IsSet() || s.Retry != nil || s.MaxMessages.IsSet()) {
		c.Errorf(s.Pos, "a mounted server makes its own calls: set metadata, timeout, retry and max_messages in the grpc of server %q", found.server.Name.Value)
	}
}

// Reaches implements config.Reacher.
func (s *Step) Reaches(server *config.Server) []config.Reach {
	found, err := s.target(server)
	switch {
	case err != nil:
		return nil
	case found.tool != "":
		return s.asToolStep(found).Reaches(server)
	}
	return []config.Reach{settingsOf(server).reach(s.Method.Value)}
}

// BodyOnly implements steps.Settings. Other steps can also read the reply's metadata, as headers.
func (*Step) BodyOnly() bool { return false }

// Compile implements steps.Settings.
func (s *Step) Compile(ctx context.Context, planner *steps.Planner, scope template.Scope) steps.Action {
	env := planner.Env
	found, err := s.target(env.Server)
	if err == nil && found.tool != "" {
		return mountedCall{s.asToolStep(found).CompileCall(planner, scope), s.Method.Value}
	}
	action := &stepAction{name: s.Method.Value, method: found.method, message: template.CompileJSON(env, scope, s.Message)}
	if err != nil {
		return nil // Check has reported it
	}
	source := settingsOf(env.Server)
	action.client = source.newClient(ctx, env, planner.Credentials, scope, &s.CallKeys)
	switch {
	case action.method != nil:
	case env.Offline: // a test case's mock answers, and needs no descriptors
		action.method = &method{name: action.name, effect: http.MethodPost}
	default:
		action.catalog = source.holdCatalog(ctx, env, planner.Credentials)
	}
	return action
}

// stepAction calls a method of the step's own server.
type stepAction struct {
	*client
	name    string
	message *template.JSON
	// Either the method is known at load, or the catalog has it.
	method  *method
	catalog *catalog
}

var _ steps.Timed = (*stepAction)(nil)

func (a *stepAction) Do(ctx context.Context, in steps.Input, out *steps.Outcome) error {
	message, err := a.evalMessage(ctx, in.Vars)
	if err != nil {
		return fmt.Errorf("message: %w", err)
	}
	m := a.method
	if m == nil {
		api, err := a.catalog.get(ctx, in.Vars.Request.Caller, true)
		if err != nil {
			return err
		}
		if m, err = api.find(a.name); err != nil {
			return err
		}
	}
	return a.call(ctx, m, message, in, out)
}

func (a *stepAction) evalMessage(ctx context.Context, vars *template.Vars) (message jsontext.Value, err error) {
	if a.message != nil {
		message, err = a.message.Eval(ctx, vars)
	}
	switch {
	case err != nil:
		return nil, err
	case message == nil:
		return jsontext.Value("{}"), nil
	case message.Kind() != '{':
		return nil, errors.New("expected an object")
	}
	return message, nil
}

// Repeats is also true of a method that has yet to be described.
func (a *stepAction) Repeats() bool {
	m := a.method
	if m == nil {
		if api := a.catalog.known(); api != nil {
			m = api.methods[a.name]
		}
	}
	return m == nil || m.MethodDescriptor != nil && m.IsStreamingServer()
}
