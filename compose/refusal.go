package compose

import (
	"cmp"
	"fmt"
)

// RefusalKind is the form in which a refusal reaches the client.
type RefusalKind uint8

// The kinds of refusal.
const (
	// Denied is an isError result that names the rule; for a read or a get, a JSON-RPC error.
	Denied RefusalKind = iota
	// Invalid is bad arguments: an isError result, or for a read or a get JSON-RPC -32602.
	Invalid
	// NotFound is JSON-RPC -32602, and says nothing of whether the component exists.
	NotFound
	// Forbidden is HTTP 403, with a challenge where it names scopes.
	Forbidden
	// Rejected is JSON-RPC -32600.
	Rejected
)

// Refusal is the error of a request that was not allowed to run, or whose result was withheld.
type Refusal struct {
	Kind RefusalKind
	// Server is the server that refused. Filter is the kind of filter, such as "quota", or one of
	// "scope", "status" and "audit". Both are empty where the request is simply wrong.
	Server, Filter string
	// Rule is the filter's own name, where it has one.
	Rule string
	// Origin is the server of a component that a filter hid, for the audit log.
	Origin string
	// Reason is shown to the caller, except in a NotFound.
	Reason string
	// Scopes is everything that a Forbidden request needs.
	Scopes []string
	// Deciders are the people who declined the request, for the audit log.
	Deciders []*Caller
}

func (r *Refusal) Error() string {
	switch {
	case r.Filter == "" || r.Kind == Forbidden || r.Kind == Rejected:
		return cmp.Or(r.Reason, "not found")
	case r.Rule == "":
		return fmt.Sprintf("refused by %s: %s", r.Filter, r.Reason)
	}
	return fmt.Sprintf("refused by %s %q: %s", r.Filter, r.Rule, r.Reason)
}

// ErrNotFound is what Resolve returns for a key that names nothing.
var ErrNotFound error = &Refusal{Kind: NotFound}

// Invalidf refuses a request's arguments.
func Invalidf(format string, args ...any) error {
	return &Refusal{Kind: Invalid, Reason: fmt.Sprintf(format, args...)}
}
