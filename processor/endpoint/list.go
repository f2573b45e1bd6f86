package endpoint

import (
	"encoding/base64"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// defaultTTL is how long a client may keep what sets no ttl of its own.
const defaultTTL = time.Minute

var scopePublic, scopePrivate = rawjson.String("public"), rawjson.String("private")

func lister(kind compose.Kind, key string) func(*request) response {
	return func(r *request) response {
		// Legacy clients ask for lists that were never offered, and take an error badly.
		if r.Revision.Modern() && !r.x.gen.described.Offers(kind) {
			return r.methodNotFound()
		}
		listing, err := r.x.gen.List(r.ctx, r.call, kind)
		if err != nil {
			return r.failed(err)
		}
		start, ok := pageStart(listing.Components, r.Members.Get("cursor"))
		if !ok {
			return invalidParams("the cursor is unknown: list again from the start")
		}
		page := response{listKey: key, items: r.x.gen.described.Definitions(listing, r.Revision)[start:]}
		if size := r.x.gen.Endpoint.PageSize.Value; size > 0 && len(page.items) > size {
			page.items = page.items[:size]
			last := listing.Components[start+size-1].Key()
			page.result = page.result.With("nextCursor", rawjson.String(base64.RawURLEncoding.EncodeToString([]byte(last))))
		}
		if r.Revision.Modern() {
			page.result = append(page.result, r.cacheHints(listing.TTL, listing.Private)...)
		}
		return page
	}
}

// pageStart finds the component after the one that a cursor names. Unlike an offset, a name skips
// and repeats nothing when the list changes between pages.
func pageStart(components []*compose.Component, cursor jsontext.Value) (int, bool) {
	if cursor == nil || cursor.Kind() == 'n' || string(cursor) == `""` {
		return 0, true
	}
	last, err := base64.RawURLEncoding.DecodeString(rawjson.Text(cursor))
	at := slices.IndexFunc(components, func(c *compose.Component) bool { return c.Key() == string(last) })
	return at + 1, err == nil && at >= 0
}

// personal reports whether what is served may depend on who asks.
func (r *request) personal() bool {
	return r.x.gen.auth != nil || r.x.callerID != "" || r.x.caller.Token != "" || len(r.x.gen.Endpoint.Headers) > 0
}

func (r *request) cacheHints(ttl time.Duration, private bool) rawjson.Object {
	if ttl == compose.Forever {
		ttl = defaultTTL
	}
	scope := scopePublic
	if private || r.personal() {
		scope = scopePrivate
	}
	return rawjson.Object{{Key: "ttlMs", Value: mcp.Milliseconds(ttl)}, {Key: "cacheScope", Value: scope}}
}

// readHints completes a read's cache hints. What answered a question is never to be reused.
func (r *request) readHints(result rawjson.Object) rawjson.Object {
	retried := r.Members.Get("requestState") != nil || r.Members.Get("inputResponses") != nil
	if ttl, err := strconv.ParseInt(string(result.Get("ttlMs")), 10, 64); err != nil || ttl < 0 || retried {
		result = result.With("ttlMs", mcp.Milliseconds(0))
	}
	if rawjson.Text(result.Get("cacheScope")) != "public" || r.personal() || retried {
		result = result.With("cacheScope", scopePrivate)
	}
	return result
}
