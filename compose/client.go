package compose

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Client is the way back to whoever made a call, with the differences between eras hidden.
// It is safe for concurrent use.
type Client interface {
	// Terms says what the client declared and asked for.
	Terms() Terms
	// Progress sends notifications/progress with these params, to which it adds the client's token.
	// It does nothing for a client that gave none.
	Progress(params rawjson.Object)
	// Log sends notifications/message with these params, if their level is one the client wants.
	Log(params jsontext.Value)
	// Ask puts questions, each a {method, params} under a key, and returns each one's result under
	// the same key. For a legacy client or a task it waits. For a modern client it takes the answers
	// that came with the request, each only once, or else fails with *InputRequired, which every
	// handler must pass outward. It fails with ErrCannotAsk where a capability is undeclared.
	Ask(ctx context.Context, questions rawjson.Object) (answers rawjson.Object, err error)
	// Completed tells a legacy client that the user is done with the page of a URL elicitation.
	Completed(elicitationID string)
	// Detach turns the call into a task, if the client takes tasks: the client is answered now, and
	// the call carries on, with the same context, until it ends or the task is cancelled.
	Detach(ctx context.Context) error
}

// Terms is what a client declared and asked for in one request.
type Terms struct {
	Revision mcp.Revision
	// Capabilities is the client's capabilities object, or nil.
	Capabilities jsontext.Value
	// Progress is whether it sent a progress token, and Tasks whether Detach will make a task.
	Progress, Tasks bool
	// LogLevel is the least severe level that it wants, or empty for no log messages.
	LogLevel string
}

// ErrCannotAsk means that the client did not declare the capability that a question needs.
var ErrCannotAsk = errors.New("the client cannot answer this kind of question")

// Mute is a Client that wants nothing and can answer nothing.
type Mute struct{}

// Terms implements Client.
func (Mute) Terms() Terms { return Terms{Revision: mcp.Revision20260728} }

// Progress implements Client.
func (Mute) Progress(rawjson.Object) {}

// Log implements Client.
func (Mute) Log(jsontext.Value) {}

// Ask implements Client.
func (Mute) Ask(context.Context, rawjson.Object) (rawjson.Object, error) { return nil, ErrCannotAsk }

// Completed implements Client.
func (Mute) Completed(string) {}

// Detach implements Client.
func (Mute) Detach(context.Context) error { return nil }

// stepClient is the client as a tool called from a step sees it. Progress and tasks belong to
// the outer call, and questions are keyed by the step, so that two steps can ask the same one.
type stepClient struct {
	Client
	step string
}

func (c stepClient) Terms() Terms {
	terms := c.Client.Terms()
	terms.Progress, terms.Tasks = false, false
	return terms
}

func (stepClient) Progress(rawjson.Object) {}

func (stepClient) Detach(context.Context) error { return nil }

func (c stepClient) Ask(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	var keyed, answers rawjson.Object
	for _, question := range questions {
		keyed = append(keyed, rawjson.Member{Key: c.step + question.Key, Value: question.Value})
	}
	given, err := c.Client.Ask(ctx, keyed)
	if err != nil {
		return nil, err
	}
	for _, question := range questions {
		answers = answers.With(question.Key, given.Get(c.step+question.Key))
	}
	return answers, nil
}
