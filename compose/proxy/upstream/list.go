package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	maxPages = 1000
	// maxTTL is the longest that a list is kept, whatever its ttlMs.
	maxTTL = 24 * time.Hour
)

var lists = [...]struct{ capability, method, member string }{
	compose.Tool:     {"tools", mcp.MethodListTools, "tools"},
	compose.Resource: {"resources", mcp.MethodListResources, "resources"},
	compose.Template: {"resources", mcp.MethodListTemplates, "resourceTemplates"},
	compose.Prompt:   {"prompts", mcp.MethodListPrompts, "prompts"},
}

// List is every page of one of an upstream's lists.
type List struct {
	// Definitions are as the upstream sent them, and may be anything.
	Definitions []jsontext.Value
	// Offered is whether the upstream has such a list at all.
	Offered bool
	// TTL is the least that any page gave, where HasTTL says that one did.
	TTL    time.Duration
	HasTTL bool
	// Generation is what Upstream.Generation returned before the list was read.
	Generation uint64
	// Took is how long that took, less the start of a child.
	Took time.Duration
}

// Generation changes whenever the upstream may have changed its list of a kind.
func (u *Upstream) Generation(kind compose.Kind) uint64 { return u.follower.generations[kind].Load() }

// List reads a whole list as a caller sees it, and for a while afterwards follows its changes.
func (u *Upstream) List(ctx context.Context, caller *compose.Caller, kind compose.Kind) (list List, err error) {
	call, owner, wire := u.sideCall(caller), u.listOwner(caller), lists[kind]
	if !u.Credentials.PerCaller() {
		u.follower.followUntilIdle()
	}
	if err := u.awaitChild(ctx, call, wire.method); err != nil {
		return List{}, err
	}
	u.follower.awaitSubscribed(ctx)
	list = List{Generation: u.Generation(kind), TTL: maxTTL}
	defer func(began time.Time) { list.Took = time.Since(began) }(time.Now())
	req, cursors, size := &request{method: wire.method, needs: wire.capability}, map[string]bool{}, 0
	for range maxPages {
		page, err := u.send(ctx, call, owner, req)
		failure, failed := errors.AsType[*mcp.Error](err)
		switch {
		case !list.Offered && (errors.Is(err, errNotOffered) || failed && failure.Code == mcp.CodeMethodNotFound):
			return list, nil
		case failed && cursors[`""`]: // the empty cursor was its way to end the list
			return list, nil
		case failed:
			return List{}, u.unavailable(ctx, call, wire.method, refused(wire.method, failure))
		case err != nil:
			return List{}, err
		}
		size += len(page)
		if size > int(u.Limits.CallBytes) {
			return List{}, u.unavailable(ctx, call, wire.method, &compose.LimitError{Limit: "call_bytes", Value: u.Limits.CallBytes})
		}
		members := rawjson.Split(page)
		if err := list.add(members, wire.member); err != nil {
			return List{}, u.unavailable(ctx, call, wire.method, err)
		}
		// Some servers hand back the last page's cursor for ever.
		cursor := members.Get("nextCursor")
		if cursor.Kind() != '"' || cursors[string(cursor)] {
			return list, nil
		}
		cursors[string(cursor)], req.params = true, rawjson.Object{{Key: "cursor", Value: cursor}}
	}
	return List{}, u.unavailable(ctx, call, wire.method, fmt.Errorf("its list has more than %d pages", maxPages))
}

// listOwner returns whose session a caller's lists come from, which is nobody's where all have the same.
func (u *Upstream) listOwner(caller *compose.Caller) string {
	if !u.Credentials.PerCaller() {
		return ""
	}
	return caller.ID()
}

// awaitChild waits for a child to start, which may take longer than any request may.
func (u *Upstream) awaitChild(ctx context.Context, call *compose.Call, method string) error {
	if !u.isStdio() {
		return nil
	}
	auth, err := u.authFor(ctx, call)
	if err != nil {
		return err
	}
	s, err := u.sessionFor(ctx, auth, u.listOwner(call.Caller))
	if err != nil {
		return u.unavailable(ctx, call, method, err)
	}
	s.release(true)
	return nil
}

func (l *List) add(page rawjson.Object, member string) error {
	if kind := page.Get(member).Kind(); kind != '[' && kind != 'n' {
		return fmt.Errorf("its result has no %s array", member)
	}
	l.Offered = true
	for _, definition := range rawjson.Elements(page.Get(member)) {
		l.Definitions = append(l.Definitions, definition)
	}
	if ttl, ok := milliseconds(page.Get("ttlMs"), maxTTL); ok {
		l.TTL, l.HasTTL = min(l.TTL, ttl), true
	}
	return nil
}
