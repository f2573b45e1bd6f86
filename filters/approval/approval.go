// Package approval asks the person behind a client before a tool runs.
package approval

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Settings is the filter's own keys.
type Settings struct {
	Message config.Template `key:"message" doc:"The question. Default: the tool's name and its arguments."`
}

const (
	// lifetime is how long a question may wait for its answer.
	lifetime = 5 * time.Minute
	// maxShown bounds the arguments that the default message quotes, in characters.
	maxShown = 2000
)

var errExpired = rule.Violatef("the approval was not given within 5m")

type approval struct {
	*rule.Rule
	message *template.Text
}

// pending is a question that has been put. It travels in the call's memory, which the client
// carries sealed and can present only once.
type pending struct {
	// Key is random, so that a client cannot answer before it has been asked.
	Key      string    `json:"key"`
	Digest   []byte    `json:"digest"`
	Asked    time.Time `json:"asked"`
	Approved bool      `json:"approved"`
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	if state := r.Env.Tree.Endpoint.State; len(state.Key) > 0 && !state.Redis.IsSet() && !state.File.IsSet() {
		r.Env.Problems.Warnf(r.Pos, "with state.key but no state.redis, an approval can be used again on another replica or after a restart")
	}
	a := &approval{Rule: r, message: r.Text(s.Message, rule.BeforeCall)}
	return rule.Behavior{Ops: []compose.Op{compose.OpCall}, Stages: compose.Stages{Gate: a.gate}, AppliesWhenUnsure: true}
}

func (a *approval) gate(ctx context.Context, u *compose.Use) error {
	if a.Warns() && !u.Unsure {
		return rule.Violatef("the call needs approval")
	}
	err := a.obtain(ctx, u)
	if denial, ok := errors.AsType[*rule.Violation](err); ok {
		return a.Refuse(denial) // once a person has been asked, their no stands in either mode
	}
	return err
}

func (a *approval) obtain(ctx context.Context, u *compose.Use) error {
	question := pending{Key: "approval-" + rand.Text(), Digest: digest(u), Asked: time.Now()}
	if note := u.Request.Recall(a.ID); note != nil {
		now := question.Digest
		question = pending{}
		if err := json.Unmarshal(note, &question); err != nil {
			return err
		}
		if !bytes.Equal(question.Digest, now) {
			return rule.Violatef("the arguments are not the ones that were put for approval")
		}
	}
	if question.Approved {
		u.Decider = u.Request.Caller
		return nil
	}
	deadline := question.Asked.Add(lifetime)
	if time.Now().After(deadline) {
		return errExpired
	}
	if err := a.remember(u, question); err != nil {
		return err
	}
	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	answers, err := u.Request.Client.Ask(waiting, rawjson.Object{{Key: question.Key, Value: a.elicitation(ctx, u)}})
	switch {
	case errors.Is(err, compose.ErrCannotAsk):
		return rule.Violatef("the call needs approval, and this client cannot ask for it: it does not support elicitation")
	case err != nil && ctx.Err() == nil && waiting.Err() != nil:
		return errExpired
	case err != nil:
		return err
	}
	u.Decider = u.Request.Caller
	if rawjson.Text(answers.Get(question.Key), "action") != "accept" {
		return rule.Violatef("the call was not approved")
	}
	question.Approved = true
	return a.remember(u, question)
}

func (a *approval) remember(u *compose.Use, question pending) error {
	note, err := json.Marshal(question)
	u.Request.Remember(a.ID, note)
	return err
}

// digest identifies a call by its tool and its exact arguments, in any key order.
func digest(u *compose.Use) []byte {
	call := rawjson.Array(rawjson.String(u.Component.Name), u.Args)
	_ = call.Format(jsontext.ReorderRawObjects(true)) // it is valid
	sum := sha256.Sum256(call)
	return sum[:]
}

// elicitation returns a form with no fields, which a client shows as a plain yes or no.
func (a *approval) elicitation(ctx context.Context, u *compose.Use) jsontext.Value {
	return rawjson.Object{
		{Key: "method", Value: rawjson.String(mcp.MethodElicit)},
		{Key: "params", Value: rawjson.Object{
			{Key: "message", Value: rawjson.String(a.text(ctx, u))},
			{Key: "requestedSchema", Value: jsontext.Value(`{"type":"object","properties":{}}`)},
		}.JSON()},
	}.JSON()
}

// text hides secrets, since an override or a hook may have put one in the arguments.
func (a *approval) text(ctx context.Context, u *compose.Use) string {
	if a.message != nil {
		if text, err := a.message.Eval(ctx, rule.Vars(u)); err == nil {
			return u.Request.Secrets.Hide(text)
		}
	}
	args := string(u.Request.Secrets.HideJSON(u.Args))
	shown := fmt.Sprintf("%.*s", maxShown, args)
	if cut := len(args) - len(shown); cut > 0 {
		shown += fmt.Sprintf("… (%d more bytes not shown)", cut)
	}
	return fmt.Sprintf("Allow %s with %s?", u.Component.Name, shown)
}
