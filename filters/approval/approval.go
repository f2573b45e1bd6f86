package approval

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/seal"
)

const notApproved = "the call was not approved"

type approval struct {
	*rule.Rule
	message *template.Text
	by      approvals.Selectors
	within  config.Duration
	notify  *rest.Call
	store   *approvals.Store
}

// question is what is put to a person: one call, or those of a for_each.
type question struct {
	// request is whose client is asked, and whose memory has the note.
	request *compose.Request
	calls   []*compose.Use
	note
	// taken is the id of the pending approval that this round has used up, if any.
	taken string
}

// note is how far a question has come. It travels in the call's memory, which is sealed and can be presented only once.
type note struct {
	// Key is random, so that a client cannot answer before it has been asked.
	Key      string    `json:"key"`
	Digest   []byte    `json:"digest"`
	Asked    time.Time `json:"asked"`
	Approved bool      `json:"approved"`
	// Pending is the id of the approval that it has become, if it has.
	Pending string            `json:"pending,omitzero"`
	Decider *approvals.Person `json:"decider,omitzero"`
}

func (a *approval) gate(ctx context.Context, u *compose.Use) error {
	onlyWarns := a.Warns() && !u.Unsure
	switch {
	case u.Request.Previewed:
		u.Applied = !onlyWarns
		return nil
	case onlyWarns:
		return rule.Violatef("the call needs approval")
	}
	q, err := a.askGroup(ctx, u)
	if q == nil {
		q = &question{request: u.Request, calls: []*compose.Use{u}}
		err = a.obtain(ctx, q)
		u.Note = q.taken
	}
	if q.Decider != nil {
		u.Decider = q.Decider.Caller()
	} else if q.Approved { // the first release noted no decider
		u.Decider = u.Request.Caller
	}
	if denial, ok := errors.AsType[*rule.Violation](err); ok {
		return a.Refuse(denial) // once a person has been asked, their no stands in either mode
	}
	return err
}

// askGroup asks once for all the elements of a for_each. It returns no question for a call that must ask on its own.
func (a *approval) askGroup(ctx context.Context, u *compose.Use) (*question, error) {
	group := u.Request.Group
	if group == nil || u.Request.Recall(a.ID) != nil && !u.Resumed() {
		return nil, nil
	}
	calls := compose.Once(group, a.ID+" calls", func() []*compose.Use { return group.Preview(ctx, u.Filter) })
	isThis := func(call *compose.Use) bool {
		return call.Request.Path == u.Request.Path && bytes.Equal(digest(call), digest(u))
	}
	if len(calls) < 2 || !slices.ContainsFunc(calls, isThis) {
		return nil, nil
	}
	type outcome struct {
		*question
		err error
	}
	shared := compose.Once(group, a.ID, func() outcome {
		q := &question{request: group.Request(), calls: calls}
		return outcome{q, a.obtain(ctx, q)}
	})
	return shared.question, shared.err
}

// obtain returns nil once the question has been answered with yes, in this round or an earlier one.
func (a *approval) obtain(ctx context.Context, q *question) error {
	now := digest(q.calls...)
	if noted := q.request.Recall(a.ID); noted == nil {
		q.note = note{Key: "approval-" + rand.Text(), Digest: now, Asked: time.Now()}
	} else if json.Unmarshal(noted, &q.note, seal.AnyJSON) != nil || !bytes.Equal(q.Digest, now) {
		q.note = note{}
		return rule.Violatef("the arguments are not the ones that were put for approval")
	}
	if q.Approved {
		return nil
	}
	err := a.ask(ctx, q)
	q.Approved = err == nil
	noted, _ := json.Marshal(q.note, seal.AnyJSON) // every part is valid
	q.request.Remember(a.ID, noted)
	return err
}

func (a *approval) ask(ctx context.Context, q *question) error {
	switch {
	case a.by != nil && q.request.StandIn != nil:
		return a.askStandIn(q)
	case a.by != nil || q.Pending != "":
		return a.askOnPage(ctx, q)
	}
	err := a.askClient(ctx, q)
	if !errors.Is(err, compose.ErrCannotAsk) {
		return err
	}
	if signIn := a.Env.Tree.Endpoint.SignIn(); signIn != nil && q.request.Caller.Issuer == signIn.Issuer.Value {
		return a.askOnPage(ctx, q)
	}
	return rule.Violatef("the call needs approval, and this client cannot ask for it: it does not support elicitation")
}

// release keeps an approval for the next attempt where a later gate, such as a second approval, has stopped this one.
func (a *approval) release(ctx context.Context, u *compose.Use) {
	if u.Note != "" && a.store.GiveBack(ctx, u.Note) == nil {
		u.Request.Remember(a.ID, rawjson.Set(u.Request.Recall(a.ID), jsontext.Value("false"), "approved"))
	}
}

// digest identifies calls by their tool and their exact arguments, in any key order.
func digest(calls ...*compose.Use) []byte {
	sum := sha256.New()
	for _, u := range calls {
		call := rawjson.Array(rawjson.String(u.Component.Name), u.Args)
		_ = call.Format(jsontext.ReorderRawObjects(true)) // it is valid
		sum.Write(call)
	}
	return sum.Sum(nil)
}
