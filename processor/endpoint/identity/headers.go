package identity

import (
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/transport"
)

// Headers returns those of a request's headers that endpoint.headers lists, under names in lower case.
func Headers(endpoint *config.Endpoint, head *transport.Head) (listed rawjson.Object) {
	for _, name := range endpoint.Headers {
		name := strings.ToLower(name.Value)
		if value, sent := head.Header[name]; sent {
			listed = listed.With(name, rawjson.String(strings.ToValidUTF8(value, "\ufffd")))
		}
	}
	return listed
}
