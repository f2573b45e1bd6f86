package content

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/detect"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// client scans what passes between a component and the real client while a request runs.
type client struct {
	compose.Client
	content *content
	use     compose.Use

	mu sync.Mutex
	// warned holds the warnings recorded so far, so that a talkative upstream cannot flood the audit log.
	warned map[string]bool
}

func (c *content) screen(_ context.Context, u *compose.Use) error {
	u.Client = &client{Client: u.Client, content: c, use: *u}
	return nil
}

func (c *client) Progress(params rawjson.Object) {
	if scanned, err := c.scan("a progress message", params.JSON()); err == nil {
		c.Client.Progress(rawjson.Split(scanned))
	}
}

func (c *client) Log(params jsontext.Value) {
	if scanned, err := c.scan("a log message", params); err == nil {
		c.Client.Log(scanned)
	}
}

func (c *client) Ask(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	questions, err := c.scanEach("a question", questions)
	if err != nil {
		return nil, err
	}
	answers, err := c.Client.Ask(ctx, questions)
	if err != nil {
		return nil, err
	}
	return c.scanEach("an answer", answers)
}

// scanEach leaves the keys alone, since they pair answers with questions.
func (c *client) scanEach(what string, members rawjson.Object) (scanned rawjson.Object, err error) {
	for _, member := range members {
		if member.Value, err = c.scan(what, member.Value); err != nil {
			return nil, err
		}
		scanned = append(scanned, member)
	}
	return scanned, nil
}

// scan records a block as a warning, since the request itself may well go on without the message.
func (c *client) scan(what string, value jsontext.Value) (jsontext.Value, error) {
	blocked, err := scan(c.content.checks, what, &value, detect.Set.RedactJSON, c.warn)
	if err != nil || blocked == nil {
		return value, err
	}
	_ = c.warn(blocked.Reason + ", and withheld it") // it is withheld either way
	return nil, c.content.Refuse(blocked)
}

func (c *client) warn(reason string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.warned[reason] {
		return nil
	}
	if c.warned == nil {
		c.warned = map[string]bool{}
	}
	err := c.use.Warn(reason)
	c.warned[reason] = err == nil
	return err
}
