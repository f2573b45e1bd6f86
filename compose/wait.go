package compose

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// How long a call waits before its caller is given the link instead: on a connection, and as a
// task, which is kept for two hours.
const (
	connectionWait = 5 * time.Minute
	taskWait       = time.Hour
)

// Wait is a page that a suspended call waits for. The client's own request does the waiting, between
// two rounds, so that it counts against no timeout and holds no sandbox. Within is not the filter's to set.
type Wait struct {
	Link
	// Filter is the one in whose name the caller is told to come back.
	Filter *Filter
	// ForOthers is set where it is not the caller who must act.
	ForOthers bool
	// Until is when it is too late to act.
	Until time.Time
}

// Parking keeps the Memory of a call that ended while it waited, for when the same call is made again.
type Parking interface {
	Park(ctx context.Context, r *Request, until time.Time) error
	// Resume gives a call the ID and Memory that were parked for it, if any were, and only once.
	Resume(ctx context.Context, r *Request)
}

// runRounds is run for a client's own request, which waits for pages and then runs again.
func (p *pipeline) runRounds(ctx context.Context, server Server) (*Result, error) {
	first := p.request
	for {
		result, err := p.run(ctx, server)
		input := Suspended(err)
		if first.Path != "" || input == nil || len(input.Waits) == 0 {
			return result, err
		}
		if len(input.Questions) > 0 {
			return nil, &InputRequired{Questions: input.Questions} // the next round meets the pages again
		}
		for i, wait := range input.Waits {
			if err := first.await(ctx, wait); err != nil {
				return nil, p.stopWaiting(ctx, &first, input.Waits[i:], err)
			}
		}
		*p = pipeline{request: first}
	}
}

func (r *Request) await(ctx context.Context, wait Wait) error {
	if !r.Client.Terms().Tasks {
		wait.Within = connectionWait
		return r.FollowLink(ctx, wait.Link)
	}
	if err := r.Client.Detach(ctx); err != nil {
		return err
	}
	r.Client.Progress(rawjson.Object{{Key: "message", Value: rawjson.String(wait.Message + " " + wait.URL)}})
	wait.Within = taskWait
	if wait.ForOthers || !r.canFollow(wait.Link) {
		return wait.Wait(ctx)
	}
	return r.FollowLink(ctx, wait.Link)
}

// stopWaiting returns what a call ends with when err has ended its wait, and parks it if it has steps.
func (p *pipeline) stopWaiting(ctx context.Context, r *Request, waits []Wait, err error) error {
	if Suspended(err) != nil {
		return err
	}
	var lines []string
	for _, wait := range waits {
		lines = append(lines, (&LinkError{wait.Message, wait.URL}).Error())
	}
	if p.route.Component.Indirect && r.parking != nil {
		progress := "The same call will go on from here, and repeat nothing that has run."
		if r.parking.Park(context.WithoutCancel(ctx), r, waits[0].Until) != nil {
			progress = "Its progress could not be kept, so the same call will repeat whatever has run."
		}
		lines = append(lines, progress)
	}
	if _, undone := errors.AsType[*LinkError](err); !undone {
		return err
	}
	return waits[0].Filter.Refuse(strings.Join(lines, "\n"))
}

// resumeParked looks in the store only for the first round of a tool that may have steps to remember.
func (p *pipeline) resumeParked(ctx context.Context) {
	if r := &p.request; r.parking != nil && r.Path == "" && p.route.Component.Indirect && len(r.Memory.Notes()) == 0 {
		r.parking.Resume(ctx, r)
	}
}
