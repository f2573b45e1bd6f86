package endpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/input"
	"github.com/attache-mcp/attache/processor/endpoint/task"
)

// client is a request's compose.Client.
type client struct {
	r     *request
	input input.Call

	mu     sync.Mutex
	task   *task.Task
	closed bool
}

func newClient(r *request, op *compose.Request) *client {
	x, c := r.x, &client{r: r}
	c.input = input.Call{Message: &r.Message, Op: op, CallerID: x.owner(), Keys: x.gen.keys, Store: x.store(), Stream: c, Session: x.session}
	return c
}

func (c *client) Terms() compose.Terms {
	return compose.Terms{
		Revision: c.r.Revision, Capabilities: c.r.Capabilities, LogLevel: c.r.LogLevel,
		Progress: c.progressToken() != nil,
		Tasks:    c.r.Method == mcp.MethodCallTool && c.r.TakesTasks(),
	}
}

func (c *client) progressToken() jsontext.Value {
	if token := c.r.Meta.Get(mcp.MetaProgressToken); token.Kind() == '"' || token.Kind() == '0' {
		return token
	}
	return nil
}

func (c *client) detached() *task.Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.task
}

// close returns the task that the call became, if any, and keeps it from becoming one later.
func (c *client) close() *task.Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.task
}

func (c *client) Progress(params rawjson.Object) {
	if running := c.detached(); running != nil {
		running.Report(c.r.call.Secrets.Hide(rawjson.Text(params.Get("message"))))
	} else if token := c.progressToken(); token != nil {
		params = rawjson.Split(c.r.call.Secrets.HideJSON(params.JSON()))
		_ = c.Send(&mcp.Message{Method: mcp.NotifyProgress, Params: params.With(mcp.MetaProgressToken, token).JSON()})
	}
}

func (c *client) Log(params jsontext.Value) {
	if mcp.Logs(c.r.LogLevel, rawjson.Text(params, "level")) && c.detached() == nil {
		_ = c.Send(&mcp.Message{Method: mcp.NotifyMessage, Params: c.r.call.Secrets.HideJSON(params)})
	}
}

func (c *client) Completed(elicitationID string) {
	_ = c.Send(&mcp.Message{Method: mcp.NotifyElicited, Params: rawjson.Object{{Key: "elicitationId", Value: rawjson.String(elicitationID)}}.JSON()})
}

// Send ends the call if its stream is full. Other failures matter only to a question.
func (c *client) Send(message *mcp.Message) error {
	err := c.r.x.out.Event(message.JSON())
	if limit, ok := errors.AsType[*compose.LimitError](err); ok {
		c.r.cancel(limit)
	}
	return err
}

func (c *client) Ask(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	return c.input.Ask(ctx, questions, c.detached())
}

func (c *client) Detach(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.task != nil || c.closed || !c.Terms().Tasks {
		return nil
	}
	r := c.r
	running, created, err := r.x.taskOwner().Start(r.cancel)
	if err != nil {
		r.x.logStoreError(err)
		return fmt.Errorf("the task cannot be kept: %w", state.ErrUnavailable)
	}
	c.task = running
	r.ignoreCancel()
	r.count(c.input.Op, compose.OutcomeOK, nil)
	r.x.respond(r.address(response{result: created}))
	return nil
}
