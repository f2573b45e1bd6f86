package config

import (
	"cmp"
	"slices"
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

// Timeout checks a timeout against the longest that the call being checked may take.
func (c *Checker) Timeout(timeout Duration) {
	if timeout.Value > c.limit.longest {
		c.Errorf(timeout.Pos, "timeout: expected at most %s", c.limit.text)
	}
}

func (c *Checker) tool(t *Tool) {
	c.Matches("name", nameForm, t.Name)
	c.listing(&t.Listed)
	c.annotations(t.Annotations)
	c.Schemas(t.InputSchema, t.OutputSchema)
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

// Schemas checks where schemas come from. Any may be nil.
func (c *Checker) Schemas(schemas ...*Schema) {
	for _, schema := range schemas {
		if schema != nil && schema.Registry != nil {
			c.Requests(schema.Pos)
			c.WebURL("registry", schema.Registry.URL)
		}
	}
}

// work checks the Work of the mapping at pos. others are further keys that could give the value.
func (c *Checker) work(pos Pos, what string, w *Work, limit timeLimit, others ...Given) {
	steps := ListKey("steps", w.Steps, pos)
	if len(w.Steps) > 0 {
		steps.pos = w.Steps[0].Pos
	} else if w.Steps != nil && !c.Attempted(pos, "steps") {
		c.Errorf(pos, "steps: expected at least one step")
	}
	c.ExactlyOne(pos, what, slices.Concat([]Given{Key("static", w.Static.Pos)}, c.Keys(InWork, w.Action), []Given{steps}, others)...)
	c.Needs(pos, steps, Key("parallel", w.Parallel.Pos))
	c.limit = limit
	c.Timeout(w.Timeout)
	c.Blocks(w.Action)
	for _, step := range w.Steps {
		c.ExactlyOne(step.Pos, "a step", c.Keys(InStep, step.Action)...)
		c.Needs(step.Pos, Key("for_each", step.ForEach.Pos), Key("concurrency", step.Concurrency.Pos))
		c.Blocks(step.Action)
	}
	c.response(w.Response)
}

func (c *Checker) response(r *Response) {
	if r != nil {
		c.ExactlyOne(r.Pos, "response", Key("template", r.Template.Pos), Key("js", r.JS.Pos), Key("lua", r.Lua.Pos))
	}
}

var uriForm = NewForm(`^([A-Za-z][A-Za-z0-9+.-]*:|/)\S*$`, "a URI with a scheme, such as order://{id}")

func (c *Checker) resource(r *Resource) {
	c.listing(&r.Listed)
	c.Matches("uri", uriForm, r.URI)
	c.Schemas(r.OutputSchema)
	c.work(r.Pos, "a resource", &r.Work, maxTimeout, Key("file", r.File.Pos))
	if r.List != nil {
		c.work(r.List.Pos, "list", &r.List.Work, maxTimeout)
	}
	if c.Known(r.URI) && !strings.Contains(r.URI.Value, "{") {
		list := cmp.Or(r.List, &ResourceList{})
		c.Needs(r.Pos, Given{key: "a {capture} in uri"}, ListKey("values", r.Values, r.Pos), Key("list", list.Pos))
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
