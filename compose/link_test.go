package compose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// linkClient answers each question with its action, or without one suspends the call.
type linkClient struct {
	Mute
	revision             mcp.Revision
	capabilities, action string
	heard                []string
}

func (c *linkClient) Terms() Terms {
	return Terms{Revision: c.revision, Capabilities: jsontext.Value(c.capabilities)}
}

func (c *linkClient) Completed(string) { c.heard = append(c.heard, "completed") }

func (c *linkClient) Ask(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
	params := rawjson.Get(questions[0].Value, "params")
	c.heard = append(c.heard, fmt.Sprint(rawjson.Text(params, "url"), " id=", rawjson.Get(params, "elicitationId") != nil))
	if c.action == "" {
		return nil, &InputRequired{Questions: questions}
	}
	return rawjson.Object{{Key: questions[0].Key, Value: rawjson.Set(nil, rawjson.String(c.action), "action")}}, nil
}

const takesLinks = `{"elicitation":{"url":{}}}`

func linkDoneAfter(wait time.Duration) Link {
	at := time.Now().Add(wait)
	return Link{Key: "k", URL: "page", Within: time.Minute, Done: func(context.Context) (bool, error) { return !time.Now().Before(at), nil }}
}

func TestALinkIsFollowedOrElseGiven(t *testing.T) {
	for name, test := range map[string]struct {
		client linkClient
		takes  time.Duration
		heard  string
		given  bool
	}{
		"modern":     {linkClient{revision: mcp.Revision20260728, capabilities: takesLinks, action: "accept"}, time.Second, "page id=false", false},
		"legacy":     {linkClient{revision: mcp.Revision20251125, capabilities: takesLinks, action: "accept"}, time.Second, "page id=true, completed", false},
		"forms only": {linkClient{revision: mcp.Revision20260728, capabilities: `{"elicitation":{}}`, action: "accept"}, time.Second, "", true},
		"declined":   {linkClient{revision: mcp.Revision20260728, capabilities: takesLinks, action: "decline"}, time.Second, "page id=false", true},
		"too slow":   {linkClient{revision: mcp.Revision20251125, capabilities: takesLinks, action: "accept"}, time.Hour, "page id=true", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			err := (&Request{Call: &Call{}, Client: &test.client}).FollowLink(t.Context(), linkDoneAfter(test.takes))
			_, given := errors.AsType[*LinkError](err)
			if heard := strings.Join(test.client.heard, ", "); heard != test.heard || given != test.given || !given && err != nil {
				t.Errorf("%s: the client heard %q, and the call got %v", name, heard, err)
			}
		})
	}
}

func TestTheStepsOfACallShareOneQuestion(t *testing.T) {
	call, client := &Call{}, &linkClient{revision: mcp.Revision20260728, capabilities: takesLinks}
	follow := func(step string) error {
		return (&Request{Call: call, Client: client, Path: step}).FollowLink(t.Context(), linkDoneAfter(0))
	}
	if round := Suspended(JoinSuspensions([]error{follow("a/"), follow("b/")})); round == nil || len(round.Questions) != 1 {
		t.Fatalf("the first round ended with %+v", round)
	}
	client.action, client.heard = "accept", nil
	if err := errors.Join(follow("a/"), follow("b/")); err != nil || len(client.heard) != 1 {
		t.Errorf("the second round asked %q, and ended with %v", client.heard, err)
	}
}
