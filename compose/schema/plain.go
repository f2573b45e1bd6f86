package schema

import (
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// isPlain reports whether a schema has only common keywords, each in its right form, and so is
// certain to compile. That takes a hundredth of the time of compiling, which judges every other schema.
func isPlain(schema config.Data) bool {
	return schema.Kind == config.Boolean || isMapOf(schema, isPlainKeyword)
}

func isPlainKeyword(keyword string, value config.Data) bool {
	switch keyword {
	case "type":
		return isTypeName(value) || len(value.Items) > 0 && isSetOf(value, isTypeName)
	case "required":
		return isSetOf(value, isString)
	case "title", "description", "format", "$comment":
		return isString(value)
	case "deprecated", "readOnly", "writeOnly", "uniqueItems":
		return value.Kind == config.Boolean
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return value.Kind == config.Number && isDecodable(value)
	case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		return value.Kind == config.Number && strings.Trim(value.Text, "0123456789") == "" && isDecodable(value)
	case "pattern":
		_, err := compilePattern(value.Text)
		return isString(value) && err == nil
	case "enum", "examples":
		return isListOf(value, isDecodable)
	case "const", "default":
		return isDecodable(value)
	case "items", "additionalProperties":
		return isPlain(value)
	case "properties":
		return isMapOf(value, func(_ string, property config.Data) bool { return isPlain(property) })
	case "allOf", "anyOf", "oneOf":
		return len(value.Items) > 0 && isListOf(value, isPlain)
	}
	return strings.HasPrefix(keyword, "x-") && isDecodable(value)
}

// plainProperties is Schema.Properties for a plain schema, before sorting.
func plainProperties(schema config.Data) (names []string) {
	for _, member := range schema.Members {
		switch member.Key.Value {
		case "properties":
			for _, property := range member.Value.Members {
				names = append(names, property.Key.Value)
			}
		case "allOf", "anyOf", "oneOf":
			for _, part := range member.Value.Items {
				names = append(names, plainProperties(part)...)
			}
		}
	}
	return names
}

func isString(value config.Data) bool { return value.Kind == config.String }

func isTypeName(value config.Data) bool { return isString(value) && typeNames[value.Text] != 0 }

func isDecodable(value config.Data) bool {
	_, err := decode(value.JSON())
	return err == nil
}

func isMapOf(value config.Data, fits func(key string, member config.Data) bool) bool {
	return value.Kind == config.Object &&
		!slices.ContainsFunc(value.Members, func(member config.Entry[config.Data]) bool { return !fits(member.Key.Value, member.Value) })
}

func isListOf(value config.Data, fits func(config.Data) bool) bool {
	return value.Kind == config.Array && !slices.ContainsFunc(value.Items, func(item config.Data) bool { return !fits(item) })
}

// isSetOf is isListOf for texts that must all differ.
func isSetOf(value config.Data, fits func(config.Data) bool) bool {
	seen := map[string]bool{}
	return isListOf(value, func(item config.Data) bool {
		repeated := seen[item.Text]
		seen[item.Text] = true
		return !repeated && fits(item)
	})
}
