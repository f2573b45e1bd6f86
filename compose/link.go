package compose

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// linkPoll is how often a waiting call looks whether the page has been dealt with.
const linkPoll = 500 * time.Millisecond

// Link is a page at which someone must do something before a request can go on.
type Link struct {
	// Key names that thing, and is the same in every round. A call asks once for each key,
	// however many of its steps need it.
	Key string
	// Message says what to do there, as a sentence.
	Message, URL string
	// Done reports whether it has been done. An error ends the wait.
	Done func(context.Context) (bool, error)
	// Within is how long to wait.
	Within time.Duration
}

// LinkError means that the page has not been dealt with. Its text gives the caller the link.
type LinkError struct{ Message, URL string }

func (e *LinkError) Error() string {
	return e.Message + " Give the user this link, and try again when they are done: " + e.URL
}

// Remediable is an error of Resolve that the user can put right while the request waits.
type Remediable interface {
	error
	Remedy(ctx context.Context, r *Request) error
}

// FollowLink sends the user to a page, by URL elicitation, and returns once it has been dealt with.
// It fails with a *LinkError if the client takes no links, the user declines or the time runs out.
// Like Ask, it may suspend the call. It makes the call a task if the client takes those.
func (r *Request) FollowLink(ctx context.Context, link Link) error {
	if !r.canFollow(link) {
		return &LinkError{link.Message, link.URL}
	}
	if err := r.Client.Detach(ctx); err != nil {
		return err
	}
	return link.withinTime(ctx, func(ctx context.Context) error {
		id, err := r.offerLink(ctx, link)
		if err == nil {
			err = link.poll(ctx)
		}
		if err == nil && id != "" {
			r.Client.Completed(id)
		}
		return err
	})
}

// canFollow is false for a link that is only a path, as it is without a public_url.
func (r *Request) canFollow(link Link) bool {
	return rawjson.Get(r.Client.Terms().Capabilities, "elicitation", "url").Kind() == '{' && !strings.HasPrefix(link.URL, "/")
}

// Wait is FollowLink for a page that reaches its reader some other way.
func (l Link) Wait(ctx context.Context) error { return l.withinTime(ctx, l.poll) }

// withinTime gives the link whichever timeout passes, since the user can still follow it.
func (l Link) withinTime(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.Within)
	defer cancel()
	err := wait(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &LinkError{l.Message, l.URL}
	}
	return err
}

func (l Link) poll(ctx context.Context) error {
	for {
		if done, err := l.Done(ctx); done || err != nil {
			return err
		}
		if err := Sleep(ctx, linkPoll); err != nil {
			return err
		}
	}
}

// What a call remembers of a link that has been answered. Until then it is the path of the step that asks.
const (
	linkAccepted = "true"
	linkDeclined = "false"
)

// offerLink returns once the user has agreed to open the page, with the id that a legacy client knows it by.
func (r *Request) offerLink(ctx context.Context, link Link) (id string, err error) {
	r.offering.Lock()
	defer r.offering.Unlock()
	whole, key, asker := Request{Call: r.Call}, "link-"+link.Key, rawjson.String(r.Path)
	switch string(whole.Recall(key)) {
	case "", string(asker):
	case linkAccepted:
		return "", nil
	case linkDeclined:
		return "", &LinkError{link.Message, link.URL}
	default:
		return "", &InputRequired{} // another step's question ends this round
	}

	if !r.Client.Terms().Revision.Modern() {
		id = rand.Text()
	}
	answers, err := r.Client.Ask(ctx, rawjson.Object{{Key: key, Value: link.elicitation(id)}})
	switch {
	case Suspended(err) != nil:
		whole.Remember(key, asker)
		return "", err
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil || rawjson.Text(answers.Get(key), "action") != "accept":
		whole.Remember(key, jsontext.Value(linkDeclined))
		return "", &LinkError{link.Message, link.URL}
	}
	whole.Remember(key, jsontext.Value(linkAccepted))
	return id, nil
}

func (l Link) elicitation(id string) jsontext.Value {
	params := rawjson.Object{
		{Key: "mode", Value: rawjson.String("url")},
		{Key: "message", Value: rawjson.String(l.Message)},
		{Key: "url", Value: rawjson.String(l.URL)},
	}.With("elicitationId", mcp.OptionalString(id))
	return rawjson.Object{{Key: "method", Value: rawjson.String(mcp.MethodElicit)}, {Key: "params", Value: params.JSON()}}.JSON()
}
