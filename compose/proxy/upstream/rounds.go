package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// This file suspends a proxied call at a question and replays it with the answer. Nothing else in the
// proxy touches the call's memory, whose keys and values travel in the states that clients hold.
const (
	// pendingKey holds the round that waits for the client's answers.
	pendingKey = "upstream.pending"
	// answerKey, before a question's key, holds the answer for when a legacy upstream asks it again.
	answerKey = "upstream.answer."
)

// The kinds of round, by what the answers are for.
const (
	roundRetry  = "retry"  // a modern upstream takes them with the next request
	roundReplay = "replay" // a legacy upstream will ask again when the call runs again
	roundVisit  = "visit"  // they only say whether the user has been to a page
)

// codeURLRequired is how 2025-11-25 has a user visit a page before a call is made again.
const codeURLRequired = -32042

// suspended ends a legacy request whose question a modern client can answer only by calling again.
type suspended struct {
	question rawjson.Object
	input    error
}

func (e *suspended) Error() string { return e.input.Error() }

// nextRound reads the outcome of a request. Where the upstream wants input first, it saves the
// questions for resume and reports again. Otherwise it returns the error that ends this round, if any.
func (c *call) nextRound(ctx context.Context, result rawjson.Object, err error) (again bool, _ error) {
	if asked, ok := errors.AsType[*suspended](err); ok {
		c.unanswered = false // it has asked a question, which a tool does before it acts
		c.saveRound(roundReplay, asked.question, nil)
		return false, asked.input
	}
	if failure, ok := errors.AsType[*mcp.Error](err); ok && failure.Code == codeURLRequired && c.terms.Revision.Modern() {
		var visits rawjson.Object
		for i, params := range rawjson.Elements(rawjson.Get(failure.Data, "elicitations")) {
			visits = append(visits, newQuestion(fmt.Sprint("visit-", i+1), mcp.MethodElicit, params))
		}
		if len(visits) == 0 {
			return false, &mcp.Error{Code: mcp.CodeInternal, Message: failure.Message}
		}
		c.saveRound(roundVisit, visits, nil)
		return true, nil
	}
	if rawjson.Text(result.Get("resultType")) != mcp.ResultInputRequired || c.Op == compose.OpComplete {
		return false, err
	}
	questions, state := rawjson.Split(result.Get("inputRequests")), result.Get("requestState")
	if err := checkQuestions(questions); err != nil {
		c.unanswered = c.Op == compose.OpCall
		return false, c.unavailable(ctx, err)
	}
	if state.Kind() != '"' {
		state = nil
	}
	c.saveRound(roundRetry, questions, state)
	if len(questions) == 0 {
		err = compose.Sleep(ctx, retryPause)
	}
	return err == nil, err
}

// saveRound takes as state a modern upstream's requestState.
func (c *call) saveRound(kind string, questions rawjson.Object, state jsontext.Value) {
	c.Remember(pendingKey, rawjson.Object{
		{Key: "kind", Value: rawjson.String(kind)}, {Key: "questions", Value: questions.JSON()}, {Key: "state", Value: state},
	}.JSON())
}

// answerOrSuspend answers a legacy upstream's question as an earlier round did, or else asks the
// client. It fails with *suspended where that ends the round.
func (c *call) answerOrSuspend(ctx context.Context, question rawjson.Member) (jsontext.Value, error) {
	if earlier := c.Recall(answerKey + question.Key); earlier != nil {
		return earlier, nil
	}
	answers, err := c.ask(ctx, rawjson.Object{question})
	if compose.Suspended(err) != nil {
		return nil, &suspended{rawjson.Object{question}, err}
	}
	if err == nil && ctx.Err() == nil {
		c.Remember(answerKey+question.Key, answers.Get(question.Key))
	}
	return answers.Get(question.Key), err
}

// resume gets the answers that the call waits for, if any, and returns what they add to its params.
// Nothing is sent upstream until it has them all.
func (c *call) resume(ctx context.Context) (rawjson.Object, error) {
	pending := c.Recall(pendingKey)
	if pending == nil {
		return nil, nil
	}
	var answers rawjson.Object
	questions := rawjson.Split(rawjson.Get(pending, "questions"))
	if len(questions) > 0 {
		var err error
		if answers, err = c.ask(ctx, questions); err != nil {
			return nil, err
		}
	}
	c.Remember(pendingKey, nil)

	var input rawjson.Object
	switch rawjson.Text(pending, "kind") {
	case roundRetry:
		input = input.With("requestState", rawjson.Get(pending, "state"))
		if len(answers) > 0 {
			input = input.With("inputResponses", answers.JSON())
		}
	case roundReplay:
		for _, answer := range answers {
			c.Remember(answerKey+answer.Key, answer.Value)
		}
	case roundVisit:
		if slices.ContainsFunc(answers, func(answer rawjson.Member) bool { return rawjson.Text(answer.Value, "action") != "accept" }) {
			return nil, errors.New("the upstream needs the user to visit a page, and they declined")
		}
	}
	return input, nil
}
