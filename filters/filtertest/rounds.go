package filtertest

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Rounds is a modern client in one call, with the state that an endpoint would seal for it.
type Rounds struct {
	compose.Mute
	*Served
	State   map[string]jsontext.Value
	callID  string
	asked   string
	answers rawjson.Object
}

// Ask implements compose.Client.
func (c *Rounds) Ask(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
	if c.answers.Get(questions[0].Key) == nil {
		return nil, &compose.InputRequired{Questions: questions}
	}
	return c.answers, nil
}

// Round sends a request with an answer to the question last asked.
func (c *Rounds) Round(line, action, want string) {
	c.T.Helper()
	ctx, r := c.Request("ann", line)
	r.Client, c.answers = c, rawjson.Object{{Key: c.asked, Value: jsontext.Value(`{"action":"` + action + `"}`)}}
	r.Memory.Restore(c.State)
	if c.State != nil {
		r.ID = cmp.Or(c.callID, r.ID)
	}
	c.callID = r.ID
	reply := c.Invoke(ctx, r)
	c.State = r.Memory.Notes()
	if reply.Input != nil {
		c.asked = reply.Input.Questions[0].Key
	}
	if got := Describe(reply); !Matches(got, want) {
		c.T.Errorf("%s, with %q\n got %s\nwant %s", line, action, got, want)
	}
}
