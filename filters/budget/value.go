package budget

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/tokens"
)

// textOf returns what a model reads of a content block. Media are not read as text.
func textOf(block jsontext.Value) string {
	switch rawjson.Text(block, "type") {
	case "text":
		return rawjson.Text(block, "text")
	case "image", "audio":
		return ""
	}
	if rawjson.Get(block, "resource", "blob") != nil {
		return ""
	}
	return string(block)
}

func tokensIn(blocks []jsontext.Value) (total int) {
	for _, block := range blocks {
		total += tokens.Estimate(textOf(block))
	}
	return total
}

// fits measures the text and the structured content apart, since they usually say the same.
func fits(result *compose.Result, limit int) bool {
	if result.Members.Size() <= limit {
		return true
	}
	if !tokens.Within(result.Members.Get("structuredContent"), limit) {
		return false
	}
	for _, block := range rawjson.Elements(result.Members.Get("content")) {
		limit = tokens.Left(textOf(block), limit)
		if limit < 0 {
			return false
		}
	}
	return true
}

// split returns all that a model would read of a result as one value, but for the blocks that can
// stay: media, and a summary of at most small tokens beside structured content.
func split(result *compose.Result, small int) (value jsontext.Value, kept []jsontext.Value) {
	structured := result.Members.Get("structuredContent")
	if structured != nil {
		structured = parse(string(structured))
	}
	var blocks, values []jsontext.Value
	for _, block := range rawjson.Elements(result.Members.Get("content")) {
		text := textOf(block)
		if text == "" {
			kept = append(kept, block)
		} else if parsed := parse(text); !sameJSON(parsed, structured) {
			blocks, values = append(blocks, block), append(values, parsed)
		}
	}
	switch {
	case structured == nil && len(values) == 1:
		return values[0], kept
	case structured == nil:
		return rawjson.Array(values...), kept
	case tokensIn(blocks) <= small:
		return structured, slices.Concat(blocks, kept)
	}
	return rawjson.Object{{Key: "structuredContent", Value: structured}, {Key: "content", Value: rawjson.Array(values...)}}.JSON(), kept
}

// parse returns a text as compact JSON if it is that, and otherwise as a string.
func parse(text string) jsontext.Value {
	value := jsontext.Value(text)
	if !value.IsValid() || value.Compact() != nil {
		return rawjson.String(text)
	}
	return value
}

func sameJSON(a, b jsontext.Value) bool {
	if b == nil || bytes.Equal(a, b) {
		return b != nil
	}
	a, b = a.Clone(), b.Clone()
	return a.Canonicalize() == nil && b.Canonicalize() == nil && bytes.Equal(a, b)
}
