package trial

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/tokens"
)

// Failed reports whether a reply is anything but a successful result.
func Failed(reply compose.Reply) bool { return reply.Result == nil || reply.Result.IsError() }

// Text returns what a reply says in words: its error, or its text blocks, one to a line.
func Text(reply compose.Reply) string {
	switch {
	case reply.Error != nil:
		return reply.Error.Message
	case reply.Input != nil:
		return reply.Input.Error()
	}
	var texts []string
	for _, block := range blocks(reply.Result) {
		if rawjson.Get(block, "text") != nil {
			texts = append(texts, rawjson.Text(block, "text"))
		}
	}
	return strings.Join(texts, "\n")
}

// Value returns a result's structured content, else its one text, parsed where that is JSON, else
// its blocks as they are.
func Value(result *compose.Result) jsontext.Value {
	if structured := result.Members.Get("structuredContent"); structured != nil {
		return structured
	}
	all := blocks(result)
	if len(all) != 1 || rawjson.Get(all[0], "text") == nil {
		return rawjson.Array(all...)
	}
	if parsed := jsontext.Value(rawjson.Text(all[0], "text")); parsed.IsValid() {
		return parsed
	}
	return rawjson.Get(all[0], "text")
}

// blocks returns the content of a tool's result, of a read or of a prompt's messages.
func blocks(result *compose.Result) []jsontext.Value {
	var all []jsontext.Value
	for _, member := range []string{"content", "contents"} {
		for _, block := range rawjson.Elements(result.Members.Get(member)) {
			all = append(all, block)
		}
	}
	for _, message := range rawjson.Elements(result.Members.Get("messages")) {
		all = append(all, rawjson.Get(message, "content"))
	}
	return all
}

// Tokens estimates how much of a model's context the definitions take.
func Tokens(components ...*compose.Component) int {
	total := 0
	for _, component := range components {
		total += tokens.Estimate(component.Def)
	}
	return total
}
