// Package rest compiles an http block and makes the requests that it describes.
package rest

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
)

const defaultTimeout = 30 * time.Second

// Credentials is what a server adds to its requests.
type Credentials interface {
	// Headers returns the headers to send for a caller. They are not changed.
	Headers(ctx context.Context, call *compose.Call) (http.Header, error)
	// Forget drops the token behind headers that got a 401, and reports whether Headers may now
	// return others.
	Forget(caller *compose.Caller, refused http.Header) bool
}

// Client compiles the http blocks of one server. No Call may run until all are compiled.
type Client struct {
	env         *compose.Env
	defaults    *Defaults
	credentials Credentials
	// base is base_url, as last compiled.
	base location
	// sites are the schemes and hosts that the blocks give literally.
	sites []*url.URL
	// health holds the part of each site.
	health []*health.Part
	// checkHeader is sent with a check of a site.
	checkHeader http.Header
}

// NewClient returns a client whose calls start from defaults and carry credentials. The credentials may be nil.
func NewClient(env *compose.Env, defaults *Defaults, credentials Credentials) *Client {
	return &Client{env: env, defaults: defaults, credentials: credentials, checkHeader: http.Header{}}
}

// Call is a compiled http block. It is safe for concurrent use.
type Call struct {
	client *Client

	method           method
	target           target
	headers, cookies []field
	query            shape
	body             payload

	parser          *parser
	ok              *template.Condition
	timeout         time.Duration
	timedOut        error
	followRedirects bool
	retry           retryPolicy
	repeat          *repeat
}

// layer is where an http key was written. A later layer's keys win, and its maps merge in.
type layer int

const (
	inDefaults layer = iota
	inCall
	inWith
)

// layers holds the http blocks that make up a request, by layer.
type layers []*HTTP

// latest returns a key's value from the last layer that gives it.
func latest[T comparable](layers layers, key func(*HTTP) T) (value T, from layer) {
	var unset T
	for i, block := range layers {
		if given := key(block); given != unset {
			value, from = given, layer(i)
		}
	}
	return value, from
}

// Compile compiles an http block whose templates see scope, and reports to the Env's Problems.
func (c *Client) Compile(ctx context.Context, scope template.Scope, block *HTTP) *Call {
	layers := layers{&c.defaults.HTTP, block}
	call := c.compile(ctx, scope, layers)
	if source, _ := latest(layers, func(h *HTTP) *Repeat { return h.Repeat }); source != nil {
		call.repeat = c.compileRepeat(ctx, scope.With(template.Response), layers, source)
	}
	return call
}

func (c *Client) compile(ctx context.Context, scope template.Scope, layers layers) *Call {
	method, _ := latest(layers, func(h *HTTP) config.Text { return h.Method })
	ok, _ := latest(layers, func(h *HTTP) config.Code { return h.OK })
	timeout, _ := latest(layers, func(h *HTTP) config.Duration { return h.Timeout })
	follow, _ := latest(layers, func(h *HTTP) config.Bool { return h.FollowRedirects })

	call := &Call{client: c, method: c.compileMethod(scope, method), timeout: timeout.Or(defaultTimeout), followRedirects: follow.Value}
	call.target = c.compileTarget(scope, layers)
	call.headers = c.compileHeaders(scope, layers)
	call.cookies = c.compileCookies(scope, layers)
	call.query = c.compileQuery(ctx, scope, layers)
	call.body = c.compilePayload(ctx, scope, layers)
	call.parser = compileParser(layers, c.env.Problems)
	call.ok = template.CompileCondition(c.env, scope.With(template.Response), ok)
	call.timedOut = Timeout(fmt.Sprintf("the request timed out after %s", call.timeout))
	call.retry = compileRetry(layers, c.env.Problems)
	return call
}

// Timeout returns how long the call's slowest single attempt may take.
func (c *Call) Timeout() time.Duration {
	if c.repeat != nil {
		return max(c.timeout, c.repeat.next.timeout)
	}
	return c.timeout
}

// Repeats reports whether the call pages or polls.
func (c *Call) Repeats() bool { return c.repeat != nil }

// CheckBudget warns of retries that cannot begin within the whole call's timeout.
func (c *Call) CheckBudget(budget time.Duration) {
	c.retry.checkBudget(c.client.env.Problems, budget, c.timeout)
	if c.repeat != nil {
		c.repeat.next.CheckBudget(budget)
	}
}

// Use is what goes with one use of a Call, besides its variables.
type Use struct {
	// Step names it in the trace.
	Step string
	// Unread says that the body is wanted only as text, so that JSON may come as a string that holds it.
	Unread bool
	// Repeating, where set, is told how many responses have come before each further page or poll.
	Repeating func(responses int)

	// Do sets Wrote once a request that is not a read has had an ok response, and MayHaveWritten
	// once one has been sent and its response has not come. Both hold even if Do then fails.
	Wrote, MayHaveWritten bool
}

// Do makes the call for vars.Request, with its retries, redirects and repeats. A response that is
// not ok is a *StatusError. No error holds the URL.
func (c *Call) Do(ctx context.Context, vars *template.Vars, use *Use) (*Response, error) {
	use.Unread = use.Unread && c.ok == nil && c.repeat == nil
	first, response, err := c.once(ctx, vars, use, nil)
	if err != nil || c.repeat == nil {
		return response, err
	}
	return c.repeat.run(ctx, *vars, use, page{first: first, response: response})
}

// once gets one ok response: the first, or the one after a page.
func (c *Call) once(ctx context.Context, vars *template.Vars, use *Use, after *page) (*message, *Response, error) {
	m, err := c.build(ctx, vars, after)
	if err != nil {
		return nil, nil, err
	}
	response, err := exchange{c, vars.Request, use}.fetch(ctx, m, vars)
	use.Wrote = use.Wrote || err == nil && !isSafe(m.method)
	return m, response, err
}

// build fills in the templates, leaving out the layers that the request's host may not be sent.
func (c *Call) build(ctx context.Context, vars *template.Vars, after *page) (*message, error) {
	var previous *url.URL
	if after != nil {
		previous = after.response.from
	}
	target, chooser, err := c.target.resolve(ctx, vars, previous)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	from := inCall
	switch {
	case after != nil && !sameSite(after.first.url, target):
		from = inWith
	case after != nil && after.first.trusted, after == nil && c.client.trusts(target, chooser):
		from = inDefaults
	}
	m := &message{url: target, trusted: from == inDefaults}
	if m.method, err = c.method.eval(ctx, vars); err != nil {
		return nil, fmt.Errorf("method: %w", err)
	}
	if err := c.addQuery(ctx, vars, from, target); err != nil {
		return nil, fmt.Errorf("query: %w", err)
	}
	if m.header, err = c.header(ctx, vars, from); err != nil {
		return nil, err
	}
	if c.method.template != nil && (m.method == http.MethodGet || m.method == http.MethodHead) {
		return m, nil // the body is for the template's other methods
	}
	if err := c.body.addTo(ctx, vars, min(from, inCall), m); err != nil {
		return nil, fmt.Errorf("%s: %w", c.body.key, err)
	}
	return m, nil
}
