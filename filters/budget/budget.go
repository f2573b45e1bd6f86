// Package budget replaces a result that is too large for a model's context with a preview, and
// keeps the whole for the tool read_result.
package budget

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/tokens"
)

// Settings is the filter's own keys.
type Settings struct {
	MaxTokens config.Int      `key:"max_tokens,required" min:"200" doc:"The most tokens that a result may have."`
	TTL       config.Duration `key:"ttl" min:"1ms" max:"1h" doc:"How long read_result can read the rest. Default: 15m."`
}

const (
	defaultTTL = 15 * time.Minute
	longestTTL = time.Hour

	metaResultID = "attache/resultId"
	// previewMember says in structured content that it is not whole, to a client that shows nothing else.
	previewMember = "attache/preview"
)

type budget struct {
	*rule.Rule
	maxTokens int
	ttl       time.Duration
	store     store
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	b := &budget{Rule: r, maxTokens: s.MaxTokens.Value, ttl: s.TTL.Or(defaultTTL), store: store{r.Env.Store}}
	if r.Shared.Nested.IsSet() {
		r.Errorf(r.Shared.Nested.Pos, "nested has no effect here: steps and code always get whole results")
	}
	// Nested only spares the warning that a workflow's calls go past the filter.
	behavior := rule.Behavior{Ops: []compose.Op{compose.OpCall}, Nested: true, Stages: compose.Stages{After: b.measure, Fit: b.fit}}
	if !r.Warns() {
		behavior.Tools = []compose.Entry{readTool(r.Env.Tree.Root, b.store)}
	}
	return behavior
}

func (b *budget) measure(_ context.Context, u *compose.Use) error {
	switch {
	case u.Request.Path != "": // no model reads what a step or code gets
	case !b.Warns():
		u.MaxTokens = b.maxTokens
	case !fits(u.Result, b.maxTokens):
		return rule.Violatef("the result has more than %d tokens", b.maxTokens)
	}
	return nil
}

// fit gives half of the budget to the text and half to the structured content, since a client may show both.
func (b *budget) fit(ctx context.Context, u *compose.Use) {
	result, tool := u.Result, u.Request.Entry()
	if fits(result, b.maxTokens) {
		return
	}
	if result.IsError() { // the reply would hide them, but not from read_result, nor once they are cut in two
		result = &compose.Result{Members: rawjson.Split(u.Request.Secrets.HideJSON(result.Members.JSON())), Cause: result.Cause}
	}
	value, kept := split(result, b.maxTokens/4)
	note := fmt.Sprintf("Only a preview of about %d tokens. ", tokens.Estimate(value))
	var head rawjson.Object
	id, err := b.store.keep(ctx, u.Request.Call, record{MaxTokens: b.maxTokens, Scopes: tool.Scopes, value: value}, b.ttl)
	if err == nil {
		note += fmt.Sprintf("Read on with %s.", readToolName)
		head = head.With("id", rawjson.String(id))
		result = result.With("_meta", rawjson.Set(result.Members.Get("_meta"), rawjson.String(id), metaResultID))
	} else {
		// The tool may have written, so this is no reason to fail.
		note += "The rest could not be kept: ask for less."
		b.Env.Log.Warn("a result could not be kept for "+readToolName, zap.String("call_id", u.Request.ID), zap.Error(err))
	}
	head = head.With("note", rawjson.String(note)).With("size", rawjson.String(sizeOf(value)))

	structured, room := result.Members.Get("structuredContent"), b.maxTokens/2
	if output := rawjson.Get(tool.Def, "outputSchema"); output == nil || structured == nil || result.IsError() {
		structured = nil
	} else {
		structured = conforming(structured, output, head.JSON(), room)
	}
	text := head.With("preview", preview(value, room-tokens.Estimate(head.JSON())-tokensIn(kept))).JSON()
	block := rawjson.Object{{Key: "type", Value: rawjson.String("text")}, {Key: "text", Value: rawjson.String(string(text))}}.JSON()
	u.Result = result.With("content", rawjson.Array(append([]jsontext.Value{block}, kept...)...)).With("structuredContent", structured)
}

// conforming returns the fullest form of a value that is within the limit and fits the schema. If
// there is none, it returns the least that fits the schema, which may be the value itself.
func conforming(value, output, head jsontext.Value, limit int) jsontext.Value {
	compiled, err := schema.Parse(output)
	if err != nil {
		return value
	}
	least := value
	for _, bounds := range silentBounds {
		cut := bounds.cut(nil, value, 0)
		forms := []jsontext.Value{cut}
		if value.Kind() == '{' {
			forms = []jsontext.Value{append(rawjson.Object{{Key: previewMember, Value: head}}, rawjson.Split(cut).With(previewMember, nil)...).JSON(), cut}
		}
		for _, form := range forms {
			if compiled.Validate(form) != nil {
				continue
			}
			if tokens.Within(form, limit) {
				return form
			}
			if len(form) < len(least) {
				least = form
			}
			break
		}
	}
	return least
}
