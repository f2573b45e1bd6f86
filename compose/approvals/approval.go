// Package approvals keeps the calls that wait for a person's decision. The approval filter adds to
// them, and the pages and the API decide them.
package approvals

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Status is where an approval stands.
type Status string

// The statuses.
const (
	Pending  Status = "pending"
	Approved Status = "approved"
	Declined Status = "declined"
)

// Approval is one request for a decision, as it is stored.
type Approval struct {
	ID     string `json:"id"`
	Caller Person `json:"caller"`
	// Server and Rule name the filter that asks.
	Server string `json:"server"`
	Rule   string `json:"rule,omitzero"`
	Tool   string `json:"tool"`
	// Message is the filter's own question, if it has one. Arguments is an object, or for a for_each
	// a list of them. Both have their secrets hidden, and are dropped once it is decided.
	Message   string         `json:"message,omitzero"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// By selects who may decide. Without it, the caller does.
	By      Selectors `json:"by,omitempty"`
	Asked   time.Time `json:"asked"`
	Expires time.Time `json:"expires"`

	Status  Status  `json:"status"`
	Decider *Person `json:"decider,omitzero"`
	Reason  string  `json:"reason,omitzero"`
	// Taken is set once a call has been given the decision.
	Taken bool `json:"taken,omitzero"`
}

// IsOwn reports whether someone is the caller. Under By, the same subject from another issuer is
// taken to be, since one person may hold tokens from both.
func (a *Approval) IsOwn(someone *compose.Caller) bool {
	if len(a.By) > 0 {
		return someone.Subject == a.Caller.Subject
	}
	return someone.ID() == a.Caller.Caller().ID()
}

// MayApprove reports whether someone may. A caller's token is in the hands of their client, so their
// own approval counts only in a browser.
func (a *Approval) MayApprove(someone *compose.Caller, inBrowser bool) bool {
	if len(a.By) == 0 {
		return inBrowser && a.IsOwn(someone)
	}
	return someone.Subject != "" && !a.IsOwn(someone) && a.By.match(someone)
}

// Selectors is a list of principal selectors, as it is stored.
type Selectors []map[string][]string

// SelectorsOf returns a file's selectors in that form.
func SelectorsOf(list []config.Principal) (selectors Selectors) {
	for _, principal := range list {
		fields := map[string][]string{}
		for _, field := range principal {
			fields[field.Key.Value] = config.Values(field.Value)
		}
		selectors = append(selectors, fields)
	}
	return selectors
}

func (s Selectors) match(someone *compose.Caller) bool {
	list := make([]config.Principal, len(s))
	for i, fields := range s {
		for name, values := range fields {
			field := config.Entry[[]config.Text]{Key: config.Text{Value: name}}
			for _, value := range values {
				field.Value = append(field.Value, config.Text{Value: value})
			}
			list[i] = append(list[i], field)
		}
	}
	return compose.NewPrincipals(list).Match(someone)
}

// Person is who asked or decided, as it is stored.
type Person struct {
	Issuer  string         `json:"issuer,omitzero"`
	Subject string         `json:"sub"`
	Peer    string         `json:"peer,omitzero"`
	Claims  jsontext.Value `json:"claims,omitzero"`
}

// PersonOf returns a caller without their token.
func PersonOf(caller *compose.Caller) Person {
	return Person{caller.Issuer, caller.Subject, caller.Peer, rawjson.Split(caller.Claims).JSON()}
}

// Caller is the reverse of PersonOf.
func (p Person) Caller() *compose.Caller {
	return &compose.Caller{Issuer: p.Issuer, Subject: p.Subject, Peer: p.Peer, Claims: p.Claims}
}

// Name returns what other people know them as.
func (p Person) Name() string {
	return cmp.Or(rawjson.Text(p.Claims, "email"), rawjson.Text(p.Claims, "preferred_username"), p.Subject, p.Peer)
}
