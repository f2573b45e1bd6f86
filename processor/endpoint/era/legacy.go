package era

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The pipeline speaks the modern revision. This file says the same things to older clients.

// legacyDefinition returns a component's definition as an older revision lists it. One definition
// that a strict client cannot read costs it the whole list.
func legacyDefinition(component *compose.Component, revision mcp.Revision) jsontext.Value {
	def := slices.DeleteFunc(rawjson.Split(component.Def), func(m rawjson.Member) bool { return m.Value.Kind() == 'n' })
	if component.Kind == compose.Tool {
		// execution would offer the tasks of 2025-11-25, which are not the ones that attache serves.
		def = def.With("execution", nil).With("inputSchema", objectSchema(def.Get("inputSchema")))
		if output := def.Get("outputSchema"); needsWrapping(output) {
			def = def.With("outputSchema", objectSchema(wrapSchema(output)))
		} else if output != nil {
			def = def.With("outputSchema", objectSchema(output))
		}
	}
	if revision < mcp.Revision20251125 {
		def = def.With("icons", nil)
	}
	if revision < mcp.Revision20250618 {
		if title := def.Get("title"); title != nil && component.Kind == compose.Tool {
			def = def.With("annotations", rawjson.Set(def.Get("annotations"), title, "title"))
		}
		def = def.With("title", nil).With("outputSchema", nil)
	}
	if revision < mcp.Revision20250326 && component.Kind == compose.Tool {
		def = def.With("annotations", nil)
	}
	if adapted := def.JSON(); !bytes.Equal(adapted, component.Def) {
		return adapted
	}
	return component.Def
}

func mapElements(array jsontext.Value, change func(jsontext.Value) jsontext.Value) jsontext.Value {
	values := rawjson.SplitArray(array)
	for i := range values {
		values[i] = change(values[i])
	}
	return rawjson.Array(values...)
}

// LegacyResult returns an operation's result as an older revision has it.
func LegacyResult(result rawjson.Object, op *compose.Request, revision mcp.Revision) rawjson.Object {
	result = result.With("ttlMs", nil).With("cacheScope", nil)
	if meta := result.Get("_meta"); rawjson.Get(meta, mcp.MetaServerInfo) != nil {
		meta = rawjson.Set(meta, nil, mcp.MetaServerInfo)
		if bytes.Equal(meta, emptyObject) {
			meta = nil
		}
		result = result.With("_meta", meta)
	}
	if op.Op == compose.OpCall {
		result = legacyStructure(result, op.Target, revision)
	}
	if revision < mcp.Revision20250618 {
		result = replaceBlocks(result, "resource_link", linkAsText)
	}
	if revision < mcp.Revision20250326 {
		result = replaceBlocks(result, "audio", audioAsResource)
	}
	return result
}

// replaceBlocks replaces each content block of one type, in a tool's result or a prompt's messages.
func replaceBlocks(result rawjson.Object, blockType string, replacement func(jsontext.Value) jsontext.Value) rawjson.Object {
	replace := func(block jsontext.Value) jsontext.Value {
		if rawjson.Text(block, "type") != blockType {
			return block
		}
		return replacement(block)
	}
	if content := result.Get("content"); bytes.Contains(content, []byte(blockType)) {
		result = result.With("content", mapElements(content, replace))
	}
	if messages := result.Get("messages"); bytes.Contains(messages, []byte(blockType)) {
		result = result.With("messages", mapElements(messages, func(message jsontext.Value) jsontext.Value {
			return rawjson.Set(message, replace(rawjson.Get(message, "content")), "content")
		}))
	}
	return result
}

// legacyStructure makes structuredContent agree with the outputSchema that the client was listed.
func legacyStructure(result rawjson.Object, tool *compose.Component, revision mcp.Revision) rawjson.Object {
	value := result.Get("structuredContent")
	if value == nil {
		return result
	}
	var schema jsontext.Value
	if tool != nil {
		schema = rawjson.Get(tool.Def, "outputSchema")
	}
	switch {
	// Some clients check even a failure's structuredContent against the schema.
	case revision < mcp.Revision20250618, schema != nil && result.Get("isError").Kind() == 't':
		return result.With("structuredContent", nil).With("content", withValueAsText(result.Get("content"), value))
	case needsWrapping(schema) || value.Kind() != '{':
		return result.With("structuredContent", wrapValue(value))
	}
	return result
}

// withValueAsText adds a value to content that does not yet spell it out, such as a summary.
func withValueAsText(content, value jsontext.Value) jsontext.Value {
	blocks := rawjson.SplitArray(content)
	for _, block := range blocks {
		text := rawjson.Text(block, "text")
		if value.Kind() == '"' && text == rawjson.Text(value) || jsontext.Value(text).Kind() == value.Kind() && jsontext.Value(text).IsValid() {
			return content
		}
	}
	return rawjson.Array(append(blocks, textBlock(string(value)))...)
}

func linkAsText(block jsontext.Value) jsontext.Value {
	return textBlock(strings.TrimSpace(rawjson.Text(block, "name") + " <" + rawjson.Text(block, "uri") + "> " + rawjson.Text(block, "description")))
}

// audioAsResource keeps the bytes, under a URI that stands for nothing else.
func audioAsResource(block jsontext.Value) jsontext.Value {
	return rawjson.Object{{Key: "type", Value: rawjson.String("resource")}, {Key: "resource", Value: rawjson.Object{
		{Key: "uri", Value: rawjson.String("attache:audio")},
		{Key: "mimeType", Value: rawjson.Get(block, "mimeType")},
		{Key: "blob", Value: rawjson.Get(block, "data")},
	}.JSON()}}.JSON()
}

func textBlock(text string) jsontext.Value {
	return rawjson.Object{{Key: "type", Value: rawjson.String("text")}, {Key: "text", Value: rawjson.String(text)}}.JSON()
}

// LegacyQuestion returns a {method, params} as a request of the server's.
func LegacyQuestion(id, question jsontext.Value) *mcp.Message {
	message := &mcp.Message{ID: id, Method: rawjson.Text(question, "method")}
	if params := rawjson.Get(question, "params"); params.Kind() == '{' {
		message.Params = params
	}
	if rawjson.Text(message.Params, "mode") == "url" && rawjson.Get(message.Params, "elicitationId") == nil {
		message.Params = rawjson.Set(message.Params, rawjson.String(rand.Text()), "elicitationId")
	}
	return message
}
