package compose

import (
	"cmp"
	"context"
	"slices"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Outline is what a server knows of itself at load.
type Outline struct {
	Name, Version, Instructions string
	// LiveInstructions, where set, takes the place of Instructions, since they include an upstream's.
	LiveInstructions func(context.Context, *Call) string
	// Scopes describes, for the protected-resource metadata, the scopes that the server publishes.
	Scopes []Scope
	// Extensions are the capabilities' extensions that a file or a proxy declares.
	Extensions rawjson.Object
	// Servers names this server and every one below it.
	Servers []string
	// Accounts are those that callers may connect, for this server and the ones below it.
	Accounts []Account
	// PerCaller says, by server, why any of its results can depend on who asks, where that is so.
	PerCaller map[string]string
	// Declared holds, by Kind, the components known at load, whoever may see them.
	Declared [len(Kinds)][]*Component
	// Open says, by Kind, whether there may be more at run time.
	Open [len(Kinds)]bool
}

// Account is a server's use of its callers' own accounts.
type Account interface {
	// Server returns the server's name.
	Server() string
}

// InstructionsFor returns the instructions for a call's client.
func (o *Outline) InstructionsFor(ctx context.Context, call *Call) string {
	if o.LiveInstructions == nil {
		return o.Instructions
	}
	return o.LiveInstructions(ctx, call)
}

// Has reports whether the server may ever list a component of the kind.
func (o *Outline) Has(kind Kind) bool { return o.Open[kind] || len(o.Declared[kind]) > 0 }

// NotePerCaller adds to PerCaller, unless there is no reason.
func (o *Outline) NotePerCaller(server, why string) {
	if why == "" {
		return
	}
	if o.PerCaller == nil {
		o.PerCaller = map[string]string{}
	}
	o.PerCaller[server] = why
}

// Scope is an OAuth scope with what it allows.
type Scope struct{ Name, Description string }

// Publish adds a scope, or the description of one that has none yet.
func (o *Outline) Publish(scope Scope) {
	at := slices.IndexFunc(o.Scopes, func(known Scope) bool { return known.Name == scope.Name })
	if at < 0 {
		o.Scopes = append(o.Scopes, scope)
		return
	}
	o.Scopes[at].Description = cmp.Or(o.Scopes[at].Description, scope.Description)
}
