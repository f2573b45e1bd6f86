package approvals

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/processor/web"
)

// entry is an approval as the API gives it.
type entry struct {
	ID        string           `json:"id"`
	Status    approvals.Status `json:"status"`
	Caller    caller           `json:"caller"`
	Server    string           `json:"server"`
	Tool      string           `json:"tool"`
	Message   string           `json:"message,omitzero"`
	Arguments jsontext.Value   `json:"arguments,omitzero"`
	Abridged  bool             `json:"abridged,omitzero"`
	AskedAt   time.Time        `json:"asked_at"`
	ExpiresAt time.Time        `json:"expires_at"`
}

type caller struct {
	Issuer  string `json:"issuer,omitzero"`
	Subject string `json:"sub"`
	Name    string `json:"name"`
}

func entryOf(a *approvals.Approval) entry {
	return entry{
		a.ID, a.Status, caller{a.Caller.Issuer, a.Caller.Subject, a.Caller.Name()}, a.Server, a.Tool, a.Message, a.Arguments, false,
		a.Asked.UTC().Truncate(time.Second), a.Expires.UTC().Truncate(time.Second),
	}
}

func (s server) listAsJSON(v *web.Visit) error {
	pending, err := s.store.Pending(v.Context(), func(a *approvals.Approval) bool { return a.MayApprove(v.Caller, false) })
	if err != nil {
		return err
	}
	var entries []entry
	for _, a := range pending {
		listed := entryOf(a)
		if len(a.Message)+len(a.Arguments) > maxListed {
			listed.Message, listed.Arguments, listed.Abridged = "", nil, true
		}
		entries = append(entries, listed)
	}
	return v.JSON(http.StatusOK, map[string][]entry{"approvals": entries})
}

func (s server) showAsJSON(v *web.Visit) error {
	a, err := s.find(v)
	if err != nil {
		return err
	}
	if !a.MayApprove(v.Caller, false) {
		return v.Refuse(filter, http.StatusForbidden, whyNot(a, v.Caller))
	}
	return v.JSON(http.StatusOK, entryOf(a))
}

func (s server) decideByJSON(v *web.Visit) error {
	var body struct {
		Decision string `json:"decision"`
		Reason   string `json:"reason"`
	}
	if json.UnmarshalRead(v.Body, &body) != nil {
		return web.Errorf(http.StatusBadRequest, `The body must be JSON, such as {"decision": "decline", "reason": "too much"}.`)
	}
	a, err := s.decide(v, false, body.Decision, body.Reason)
	if err != nil {
		return err
	}
	return v.JSON(http.StatusOK, entryOf(a))
}
