// Package trial makes one request from outside any MCP client: from the command line or a test case.
package trial

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Caller returns the caller whose token would have these claims, read as the file's issuer of that
// name, or else its first, writes them. The claim "peer" stands for the mTLS peer.
func Caller(endpoint *config.Endpoint, claims jsontext.Value) *compose.Caller {
	caller := &compose.Caller{Peer: rawjson.Text(claims, "peer")}
	if claims == nil {
		return caller
	}
	issuer := &config.JWT{}
	if auth := endpoint.Auth; auth != nil && len(auth.JWT) > 0 {
		named := func(issuer *config.JWT) bool { return issuer.Issuer.Value == rawjson.Text(claims, "iss") }
		issuer = auth.JWT[max(slices.IndexFunc(auth.JWT, named), 0)]
	}
	caller.SetClaims(claims, issuer)
	caller.Scopes = endpoint.Auth.WithImplied(caller.Scopes)
	return caller
}

// Request is one operation.
type Request struct {
	Op   compose.Op
	Key  string
	Args jsontext.Value
	// Approve answers yes to each approval. Without it, each is declined.
	Approve bool
	// Approver, where set, is the claims of who answers an approval that has by.
	Approver jsontext.Value
}

// Run takes the request through the pipeline, as the endpoint would.
func (t Request) Run(ctx context.Context, snapshot *compose.Snapshot, call *compose.Call) compose.Reply {
	call.StandIn = &compose.StandIn{Approves: t.Approve}
	if t.Approver != nil {
		call.StandIn.Approver = Caller(snapshot.Endpoint, t.Approver)
	}
	return t.RunFor(ctx, snapshot, call, approver{approve: t.Approve})
}

// RunFor is Run with a client of the caller's choosing, and nobody to stand in for an approver.
func (t Request) RunFor(ctx context.Context, snapshot *compose.Snapshot, call *compose.Call, client compose.Client) compose.Reply {
	request := &compose.Request{
		Call: call, Client: client, Op: t.Op, Key: t.Key, Args: t.Args,
		Kind: map[compose.Op]compose.Kind{compose.OpRead: compose.Resource, compose.OpGet: compose.Prompt}[t.Op],
	}
	if err := snapshot.Admit(ctx, call, t.Op.Method()); err != nil {
		return request.Reply(nil, err)
	}
	return request.Reply(compose.Invoke(ctx, snapshot.Server, request, nil))
}

// List returns what a caller sees of one kind, as the endpoint would.
func List(ctx context.Context, snapshot *compose.Snapshot, call *compose.Call, kind compose.Kind) ([]*compose.Component, error) {
	listing, err := Listing(ctx, snapshot, call, kind)
	if err != nil {
		return nil, err
	}
	return listing.Components, nil
}

// Listing is List for a caller that must know whether an upstream was left out.
func Listing(ctx context.Context, snapshot *compose.Snapshot, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	method := [...]string{mcp.MethodListTools, mcp.MethodListResources, mcp.MethodListTemplates, mcp.MethodListPrompts}[kind]
	if err := snapshot.Admit(ctx, call, method); err != nil {
		return nil, err
	}
	return snapshot.List(ctx, call, kind)
}

// approver is a client that can answer only a yes-or-no elicitation.
type approver struct {
	compose.Mute
	approve bool
}

func (a approver) Terms() compose.Terms {
	return compose.Terms{Revision: mcp.Revision20260728, Capabilities: jsontext.Value(`{"elicitation":{}}`)}
}

func (a approver) Ask(_ context.Context, questions rawjson.Object) (answers rawjson.Object, err error) {
	for _, question := range questions {
		if rawjson.Text(question.Value, "method") != mcp.MethodElicit {
			return nil, compose.ErrCannotAsk
		}
		answer := `{"action":"decline"}`
		if a.approve && len(rawjson.Split(rawjson.Get(question.Value, "params", "requestedSchema", "properties"))) == 0 {
			answer = `{"action":"accept","content":{}}`
		}
		answers = answers.With(question.Key, jsontext.Value(answer))
	}
	return answers, nil
}
