package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/tokens"
)

const (
	readToolName = "read_result"
	// envelopeTokens is kept back for what a page says of itself.
	envelopeTokens = 60
)

var readInput = schema.MustCompile(`{"type":"object","required":["id"],"properties":{"id":{"type":"string"},` +
	`"pointer":{"type":"string","description":"JSON Pointer"},` +
	`"fields":{"type":"array","maxItems":100,"items":{"type":"string"},"description":"To keep, as a.b"},` +
	`"offset":{"type":"integer","minimum":0},"limit":{"type":"integer","minimum":1}}}`)

// query is the tool's arguments. An integer may come written as 5.0.
type query struct {
	ID      string   `json:"id"`
	Pointer string   `json:"pointer"`
	Fields  []string `json:"fields"`
	Offset  float64  `json:"offset"`
	Limit   float64  `json:"limit"`
}

func readTool(root *config.Server, results store) compose.Entry {
	tool := &compose.Component{
		Kind: compose.Tool, Name: readToolName, Origin: root.Name.Value, OriginName: readToolName, Scopes: config.Values(root.Scope),
		Pinned: true,
		Def: rawjson.Object{
			{Key: "name", Value: rawjson.String(readToolName)},
			{Key: "description", Value: rawjson.String("Read more of a result that was cut to a preview.")},
			{Key: "inputSchema", Value: readInput.JSON()},
			{Key: "annotations", Value: jsontext.Value(`{"readOnlyHint":true}`)},
		}.JSON(),
		Prepare: readInput.Input(schema.Use{Strict: root.StrictArguments.Value}).Prepare,
	}
	return compose.Entry{Component: tool, Handle: func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		page, err := read(ctx, results, r)
		if err != nil {
			return compose.Failed(err), nil
		}
		return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(page)}}}, nil
	}}
}

func read(ctx context.Context, results store, r *compose.Request) (jsontext.Value, error) {
	var q query
	if err := json.Unmarshal(r.Args, &q); err != nil {
		return nil, compose.Invalidf("%v", err)
	}
	kept, err := results.find(ctx, r.Call, q.ID)
	if err != nil {
		return nil, err
	}
	if kept == nil || !r.Caller.Holds(kept.Scopes) {
		return nil, compose.Invalidf("you have no result with the id %.40q: it may have expired, so call its tool again", q.ID)
	}
	if err := r.Budget.Take(len(kept.value)); err != nil {
		return nil, err
	}
	limit := kept.MaxTokens - envelopeTokens
	if r.Path != "" { // code sees whole values
		limit = all
	}
	page, err := q.page(kept.value, limit)
	if err != nil {
		return nil, compose.Invalidf("%v", err)
	}
	return page, nil
}

// page returns the part of a value that the query asks for, or as much of it as is within the limit.
func (q query) page(whole jsontext.Value, limit int) (jsontext.Value, error) {
	value, err := follow(whole, q.Pointer)
	if err != nil {
		return nil, err
	}
	if len(q.Fields) > 0 {
		if value, err = keepFields(value, q.Fields); err != nil {
			return nil, err
		}
	}
	if value.Kind() == '"' {
		characters := []rune(rawjson.Text(value))
		from, to := q.span(len(characters))
		text := prefix(string(characters[from:to]), limit)
		return envelope(len(characters), from+utf8.RuneCountInString(text), rawjson.String(text)).JSON(), nil
	}

	// An array's items are members without a key.
	members := rawjson.Split(value)
	for _, item := range rawjson.SplitArray(value) {
		members = append(members, rawjson.Member{Value: item})
	}
	if len(members) == 0 {
		return rawjson.Object{{Key: "value", Value: value}}.JSON(), nil
	}
	from, to := q.span(len(members))
	shown, note := fitMembers(members[from:to], limit)
	part := shown.JSON()
	if value.Kind() == '[' {
		var items []jsontext.Value
		for _, member := range shown {
			items = append(items, member.Value)
		}
		part = rawjson.Array(items...)
	}
	return envelope(len(members), from+len(shown), part).With("note", note).JSON(), nil
}

func (q query) span(total int) (from, to int) {
	from = int(min(q.Offset, float64(total)))
	if q.Limit == 0 {
		return from, total
	}
	return from, int(min(q.Offset+q.Limit, float64(total)))
}

// fitMembers returns as many whole members as are within the limit. If the first is not, it returns a preview of that.
func fitMembers(members rawjson.Object, limit int) (shown rawjson.Object, note jsontext.Value) {
	for i, member := range members {
		limit -= tokens.Estimate(member.Key) + 1
		switch left := tokens.Left(member.Value, limit); {
		case left >= 0:
			limit = left
		case i > 0:
			return members[:i], nil
		default:
			return rawjson.Object{{Key: member.Key, Value: preview(member.Value, limit)}}, rawjson.String("This one is cut: point into it, or name fields.")
		}
	}
	return members, nil
}

func envelope(total, next int, value jsontext.Value) rawjson.Object {
	page := rawjson.Object{{Key: "total", Value: strconv.AppendInt(nil, int64(total), 10)}}
	if next < total {
		page = page.With("next_offset", strconv.AppendInt(nil, int64(next), 10))
	}
	return page.With("value", value)
}

// follow returns what a JSON Pointer (RFC 6901) points at.
func follow(value jsontext.Value, pointer string) (jsontext.Value, error) {
	if !jsontext.Pointer(pointer).IsValid() {
		return nil, errors.New("pointer: expected a JSON Pointer, such as /items/0")
	}
	for token := range jsontext.Pointer(pointer).Tokens() {
		inner, items := rawjson.Get(value, token), rawjson.SplitArray(value)
		if index, err := strconv.Atoi(token); err == nil && index >= 0 && index < len(items) {
			inner = items[index]
		}
		if inner == nil {
			return nil, fmt.Errorf("pointer: there is no %.100q in this %s%s", token, sizeOf(value), keysOf(value))
		}
		value = inner
	}
	return value, nil
}

// keepFields fails if it finds none of them, since a list of empty objects would not say why.
func keepFields(value jsontext.Value, fields []string) (jsontext.Value, error) {
	found := false
	kept := project(value, fields, &found)
	if items := rawjson.SplitArray(value); len(items) > 0 {
		value = items[0]
	}
	if !found && string(value) != "[]" {
		return nil, fmt.Errorf("fields: there is none of them in this %s%s", sizeOf(value), keysOf(value))
	}
	return kept, nil
}

// project keeps the fields of an object, or of each item of an array. A field may be a path with dots.
func project(value jsontext.Value, fields []string, found *bool) jsontext.Value {
	switch value.Kind() {
	case '[':
		items := rawjson.SplitArray(value)
		for i, item := range items {
			items[i] = project(item, fields, found)
		}
		return rawjson.Array(items...)
	case '{':
		var kept rawjson.Object
		for key, member := range rawjson.Members(value) {
			var below []string
			for _, field := range fields {
				if rest, ok := strings.CutPrefix(field, key+"."); ok {
					below = append(below, rest)
				}
			}
			if slices.Contains(fields, key) {
				kept, *found = append(kept, rawjson.Member{Key: key, Value: member}), true
			} else if below != nil {
				kept = append(kept, rawjson.Member{Key: key, Value: project(member, below, found)})
			}
		}
		return kept.JSON()
	}
	return value
}

func keysOf(object jsontext.Value) string {
	var keys []string
	for key := range rawjson.Members(object) {
		keys = append(keys, key)
	}
	if keys == nil {
		return ""
	}
	return ", which has " + tokens.Prefix(strings.Join(keys, ", "), 120)
}
