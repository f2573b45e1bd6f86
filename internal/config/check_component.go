package config

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// timeLimit is the longest that a call may take, and how to say so.
type timeLimit struct {
	longest time.Duration
	text    string
}

var (
	maxTimeout     = timeLimit{5 * time.Minute, "5m, or 1h on a tool with task: true"}
	maxTaskTimeout = timeLimit{time.Hour, "1h"}
)

func (c *Checker) timeout(timeout Duration, limit timeLimit) {
	if timeout.Value > limit.longest {
		c.Errorf(timeout.Pos, "timeout: expected at most %s", limit.text)
	}
}

func (c *Checker) tool(t *Tool) {
	c.Matches("name", nameForm, t.Name)
	c.listing(&t.Listed)
	c.annotations(t.Annotations)
	c.schemaSources(t.InputSchema, t.OutputSchema)
	limit := maxTimeout
	if t.Task.Value || c.Attempted(t.Pos, "task") {
		limit = maxTaskTimeout
	}
	c.work(t.Pos, "a tool", &t.Work, limit)
}

func (c *Checker) listing(l *Listed) {
	c.object("meta", l.Meta)
	c.Scopes(l.Scope)
}

var hints = []string{"readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"}

// annotations lets through keys that it does not know, since MCP adds hints, but not near misses.
func (c *Checker) annotations(annotations Data) {
	c.object("annotations", annotations)
	for _, entry := range annotations.Members {
		key := entry.Key.Value
		if !slices.Contains(hints, key) {
			if suggestion := Suggest(key, hints); suggestion != "" {
				c.Errorf(entry.Key.Pos, "unknown annotation %q%s", key, suggestion)
			}
		} else if entry.Value.Kind != Boolean {
			c.Errorf(entry.Value.Pos, "%s: expected true or false", key)
		}
	}
}

func (c *Checker) schemaSources(schemas ...*Schema) {
	for _, schema := range schemas {
		if schema != nil && schema.Registry != nil {
			c.Requests(schema.Pos)
			c.WebURL("registry", schema.Registry.URL)
		}
	}
}

func httpKey(call *HTTP) Given { return block("http", call, func(h *HTTP) Pos { return h.Pos }) }

// work checks the Work of the mapping at pos. others are further keys that could give the value.
func (c *Checker) work(pos Pos, what string, w *Work, limit timeLimit, others ...Given) {
	steps := ListKey("steps", w.Steps, pos)
	if len(w.Steps) > 0 {
		steps.pos = w.Steps[0].Pos
	} else if w.Steps != nil && !c.Attempted(pos, "steps") {
		c.Errorf(pos, "steps: expected at least one step")
	}
	c.ExactlyOne(pos, what, append([]Given{{"static", w.Static.Pos}, httpKey(w.HTTP), steps}, others...)...)
	c.Needs(pos, steps, Key("parallel", w.Parallel.Pos))
	c.timeout(w.Timeout, limit)
	if w.HTTP != nil {
		c.call(w.HTTP, limit)
	}
	for _, step := range w.Steps {
		c.ExactlyOne(step.Pos, "a step", httpKey(step.HTTP), block("tool", step.Tool, func(t *ToolCall) Pos { return t.Pos }))
		c.Needs(step.Pos, Key("for_each", step.ForEach.Pos), Key("concurrency", step.Concurrency.Pos))
		if step.HTTP != nil {
			c.call(step.HTTP, limit)
		}
	}
	if r := w.Response; r != nil {
		c.ExactlyOne(r.Pos, "response", Key("template", r.Template.Pos), Key("js", r.JS.Pos), Key("lua", r.Lua.Pos))
	}
}

// call checks an http block that stands for a request of its own.
func (c *Checker) call(h *HTTP, limit timeLimit) {
	c.Requests(h.Pos)
	c.UsesDefaults = true
	if defaults := c.Server.Defaults; !h.URL.IsSet() && (defaults == nil || !defaults.URL.IsSet()) && !c.Attempted(h.Pos, "url") {
		c.Errorf(h.Pos, `missing the required key "url"`)
	}
	c.request(h, limit)
}

var (
	methodForm    = NewForm(`^[A-Za-z][A-Za-z_-]*$`, "an HTTP method")
	commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"}
	retryCauses   = []string{"connect_error", "timeout"}
)

// request checks http keys, wherever they stand.
func (c *Checker) request(h *HTTP, limit timeLimit) {
	c.method(&h.Method)
	c.AtMostOne(Key("body", h.Body.Pos), Key("body_base64", h.BodyBase64.Pos), Key("form", h.Form.Pos), Key("multipart", h.Multipart.Pos))
	c.schemaSources(h.QuerySchema, h.BodySchema)
	c.timeout(h.Timeout, limit)
	if h.Retry != nil {
		for _, cause := range h.Retry.RetryOn {
			if status, _ := strconv.Atoi(cause.Value); c.Known(cause) && !slices.Contains(retryCauses, cause.Value) && (status < 100 || status > 599) {
				c.Errorf(cause.Pos, "retry_on: expected connect_error, timeout or a status code, found %q%s", cause.Value, Suggest(cause.Value, retryCauses))
			}
		}
	}
	if h.Repeat != nil && h.Repeat.With != nil {
		if nested := h.Repeat.With.Repeat; nested != nil {
			c.Errorf(nested.Pos, "repeat has no effect inside with")
		}
		c.request(h.Repeat.With, limit)
	}
}

func (c *Checker) method(method *Text) {
	if !c.Known(*method) {
		return
	}
	c.Matches("method", methodForm, *method)
	written := method.Value
	method.Value = strings.ToUpper(written)
	if method.Value == "CONNECT" {
		c.Errorf(method.Pos, "method: CONNECT opens a tunnel, which a tool cannot use")
	} else if methodForm.pattern.MatchString(written) && !slices.Contains(commonMethods, method.Value) {
		c.Warnf(method.Pos, "%q is not a common HTTP method%s", written, Suggest(written, commonMethods))
	}
}

var uriForm = NewForm(`^([A-Za-z][A-Za-z0-9+.-]*:|/)\S*$`, "a URI with a scheme, such as order://{id}")

func (c *Checker) resource(r *Resource) {
	c.listing(&r.Listed)
	c.Matches("uri", uriForm, r.URI)
	c.schemaSources(r.OutputSchema)
	c.work(r.Pos, "a resource", &r.Work, maxTimeout, Key("file", r.File.Pos))
	if r.List != nil {
		c.work(r.List.Pos, "list", &r.List.Work, maxTimeout)
	}
	if c.Known(r.URI) && !strings.Contains(r.URI.Value, "{") {
		c.Needs(r.Pos, Given{key: "a {capture} in uri"},
			ListKey("values", r.Values, r.Pos), block("list", r.List, func(l *ResourceList) Pos { return l.Pos }))
	}
}

func (c *Checker) prompt(p *Prompt) {
	c.listing(&p.Listed)
	declared := map[string]bool{}
	for _, argument := range p.Arguments {
		if name := argument.Name; name.IsSet() && declared[name.Value] {
			c.Errorf(name.Pos, "the argument %q is declared twice", name.Value)
		}
		declared[argument.Name.Value] = true
	}
	for _, message := range p.Messages {
		c.ExactlyOne(message.Pos, "a message", Key("text", message.Text.Pos), Key("content", message.Content.Pos))
	}
}
