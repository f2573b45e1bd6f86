package grpc

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// leastTimeout is what a tool's call may take with its retries, unless one attempt may take longer.
const leastTimeout = 30 * time.Second

// hints are a tool's annotations, by its method's effect.
var hints = map[string]string{
	http.MethodGet:    `{"readOnlyHint":true}`,
	http.MethodPut:    `{"idempotentHint":true}`,
	http.MethodDelete: `{"destructiveHint":true,"idempotentHint":true}`,
	http.MethodPost:   `{}`,
}

// toolMaker makes the tools of one source.
type toolMaker struct {
	env      *compose.Env
	settings *Settings
	client   *client
	timeout  time.Duration
	timedOut error
}

func newToolMaker(env *compose.Env, settings *Settings, client *client) *toolMaker {
	timeout := max(leastTimeout, client.Timeout())
	client.CheckBudget(timeout)
	return &toolMaker{env, settings, client, timeout, rest.Timeout(fmt.Sprintf("the call timed out after %s", timeout))}
}

// server returns the tools of an api. pos is where it was declared, if it was.
func (k *toolMaker) server(ctx context.Context, api *api, pos config.Pos) *compose.Static {
	var entries []compose.Entry
	for _, m := range api.served {
		entries = append(entries, k.tool(ctx, m, pos))
	}
	return compose.NewStatic(entries...)
}

func (k *toolMaker) tool(ctx context.Context, m *method, pos config.Pos) compose.Entry {
	input, output := m.inputSchema(), jsontext.Value(nil)
	if k.settings.OutputSchemas.Or(true) {
		output = m.outputSchema()
	}
	t := &tool{toolMaker: k, method: m, isStructured: output != nil}
	t.input = sync.OnceValue(func() *schema.Input {
		return schema.MustCompile(string(input)).Input(schema.Use{Strict: k.env.Server.StrictArguments.Value, ReadsAll: true})
	})
	// As a plan of one step, a call reports its progress and its writes as any workflow does.
	owner := steps.Owner{Name: m.tool, IsTool: true, ReadOnly: m.effect == http.MethodGet}
	t.plan, _ = (&steps.Planner{Env: k.env}).Compile(ctx, owner, template.Scope{}, &config.Work{Action: config.Blocks{{Value: t}}})

	def := rawjson.Object{
		{Key: "name", Value: rawjson.String(m.tool)},
		{Key: "description", Value: rawjson.String(cmp.Or(comment(m.MethodDescriptor), "Calls the gRPC method "+m.name+"."))},
		{Key: "inputSchema", Value: input},
		{Key: "outputSchema", Value: output},
		{Key: "annotations", Value: rawjson.Set([]byte(hints[m.effect]), rawjson.String(m.name), "title")},
	}
	component := &compose.Component{Name: m.tool, OriginName: m.tool, Origin: k.env.Name(), Def: def.JSON(), Pos: pos, Prepare: t.prepare}
	return compose.Entry{Component: component, Handle: t.call}
}

// tool is one method as a tool, and the step that its plan runs.
type tool struct {
	*toolMaker
	method       *method
	input        func() *schema.Input
	plan         *steps.Plan
	isStructured bool
}

func (t *tool) prepare(ctx context.Context, r *compose.Request) (args jsontext.Value, err error) {
	if wanted, ok := ctx.Value(wantedKey{}).(string); ok && wanted != t.method.name {
		return nil, fmt.Errorf("it calls %s, and not %s", t.method.name, wanted)
	}
	respelled := *r
	if respelled.Args, err = t.method.respell(r.Args); err != nil {
		return nil, compose.Invalidf("invalid arguments: %v", err)
	}
	if args, err = t.input().Prepare(ctx, &respelled); err != nil {
		return nil, err
	}
	if !bytes.Equal(args, respelled.Args) { // fitting may have taken a message out of a string
		if args, err = t.method.respell(args); err != nil {
			return nil, compose.Invalidf("invalid arguments: %v", err)
		}
	}
	// What the schema does not say, such as a oneof, is refused before anyone is asked to approve it.
	if _, err := t.method.parse(args); err != nil {
		return nil, compose.Invalidf("invalid arguments: %v", err)
	}
	return args, nil
}

func (t *tool) call(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout, t.timedOut)
	defer cancel()
	run, err := t.plan.Run(ctx, &template.Vars{Request: r, Tool: t.method.tool, Server: t.env.Name()})
	if err != nil {
		return compose.Failed(run.Explain(err)), nil
	}
	value := run.Last().Body.JSON
	members := rawjson.Object{{Key: "content", Value: compose.TextContent(value)}}
	if t.isStructured {
		members = append(members, rawjson.Member{Key: "structuredContent", Value: value})
	}
	return &compose.Result{Members: members}, nil
}

func (t *tool) Compile(context.Context, *steps.Planner, template.Scope) steps.Action {
	return toolAction{t.client, t.method}
}

func (*tool) BodyOnly() bool { return true }

type toolAction struct {
	*client
	method *method
}

func (a toolAction) Do(ctx context.Context, in steps.Input, out *steps.Outcome) error {
	return a.call(ctx, a.method, in.Vars.Request.Args, in, out)
}

func (a toolAction) Repeats() bool { return a.method.IsStreamingServer() }
