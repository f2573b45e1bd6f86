package grpc

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	codeUnknown          = "UNKNOWN"
	codeDeadlineExceeded = "DEADLINE_EXCEEDED"
	codeUnimplemented    = "UNIMPLEMENTED"
)

type code struct {
	name string
	http int
}

// failures are the status codes other than OK, each with the HTTP status that google.rpc.Code gives it.
var failures = [...]code{
	1: {"CANCELLED", 499}, 2: {codeUnknown, 500}, 3: {"INVALID_ARGUMENT", 400}, 4: {codeDeadlineExceeded, 504},
	5: {"NOT_FOUND", 404}, 6: {"ALREADY_EXISTS", 409}, 7: {"PERMISSION_DENIED", 403}, 8: {"RESOURCE_EXHAUSTED", 429},
	9: {"FAILED_PRECONDITION", 400}, 10: {"ABORTED", 409}, 11: {"OUT_OF_RANGE", 400}, 12: {codeUnimplemented, 501},
	13: {"INTERNAL", 500}, 14: {"UNAVAILABLE", 503}, 15: {"DATA_LOSS", 500}, 16: {"UNAUTHENTICATED", 401},
}

func failureNames() (names []string) {
	for _, failure := range failures[1:] {
		names = append(names, failure.name)
	}
	return names
}

// failure returns the status in a reply's metadata as an HTTP status and {code, message, details}.
func (m *method) failure(metadata http.Header) (int, jsontext.Value) {
	failure := code{codeUnknown, http.StatusInternalServerError}
	if number, _ := strconv.Atoi(metadata.Get("Grpc-Status")); number > 0 && number < len(failures) {
		failure = failures[number]
	}
	message := metadata.Get("Grpc-Message")
	if unescaped, err := url.PathUnescape(message); err == nil {
		message = unescaped
	}
	return failure.http, rawjson.Object{
		{Key: "code", Value: rawjson.String(failure.name)},
		{Key: "message", Value: rawjson.String(message)},
		{Key: "details", Value: m.details(metadata.Get("Grpc-Status-Details-Bin"))},
	}.JSON()
}

// details returns those of an encoded google.rpc.Status that can be read, or nil.
func (m *method) details(encoded string) jsontext.Value {
	var status statuspb.Status
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil || proto.Unmarshal(data, &status) != nil || len(status.Details) == 0 {
		return nil
	}
	var details []jsontext.Value
	for _, detail := range status.Details {
		if value, err := m.marshalOptions().Marshal(detail); err == nil {
			details = append(details, value)
		}
	}
	return rawjson.Array(details...)
}
