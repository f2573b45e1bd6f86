package openapi

import (
	"errors"
	"mime"
	"slices"
	"strings"
	"unicode"

	"github.com/attache-mcp/attache/internal/config"
)

// media is a media type, with the object that holds its schema.
type media = config.Entry[config.Data]

// content returns the media types of a request body or a response, each with an object that holds
// its schema. Swagger lists the types apart, under swaggerKey.
func (b *builder) content(holder config.Data, swaggerKey string) config.Map[config.Data] {
	all := slices.Clone(get(holder, "content").Members)
	for i := range all {
		if resolved, err := b.resolve(all[i].Value); err == nil && !b.former {
			all[i].Value = resolved
		} else if err != nil {
			all[i].Value = object("schema", all[i].Value) // converting it gives the reason
		}
	}
	if b.swagger && get(holder, "schema").IsSet() {
		types := texts(first(get(b.op.Data, swaggerKey), get(b.root, swaggerKey)))
		if len(types) == 0 {
			types = []string{jsonType}
		}
		for _, mediaType := range types {
			all = append(all, media{Key: config.Text{Value: mediaType}, Value: holder})
		}
	}
	return all
}

const (
	jsonPatchType = "application/json-patch+json"
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// essence returns a media type without its parameters, or nothing if it is malformed.
func essence(mediaType string) string {
	parsed, _, err := mime.ParseMediaType(mediaType)
	if err != nil && !errors.Is(err, mime.ErrInvalidMediaParameter) || hasControl(mediaType) {
		return ""
	}
	return parsed
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

func isJSON(mediaType string) bool {
	mediaType = essence(mediaType)
	return mediaType == jsonType || strings.HasSuffix(mediaType, "+json") && !strings.Contains(mediaType, "*")
}

var textTypes = []string{"application/x-ndjson", "application/ndjson", "application/jsonl", "application/graphql", "application/sql", "application/jwt", "application/javascript"}

// The ways to send a body, from the worst.
const (
	unsendable = iota
	asBytes
	asText
	asAnything
	asMultipart
	asForm
	asOtherJSON
	asJSON
)

// preference ranks a media type by how its body can be sent.
func preference(mediaType string) int {
	switch plain := essence(mediaType); {
	case plain == jsonType:
		return asJSON
	case isJSON(plain):
		return asOtherJSON
	case plain == formType:
		return asForm
	case plain == multipartType:
		return asMultipart
	case plain == "*/*" || plain == "application/*+json":
		return asAnything
	case strings.HasPrefix(plain, "text/") && plain != "text/*", strings.HasSuffix(plain, "xml"), strings.HasSuffix(plain, "yaml"),
		slices.Contains(textTypes, plain):
		return asText
	case !strings.Contains(plain, "/"), strings.HasPrefix(plain, "multipart/"): // its boundary would be the caller's to give
		return unsendable
	}
	return asBytes
}
