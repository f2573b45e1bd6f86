package mcp

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Milliseconds returns a duration as the protocol writes it, which is never below zero.
func Milliseconds(d time.Duration) jsontext.Value {
	return strconv.AppendInt(nil, max(d.Milliseconds(), 0), 10)
}

// OptionalString returns nil for empty text, so that its member is left out.
func OptionalString(text string) jsontext.Value {
	if text == "" {
		return nil
	}
	return rawjson.String(text)
}

// InvalidParams returns an Error with CodeInvalidParams.
func InvalidParams(format string, args ...any) *Error {
	return Errorf(CodeInvalidParams, format, args...)
}
