package rest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const defaultRepeats = 20

// repeat pages or polls.
type repeat struct {
	while   *template.Condition
	next    *Call
	collect *template.JSON
	every   time.Duration
	most    int
}

// page is how far a repeat has come.
type page struct {
	// first is the request that began it. What that could carry goes only to the same host.
	first    *message
	response *Response
}

func (c *Client) compileRepeat(ctx context.Context, scope template.Scope, layers layers, source *Repeat) *repeat {
	return &repeat{
		next:    c.compile(ctx, scope, append(layers, cmp.Or(source.With, &HTTP{}))),
		while:   template.CompileCondition(c.env, scope, source.While),
		collect: template.CompileValue(c.env, scope, source.Collect),
		every:   source.Every.Value,
		most:    source.Max.Or(defaultRepeats),
	}
}

// run carries on from the first response, and returns the last, with whatever was collected as its body.
func (r *repeat) run(ctx context.Context, vars template.Vars, use *Use, at page) (*Response, error) {
	collected := []byte{'['}
	for responses := 1; ; responses++ {
		vars.Response = at.response.Members()
		var err error
		if collected, err = r.appendCollected(ctx, collected, &vars); err != nil {
			return nil, fmt.Errorf("repeat.collect: %w", err)
		}
		again, err := r.while.Eval(ctx, &vars)
		if err != nil {
			return nil, fmt.Errorf("repeat.while: %w", err)
		}
		if !again {
			break
		}
		if responses >= r.most {
			return nil, fmt.Errorf("it needs more than %d requests (repeat.max)", r.most)
		}
		if use.Repeating != nil {
			use.Repeating(responses)
		}
		if r.every > 0 {
			if err := r.next.client.env.Sleep(ctx, r.every); err != nil {
				return nil, err
			}
		}
		if _, at.response, err = r.next.once(ctx, &vars, use, &at); err != nil {
			return nil, fmt.Errorf("request %d: %w", responses+1, err)
		}
	}
	if r.collect != nil {
		at.response.Body = Body{JSON: append(collected, ']'), MediaType: jsonType}
	}
	return at.response, nil
}

func (r *repeat) appendCollected(ctx context.Context, collected []byte, vars *template.Vars) ([]byte, error) {
	if r.collect == nil {
		return collected, nil
	}
	value, err := r.collect.Eval(ctx, vars)
	if err != nil || value == nil {
		return collected, err
	}
	if value.Kind() != '[' {
		return nil, errors.New("expected an array")
	}
	array := BodyOf(value).JSON
	if bytes.Equal(array, []byte("[]")) {
		return collected, nil
	}
	return append(rawjson.AppendComma(collected), array[1:len(array)-1]...), nil
}
