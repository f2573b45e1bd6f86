package approval

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// pageLifetime is how long a pending approval lasts, by default.
const pageLifetime = time.Hour

// askOnPage takes the decision on a pending approval, or else suspends the call until there is one.
func (a *approval) askOnPage(ctx context.Context, q *question) error {
	fresh := a.draft(ctx, q)
	kept, err := a.store.Take(ctx, fresh, q.Pending)
	if _, limited := errors.AsType[approvals.LimitError](err); limited || errors.Is(err, approvals.ErrGone) {
		return rule.Violatef("%v", err)
	} else if err != nil {
		return err
	}
	q.Pending, q.Decider = kept.ID, kept.Decider
	switch kept.Status {
	case approvals.Approved:
		q.taken = kept.ID
		return nil
	case approvals.Declined:
		return rule.Violatef("%s", strings.TrimSuffix(fmt.Sprintf("%s: %s declined it: %s", notApproved, kept.Decider.Name(), kept.Reason), ": "))
	}
	if kept == fresh {
		a.announce(ctx, q, kept)
	}
	return &compose.InputRequired{Waits: []compose.Wait{a.wait(q, kept)}}
}

// draft returns the approval that the question would become. A change of by makes it another one.
func (a *approval) draft(ctx context.Context, q *question) *approvals.Approval {
	var messages []string
	var args []jsontext.Value
	for _, u := range q.calls {
		messages, args = append(messages, a.ownMessage(ctx, u)), append(args, u.Request.Secrets.HideJSON(u.Args))
	}
	if len(args) > 1 {
		args[0] = rawjson.Array(args...)
	}
	r, now := q.request, time.Now()
	return &approvals.Approval{
		ID:     approvals.NewID(a.ID, fmt.Sprintf("%q", a.by), r.Caller.ID(), r.Path, string(q.Digest)),
		Caller: approvals.PersonOf(r.Caller), Server: a.Env.Name(), Rule: a.Shared.Name.Value, Tool: q.calls[0].Component.Name,
		Message: strings.TrimSpace(strings.Join(messages, "\n")), Arguments: args[0],
		By: a.by, Asked: now, Expires: now.Add(a.within.Or(pageLifetime)), Status: approvals.Pending,
	}
}

func (a *approval) url(kept *approvals.Approval) string {
	return a.Env.Tree.Endpoint.PageURL("approvals/" + kept.ID)
}

func (a *approval) wait(q *question, kept *approvals.Approval) compose.Wait {
	whose := "the user's"
	if a.by != nil {
		whose = "someone else's"
	}
	return compose.Wait{Filter: q.calls[0].Filter, ForOthers: a.by != nil, Until: kept.Expires, Link: compose.Link{
		Key: kept.ID, URL: a.url(kept), Message: fmt.Sprintf("The call of %s needs %s approval, and has not run.", kept.Tool, whose),
		Done: func(ctx context.Context) (bool, error) {
			current, err := a.store.Find(ctx, kept.ID)
			return err == nil && (current == nil || current.Status != approvals.Pending), nil // a store that is down may come back
		},
	}}
}

// announce records a new approval and sends notify. The approval stands whatever becomes of either.
func (a *approval) announce(ctx context.Context, q *question, kept *approvals.Approval) {
	u := q.calls[0]
	asking := *u.Request
	asking.Args, asking.Previewed = u.Args, false
	_ = asking.Record(u.Filter.Decision(compose.Warn, "asked for approval "+kept.ID))
	if a.notify == nil {
		return
	}
	vars := rule.Vars(u)
	vars.Args = asking.Secrets.HideJSON(vars.Args)
	vars.Approval = rawjson.Object{
		{Key: "id", Value: rawjson.String(kept.ID)},
		{Key: "url", Value: rawjson.String(a.url(kept))},
		{Key: "caller", Value: rawjson.String(kept.Caller.Name())},
		{Key: "message", Value: rawjson.String(a.text(ctx, q))},
		{Key: "expires_at", Value: rawjson.String(kept.Expires.UTC().Format(time.RFC3339))},
	}
	// No repeat of the call would send it, so it outlasts a caller who leaves.
	if _, err := a.notify.Do(context.WithoutCancel(ctx), vars, &rest.Use{Step: "notify", Unread: true}); err != nil {
		a.Env.Log.Warn("an approval's notify failed", zap.String("approval", kept.ID), zap.String("error", asking.Secrets.Hide(err.Error())))
	}
}

// askStandIn has a command's flags or a test case decide, under the rule that the pages apply.
func (a *approval) askStandIn(q *question) error {
	answer, asked := q.request.StandIn, approvals.Approval{Caller: approvals.PersonOf(q.request.Caller), By: a.by}
	switch {
	case !answer.Approves:
		return rule.Violatef(notApproved)
	case answer.Approver == nil:
		return nil
	case asked.IsOwn(answer.Approver):
		return rule.Violatef("%s: nobody approves their own call", notApproved)
	case !asked.MayApprove(answer.Approver, true):
		return rule.Violatef("%s: by does not name this approver", notApproved)
	}
	q.Decider = new(approvals.PersonOf(answer.Approver))
	return nil
}
