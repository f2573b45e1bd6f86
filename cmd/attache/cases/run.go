package cases

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/standin"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// What a case has in place of the things that differ with every real call.
const (
	CallID     = "00000000-0000-4000-8000-000000000000"
	token      = "token-of-the-case"
	defaultNow = "2026-01-01T00:00:00Z"
)

// Result is how one case went.
type Result struct {
	Name string `json:"name"`
	At   string `json:"at"`
	// Failures is empty for a case that passed.
	Failures []string      `json:"failures"`
	Took     time.Duration `json:"-"`
}

// Run runs each case on its own compilation of the tool file, so that none inherits a quota, a
// label or a token from another. It fails only if the tool file does not load.
func (f *File) Run(ctx context.Context, tree *config.Tree, problems *config.Problems) ([]Result, error) {
	var results []Result
	proxied := f.proxiedTools(tree, problems)
	for _, c := range f.Cases {
		upstream, began := &mocks{waiting: slices.Clone(c.Upstream)}, time.Now()
		err := gateway.Offline(ctx, tree, problems, func(compiler *gateway.Compiler) {
			compiler.Transport = func(server *config.Server) http.RoundTripper { return asServer{upstream, server.Egress} }
			compiler.StandIn = func(env *compose.Env) compose.Server {
				return &preparing{standin.New(env.Server, proxied[env.Server], upstream.asUpstream(env.Name())), upstream.rewriteGiven}
			}
			compiler.Env.Sleep = func(ctx context.Context, _ time.Duration) error { return context.Cause(ctx) }
		}, func(loaded *gateway.Loaded) error {
			caller := trial.Caller(loaded.Endpoint, c.As.JSON())
			if c.As.IsSet() {
				caller.Token = token
			}
			if !c.Connected.Or(true) {
				caller.Accounts = map[string]string{}
			}
			call := loaded.NewCall(caller)
			call.ID = CallID
			now, _ := c.time() // Load has checked it
			call.Clock.Set(now)
			upstream.hide = func(text string) string { return f.secrets.Hide(call.Secrets.Hide(text)) }
			mismatches := c.run(ctx, loaded.Snapshot, call, upstream.hide)
			results = append(results, Result{c.Name.Value, c.Pos.String(), append(upstream.failures(), mismatches...), time.Since(began)})
			return context.Cause(ctx)
		})
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

var listKinds = map[string]compose.Kind{
	"tools": compose.Tool, "resources": compose.Resource, "templates": compose.Template, "prompts": compose.Prompt,
}

func (c *Case) run(ctx context.Context, snapshot *compose.Snapshot, call *compose.Call, hide func(string) string) []string {
	snapshot, err := snapshot.Toolset(c.Toolset.Value)
	if err != nil {
		return []string{err.Error()}
	}
	if c.List.IsSet() {
		components, err := trial.List(ctx, snapshot, call, listKinds[c.List.Value])
		if err != nil {
			return c.Expect.checkFailure(hide(err.Error()), hide)
		}
		return c.Expect.checkNames(components)
	}
	request := trial.Request{Op: compose.OpCall, Key: c.Call.Value, Args: c.Arguments.JSON(), Approve: c.Approve.Or(c.Approver.IsSet()), Approver: c.Approver.JSON()}
	switch {
	case c.Read.IsSet():
		request.Op, request.Key = compose.OpRead, c.Read.Value
	case c.Get.IsSet():
		request.Op, request.Key = compose.OpGet, c.Get.Value
	}
	reply := request.Run(ctx, snapshot, call)
	if trial.Failed(reply) {
		return c.Expect.checkFailure(trial.Text(reply), hide)
	}
	return c.Expect.checkResult(reply, hide)
}

func (e *Expect) checkFailure(message string, hide func(string) string) []string {
	switch {
	case !e.Error.IsSet():
		return []string{"it failed: " + message}
	case !strings.Contains(message, hide(e.Error.Value)):
		return []string{"the error lacks the expected text:\n" + diff(hide(e.Error.Value)+"\n", message+"\n")}
	}
	return nil
}

func (e *Expect) checkResult(reply compose.Reply, hide func(string) string) (found []string) {
	if e.Error.IsSet() {
		return []string{fmt.Sprintf("it succeeded, but an error with %q was expected: %.500s", hide(e.Error.Value), hide(trial.Text(reply)))}
	}
	if want, got := pretty(e.Value.JSON(), hide), pretty(trial.Value(reply.Result), hide); e.Value.IsSet() && want != got {
		found = append(found, "the value differs:\n"+diff(want, got))
	}
	if want, got := hide(e.Text.Value), hide(trial.Text(reply)); e.Text.IsSet() && want != got {
		found = append(found, "the text differs:\n"+diff(want+"\n", got+"\n"))
	}
	return found
}

func (e *Expect) checkNames(components []*compose.Component) []string {
	if e.Error.IsSet() {
		return []string{"the list succeeded, but an error was expected"}
	}
	want, got := config.Values(e.Names), []string{}
	for _, component := range components {
		got = append(got, component.Key())
	}
	slices.Sort(want)
	slices.Sort(got)
	if slices.Equal(want, got) {
		return nil
	}
	return []string{"the names differ:\n" + diff(strings.Join(append(want, ""), "\n"), strings.Join(append(got, ""), "\n"))}
}
