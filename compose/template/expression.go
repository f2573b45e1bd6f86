package template

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// ErrMissing is in the chain of every error that comes of reading a value which is not there.
var ErrMissing = errors.New("no such value")

// expression is one placeholder or condition: a plain path, or else a CEL program.
type expression struct {
	written  string
	optional bool
	// raw is set by ${+…}, whose delimiters stay as they are in a URL, and its markup in a body.
	raw bool

	root    Roots
	path    []hop
	program *program

	// token and labels say whether it needs what is fetched only on demand.
	token, labels bool
}

// eval returns the value, which may share memory with vars. It is nil where an optional one is
// missing or null.
func (e *expression) eval(ctx context.Context, vars *Vars) (jsontext.Value, error) {
	var value jsontext.Value
	var err error
	if e.program != nil {
		value, err = e.evalCEL(ctx, vars)
	} else {
		value, err = e.follow(ctx, vars)
	}
	switch {
	case e.optional && (errors.Is(err, ErrMissing) || value.Kind() == 'n'):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("%s: %w", e.written, err)
	}
	return value, nil
}

// follow reads a plain path.
func (e *expression) follow(ctx context.Context, vars *Vars) (value jsontext.Value, err error) {
	var members rawjson.Object
	path := e.path
	if e.root == Steps && len(path) > 0 {
		members, path = vars.Steps.Get(path[0].key), path[1:]
		if members == nil {
			return nil, fmt.Errorf("%w: the step did not run", ErrMissing)
		}
	} else if value, members, err = vars.root(ctx, e.root, e); err != nil {
		return nil, err
	}
	if value == nil {
		if len(path) == 0 {
			return members.JSON(), nil
		}
		value, path = members.Get(path[0].key), path[1:]
		if value == nil && e.root == Steps && members.Get("error") != nil {
			return nil, fmt.Errorf("%w: the step failed", ErrMissing)
		}
	}
	for at, next := range path {
		outer := value
		value = next.from(outer)
		if value == nil && !e.optional {
			return nil, e.stoppedAt(len(e.path)-len(path)+at, outer)
		}
	}
	if len(value) == 0 {
		return nil, ErrMissing
	}
	return value, nil
}

var kindNames = map[jsontext.Kind]string{
	0: "absent", 'n': "null", 't': "a boolean", 'f': "a boolean", '0': "a number", '"': "text", '[': "an array", '{': "an object",
}

// stoppedAt says why the hop at that place found nothing in outer, unless it is only that the
// path's last key is not there.
func (e *expression) stoppedAt(at int, outer jsontext.Value) error {
	kind, isKey := outer.Kind(), e.path[at].index < 0
	switch {
	case kind == '[' && !isKey:
		return fmt.Errorf("%w: %s is too short", ErrMissing, e.upTo(at))
	case kind != '{' || !isKey:
		return fmt.Errorf("%w: %s is %s", ErrMissing, e.upTo(at), kindNames[kind])
	case at < len(e.path)-1:
		return fmt.Errorf("%w: %s is absent", ErrMissing, e.upTo(at+1))
	}
	return ErrMissing
}

// upTo writes the root and the first hops of the path.
func (e *expression) upTo(hops int) string {
	var text strings.Builder
	text.WriteString(e.root.names()[0])
	for _, h := range e.path[:hops] {
		if h.index < 0 {
			text.WriteString("." + h.key)
		} else {
			fmt.Fprintf(&text, "[%d]", h.index)
		}
	}
	return text.String()
}

func (h hop) from(value jsontext.Value) jsontext.Value {
	if h.index < 0 {
		return rawjson.Get(value, h.key)
	}
	for index, element := range rawjson.Elements(value) {
		if index == h.index {
			return element
		}
	}
	return nil
}
