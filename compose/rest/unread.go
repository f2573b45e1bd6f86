package rest

import (
	"bytes"
	"net/http"
	"sync"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/outbound"
)

// scratch holds the buffers that unread bodies arrive in, which nothing refers to once they are quoted.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// readAsText is readBody for a body that will only ever be shown as text.
func readAsText(response *http.Response, budget *compose.Budget) (Body, error) {
	buffer, _ := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	data, err := readAll(*buffer, response, budget)
	if err != nil {
		return Body{}, err
	}
	if cap(data) <= outbound.TrustedLength {
		*buffer = data
	}
	return unreadBody(data, response.Header.Get("Content-Type")), nil
}

// unreadBody is NewBody for such a body, and keeps nothing of data. An object or an array with no
// white space to remove has the same text whether or not it is valid, so it is not parsed.
func unreadBody(data []byte, contentType string) Body {
	mediaType, text := decodeText(data, contentType)
	text = bytes.TrimSuffix(text, []byte{'\n'})
	if isJSON(mediaType) && len(text) > 0 && (text[0] == '{' || text[0] == '[') {
		if content, quoted := compose.CompactTextContent(text); content != nil {
			return Body{JSON: quoted, Content: content, MediaType: mediaType}
		}
	}
	return NewBody(bytes.Clone(data), contentType)
}
