package schema

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/rawjson/rawjsontest"
)

var (
	someKeywords = []string{
		"type", "required", "title", "description", "format", "$comment", "deprecated", "readOnly", "writeOnly", "uniqueItems",
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems",
		"minProperties", "maxProperties", "pattern", "enum", "examples", "const", "default", "items", "additionalProperties",
		"properties", "allOf", "anyOf", "oneOf", "x-note", "$ref", "$id", "$schema", "multipleOf",
	}
	someValues = []string{
		"null", "true", "0", "7", "-1", "1.5", "1e2", "1e9999", "99999999999999999999999", `""`, `"string"`, `"strng"`, `"regex"`, `"("`, `"(?=a)"`, `"#"`,
		"[]", "[1]", "[1e9999]", `["a"]`, `["a","a"]`, `["null","string"]`, `["null","null"]`, "[true]", "[[]]", "{}", `{"a":1}`, `{"$ref":"#/nothing"}`,
	}
)

// carelessSchema gives keywords values of any form, and nests schemas where they belong.
func carelessSchema(random *rand.Rand, depth int) jsontext.Value {
	schema := rawjson.Object{}.With(rawjsontest.Pick(random, someKeywords...), jsontext.Value(rawjsontest.Pick(random, someValues...)))
	for range random.IntN(depth + 1) {
		inner := carelessSchema(random, depth-1)
		switch keyword := rawjsontest.Pick(random, "properties", "items", "additionalProperties", "allOf", "anyOf", "oneOf"); keyword {
		case "properties":
			schema = schema.With(keyword, rawjson.Object{}.With(rawjsontest.Pick(random, "a", "b", "type", "$id", "a/~%"), inner).JSON())
		case "items", "additionalProperties":
			schema = schema.With(keyword, inner)
		default:
			schema = schema.With(keyword, rawjson.Array(inner))
		}
	}
	return schema.JSON()
}

func TestDeferringASchemaChangesNoVerdict(t *testing.T) {
	var documents []jsontext.Value
	for _, keyword := range someKeywords {
		for _, value := range someValues {
			documents = append(documents, rawjson.Object{}.With(keyword, jsontext.Value(value)).JSON())
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		documents = append(documents, carelessSchema(random, 2))
	}
	env, plain := loadEnv(t, "tools: {name: t, static: 1}"), 0
	for _, document := range documents {
		env.Problems = &config.Problems{}
		doc := config.Parse(config.File{Path: "schema.json", Data: document}, env.Problems)
		source := &config.Schema{Document: doc.Data(doc.Root)}
		if isPlain(source.Document) {
			plain++
		}
		want, err := compile(document)
		listed, compiled := Defer(t.Context(), env, source, false)
		if env.Problems.Failed() != (err != nil) {
			t.Fatalf("%s: loading reports %v, and compiling %v", document, env.Problems.All(), err)
		}
		if err != nil {
			continue
		}
		if !slices.Equal(listed.Properties(), want.Properties()) {
			t.Fatalf("%s: the properties are %q, want %q", document, listed.Properties(), want.Properties())
		}
		if later, err := compiled(); !later.Known() {
			t.Fatalf("%s: at its first use: %v", document, err)
		}
	}
	if plain < len(documents)/20 {
		t.Errorf("only %d of %d schemas are plain", plain, len(documents))
	}
}
