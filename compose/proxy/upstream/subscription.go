package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var (
	errUnsubscribed = errors.New("the upstream ended the subscription")
	errRejected     = errors.New("the upstream rejected the subscription")
)

// subscription is what one session has been asked to announce.
type subscription struct {
	session *session
	// broken is called if the upstream stops announcing.
	broken context.CancelCauseFunc
	// uris are the resources that have been asked for, and rejected those of them that were refused.
	uris, rejected []string
	// replace ends a modern upstream's current stream, and is nil until it has had one.
	replace context.CancelFunc
}

// update brings the upstream up to date with the resources that are wanted.
func (sub *subscription) update(ctx context.Context, uris []string) error {
	s := sub.session
	if !s.offers("resources", "subscribe") {
		uris = nil
	}
	added, removed := without(uris, sub.uris), without(sub.uris, uris)
	sub.uris, sub.rejected = uris, without(sub.rejected, removed)
	if s.revision.Modern() {
		if sub.replace != nil && len(added)+len(removed) == 0 {
			return nil
		}
		return sub.relisten(ctx, added)
	}
	s.listen(ctx)
	for method, uris := range map[string][]string{mcp.MethodSubscribe: added, mcp.MethodUnsubscribe: removed} {
		for _, uri := range uris {
			// One that the upstream refuses with an error of its own concerns only that resource.
			if _, err := s.ask(ctx, &request{method: method, params: rawjson.Object{{Key: "uri", Value: rawjson.String(uri)}}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// relisten replaces a modern upstream's stream. One bad URI has the whole request rejected, so
// then each new one is tried by itself: no client's mistake may stop the others' updates.
func (sub *subscription) relisten(ctx context.Context, added []string) error {
	err := sub.listen(ctx, without(sub.uris, sub.rejected))
	if !errors.Is(err, errRejected) || len(added) == 0 {
		return err
	}
	accepted := without(without(sub.uris, sub.rejected), added)
	if err := sub.listen(ctx, accepted); err != nil {
		return err
	}
	for _, uri := range added {
		switch err := sub.listen(ctx, append(slices.Clip(accepted), uri)); {
		case err == nil:
			accepted = append(accepted, uri)
		case errors.Is(err, errRejected):
			sub.rejected = append(sub.rejected, uri)
		default:
			return err
		}
	}
	return nil
}

// listen opens a stream, and ends the last only once that is acknowledged, so that nothing falls between.
func (sub *subscription) listen(ctx context.Context, uris []string) error {
	s := sub.session
	var filter rawjson.Object
	for _, list := range []string{"tools", "prompts", "resources"} {
		if s.offers(list, "listChanged") {
			filter = filter.With(list+"ListChanged", jsontext.Value("true"))
		}
	}
	if len(uris) > 0 {
		filter = filter.With("resourceSubscriptions", rawjson.Strings(uris))
	}
	ctx, stop := context.WithCancel(ctx)
	if len(filter) > 0 {
		if err := sub.open(ctx, filter); err != nil {
			stop()
			return err
		}
	}
	if sub.replace != nil {
		sub.replace()
	}
	sub.replace = stop
	return nil
}

func (sub *subscription) open(ctx context.Context, filter rawjson.Object) error {
	s, outcome := sub.session, make(chan error, 1)
	var once sync.Once
	report := func(err error) (first bool) {
		once.Do(func() { first = true; outcome <- err })
		return first
	}
	s.upstream.Go(func() {
		response, err := s.ask(ctx, &request{
			method: mcp.MethodListen, params: rawjson.Object{{Key: "notifications", Value: filter.JSON()}},
			endless: true, acknowledged: func() { report(nil) },
		})
		if response.Error != nil {
			err = errRejected
		} else if err == nil {
			err = errUnsubscribed
		}
		first := report(err)
		if !first && ctx.Err() == nil {
			sub.broken(err)
		}
	})
	select {
	case err := <-outcome:
		return err
	case <-time.After(s.upstream.Timeout):
		return TimeoutError(s.upstream.Timeout)
	}
}

func without(all, some []string) []string {
	drop := map[string]bool{}
	for _, item := range some {
		drop[item] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return drop[item] })
}
