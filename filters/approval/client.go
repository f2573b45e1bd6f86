package approval

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// clientLifetime is how long a question in the client waits for its answer, by default.
	clientLifetime = 5 * time.Minute
	// maxShown bounds the arguments that the default message quotes, in characters.
	maxShown = 2000
)

// askClient puts the question in the caller's own client.
func (a *approval) askClient(ctx context.Context, q *question) error {
	within := a.within.Or(clientLifetime)
	expired, deadline := rule.Violatef("the approval was not given within %s", rule.Short(within)), q.Asked.Add(within)
	if time.Now().After(deadline) {
		return expired
	}
	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	answers, err := q.request.Client.Ask(waiting, rawjson.Object{{Key: q.Key, Value: elicitation(a.text(ctx, q))}})
	switch {
	case err != nil && ctx.Err() == nil && waiting.Err() != nil:
		return expired
	case err != nil:
		return err
	}
	q.Decider = new(approvals.PersonOf(q.request.Caller))
	if rawjson.Text(answers.Get(q.Key), "action") != "accept" {
		return rule.Violatef(notApproved)
	}
	return nil
}

// elicitation returns a form with no fields, which a client shows as a plain yes or no.
func elicitation(message string) jsontext.Value {
	return rawjson.Object{
		{Key: "method", Value: rawjson.String(mcp.MethodElicit)},
		{Key: "params", Value: rawjson.Object{
			{Key: "message", Value: rawjson.String(message)},
			{Key: "requestedSchema", Value: jsontext.Value(`{"type":"object","properties":{}}`)},
		}.JSON()},
	}.JSON()
}

func (a *approval) text(ctx context.Context, q *question) string {
	var lines []string
	if len(q.calls) > 1 {
		lines = append(lines, fmt.Sprintf("One answer for all %d calls:", len(q.calls)))
	}
	for _, u := range q.calls {
		lines = append(lines, cmp.Or(a.ownMessage(ctx, u), defaultMessage(u)))
	}
	return strings.Join(lines, "\n")
}

// ownMessage returns the filter's, or "". It hides secrets, since an override or a hook may have put one in the arguments.
func (a *approval) ownMessage(ctx context.Context, u *compose.Use) string {
	if a.message == nil {
		return ""
	}
	text, err := a.message.Eval(ctx, rule.Vars(u))
	if err != nil {
		return ""
	}
	return u.Request.Secrets.Hide(text)
}

func defaultMessage(u *compose.Use) string {
	args := string(u.Request.Secrets.HideJSON(u.Args))
	shown := fmt.Sprintf("%.*s", maxShown, args)
	if cut := len(args) - len(shown); cut > 0 {
		shown += fmt.Sprintf("… (%d more bytes not shown)", cut)
	}
	return fmt.Sprintf("Allow %s with %s?", u.Component.Name, shown)
}
