package session

import (
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/endpoint/era"
)

const (
	// maxCapabilities keeps a session id well within what proxies allow a header.
	maxCapabilities = 1024
	// randomLength is that of rand.Text, which holds 128 random bits.
	randomLength = 26
)

var emptyObject = jsontext.Value(`{}`)

// NewID returns revision.random.capabilities, so that a session needs no memory and outlives
// restarts. Anyone can write an id, and it grants nothing.
func NewID(revision mcp.Revision, capabilities jsontext.Value) string {
	capabilities = capabilities.Clone()
	if err := capabilities.Compact(); err != nil || capabilities.Kind() != '{' {
		capabilities = emptyObject
	}
	if len(capabilities) > maxCapabilities {
		capabilities = essentialCapabilities(capabilities)
	}
	return string(revision) + "." + rand.Text() + "." + base64.RawURLEncoding.EncodeToString(capabilities)
}

// essentialCapabilities keeps only what decides which questions a client can be asked.
func essentialCapabilities(all jsontext.Value) jsontext.Value {
	kept := emptyObject
	for _, path := range [][]string{
		{"roots"}, {"sampling"}, {"sampling", "tools"}, {"sampling", "context"},
		{"elicitation"}, {"elicitation", "form"}, {"elicitation", "url"},
	} {
		if rawjson.Get(all, path...).Kind() == '{' {
			kept = rawjson.Set(kept, emptyObject, path...)
		}
	}
	return kept
}

// parseID fails for an id that NewID cannot have made.
func parseID(id string) (_ mcp.Revision, capabilities jsontext.Value, ok bool) {
	revision, rest, _ := strings.Cut(id, ".")
	random, encoded, _ := strings.Cut(rest, ".")
	capabilities, err := base64.RawURLEncoding.DecodeString(encoded)
	return mcp.Revision(revision), capabilities, err == nil && era.IsLegacy(revision) && len(random) == randomLength &&
		len(capabilities) <= maxCapabilities && capabilities.Kind() == '{' && capabilities.IsValid()
}
