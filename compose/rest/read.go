package rest

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// firstBuffer is where a body of unknown length starts.
	firstBuffer = 2 << 10
)

func readBody(response *http.Response, budget *compose.Budget) (Body, error) {
	data, err := readAll(nil, response, budget)
	if err != nil {
		return Body{}, err
	}
	return NewBody(data, response.Header.Get("Content-Type")), nil
}

// readAll returns a response's decompressed bytes, in buffer if they fit, charging them to the
// budget as they arrive.
func readAll(buffer []byte, response *http.Response, budget *compose.Budget) ([]byte, error) {
	source, err := outbound.Decompressed(response)
	if errors.Is(err, io.EOF) {
		return nil, nil // a HEAD or a 204 names an encoding and has no bytes
	} else if err != nil {
		return nil, err
	}
	size := int64(firstBuffer)
	if response.ContentLength >= 0 {
		size = min(response.ContentLength, outbound.TrustedLength) + 1 // one more, to read the end without growing
	}
	data := slices.Grow(buffer[:0], int(size))
	for {
		n, err := source.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		if limit := budget.Limits.Response; len(data) > int(limit) {
			return nil, &compose.LimitError{Limit: "response", Value: limit}
		}
		if err := budget.Take(n); err != nil {
			return nil, err
		}
		switch {
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, err
		case len(data) == cap(data):
			data = slices.Grow(data, max(len(data), firstBuffer))
		}
	}
}

// NewBody interprets bytes of a content type. JSON among them is compacted where it lies.
func NewBody(data []byte, contentType string) Body {
	mediaType, text := decodeText(data, contentType)
	if len(data) == 0 {
		return Body{JSON: jsontext.Value(`""`), MediaType: mediaType, Empty: true}
	}
	if !isMedia(mediaType) {
		if value := jsontext.Value(text); value.Compact(jsontext.AllowInvalidUTF8(false)) == nil {
			return Body{JSON: value, MediaType: mediaType}
		}
	}
	return Verbatim(data, contentType)
}

// Verbatim returns bytes of a content type as text or as binary, whether or not they are JSON.
func Verbatim(data []byte, contentType string) Body {
	mediaType, text := decodeText(data, contentType)
	if isText(mediaType, text) {
		return Body{JSON: rawjson.AppendString(nil, text), MediaType: mediaType}
	}
	encoded := append(make([]byte, 0, base64.StdEncoding.EncodedLen(len(data))+2), '"')
	return Body{JSON: append(base64.StdEncoding.AppendEncode(encoded, data), '"'), MediaType: mediaType, Binary: true}
}

// decodeText returns the media type, and the bytes as UTF-8 on the assumption that they are text.
func decodeText(data []byte, contentType string) (mediaType string, text []byte) {
	switch contentType {
	case jsonType, jsonType + "; charset=utf-8": // nearly every reply, and parsing allocates
		mediaType = jsonType
	default:
		var parameters map[string]string
		mediaType, parameters, _ = mime.ParseMediaType(contentType) // a malformed type is no type
		if label := parameters["charset"]; !strings.EqualFold(label, "utf-8") {
			if charset, err := htmlindex.Get(label); err == nil {
				data, _ = charset.NewDecoder().Bytes(data) // what it cannot decode, it replaces
			}
		}
	}
	return mediaType, bytes.TrimPrefix(data, []byte("\ufeff"))
}

// isText reports whether bytes of a media type are text. Where the type does not say, they do.
func isText(mediaType string, data []byte) bool {
	switch {
	case IsBinary(mediaType):
		return false
	case strings.HasPrefix(mediaType, "text/"), isJSON(mediaType), strings.HasSuffix(mediaType, "xml"):
		return true
	}
	return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0
}

// IsBinary reports whether a media type is binary whatever its bytes are.
func IsBinary(mediaType string) bool {
	return isMedia(mediaType) || mediaType == "application/octet-stream" || mediaType == "application/pdf"
}

func isMedia(mediaType string) bool {
	kind, _, _ := strings.Cut(mediaType, "/")
	return kind == "image" || kind == "audio" || kind == "video" || kind == "font"
}

func isJSON(mediaType string) bool {
	return mediaType == jsonType || strings.HasSuffix(mediaType, "+json")
}
