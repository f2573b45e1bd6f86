// Package input suspends a call that has questions for its client, and resumes it with the answers.
// A legacy call or a task waits for them. A modern call ends its round with a sealed state, and is
// replayed from that state when the client calls again.
package input

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/era"
	"github.com/attache-mcp/attache/processor/endpoint/session"
	"github.com/attache-mcp/attache/processor/endpoint/task"
)

// Call is one call's way to its client's answers.
type Call struct {
	Message *era.Message
	Op      *compose.Request

	// A modern client's rounds are sealed with Keys for CallerID, and marked as spent in Store.
	CallerID string
	Keys     *seal.Keys
	Store    state.Store

	// A legacy client is asked on Stream, and answers in its Session.
	Stream  interface{ Send(*mcp.Message) error }
	Session *session.Session

	mu sync.Mutex
	// given holds a modern retry's answers that are not yet taken, and partial those of them that
	// were asked for together with one that is missing.
	given, partial rawjson.Object
}

// Ask is compose.Client's Ask. running is the task that the call has become, or nil.
func (c *Call) Ask(ctx context.Context, questions rawjson.Object, running *task.Task) (rawjson.Object, error) {
	for _, question := range questions {
		if err := c.checkCapability(question.Value); err != nil {
			return nil, err
		}
	}
	switch {
	case running != nil:
		return running.Ask(ctx, questions)
	case c.Message.Revision.Modern():
		return c.takeAnswers(questions)
	}
	return c.askOnStream(ctx, questions)
}

func (c *Call) checkCapability(question jsontext.Value) error {
	method, params := rawjson.Text(question, "method"), rawjson.Get(question, "params")
	needed := []string{mcp.Capability(method)}
	declared := rawjson.Get(c.Message.Capabilities, needed[0])
	switch {
	case needed[0] == "":
		return fmt.Errorf("%w: %.100q is no question", compose.ErrCannotAsk, method)
	case method == mcp.MethodElicit && rawjson.Text(params, "mode") == "url":
		needed = append(needed, "url")
	case method == mcp.MethodElicit && rawjson.Get(declared, "url") != nil: // forms are implied only where no mode is named
		needed = append(needed, "form")
	case method == mcp.MethodSample && (rawjson.Get(params, "tools") != nil || rawjson.Get(params, "toolChoice") != nil):
		needed = append(needed, "tools")
	}
	if rawjson.Get(c.Message.Capabilities, needed...).Kind() == '{' {
		return nil
	}
	if !c.Message.Revision.Modern() {
		return fmt.Errorf("%w: it did not declare %s", compose.ErrCannotAsk, strings.Join(needed, "."))
	}
	return fmt.Errorf("%w: %w", compose.ErrCannotAsk, era.MissingCapability(needed...))
}

// askOnStream sends each question as a request of the server's, and waits for the answers, which
// the client may post to any replica.
func (c *Call) askOnStream(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	if len(questions) == 0 {
		return nil, nil
	}
	type response struct {
		index int
		data  string
	}
	responses := make(chan response, len(questions))
	open := map[int]jsontext.Value{}
	defer func() {
		for _, id := range open {
			_ = c.Stream.Send(&mcp.Message{Method: mcp.NotifyCancelled, Params: rawjson.Object{{Key: "requestId", Value: id}}.JSON()})
		}
	}()
	for i, question := range questions {
		id := rawjson.String(rand.Text())
		var first sync.Once
		defer c.Session.OnAnswer(id, func(data string) {
			first.Do(func() { responses <- response{i, data} })
		})()
		if err := c.Stream.Send(era.LegacyQuestion(id, question.Value)); err != nil {
			return nil, fmt.Errorf("%w: %w", compose.ErrCannotAsk, err)
		}
		open[i] = id
	}

	answers := make(rawjson.Object, len(questions))
	for len(open) > 0 {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case response := <-responses:
			delete(open, response.index)
			message, _ := mcp.Parse(jsontext.Value(response.data)) // it was checked on arrival
			if message.Error != nil {
				return nil, fmt.Errorf("the client answered with error %d: %.500s", message.Error.Code, message.Error.Message)
			}
			if message.Result.Kind() != '{' {
				return nil, errors.New("the client's answer is not an object")
			}
			answers[response.index] = rawjson.Member{Key: questions[response.index].Key, Value: message.Result}
		}
	}
	return answers, nil
}
