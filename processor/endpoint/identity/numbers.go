package identity

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// rounded reports whether a value holds a number that may have lost digits in Envoy's float64.
func rounded(value any) bool {
	switch value := value.(type) {
	case float64:
		return math.Abs(value) >= 1<<53
	case []any:
		return slices.ContainsFunc(value, rounded)
	case map[string]any:
		for _, member := range value {
			if rounded(member) {
				return true
			}
		}
	}
	return false
}

// restoreDigits takes each long number from the token's own payload, where that rounds to what
// Envoy verified. Any other becomes null: rounded, it could be someone else's id.
func restoreDigits(verified any, written jsontext.Value) any {
	if !rounded(verified) {
		return verified
	}
	switch verified := verified.(type) {
	case map[string]any:
		restored := make(map[string]any, len(verified))
		for key, member := range verified {
			restored[key] = restoreDigits(member, rawjson.Get(written, key))
		}
		return restored
	case []any:
		elements := make([]jsontext.Value, len(verified))
		for i, element := range rawjson.Elements(written) {
			if i < len(elements) {
				elements[i] = element
			}
		}
		restored := make([]any, len(verified))
		for i := range verified {
			restored[i] = restoreDigits(verified[i], elements[i])
		}
		return restored
	}
	if number, err := strconv.ParseFloat(string(written), 64); err == nil && verified == number {
		return written
	}
	return nil
}

// payloadOf returns a JWT's payload, or nil. It verifies nothing.
func payloadOf(token string) jsontext.Value {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || !jsontext.Value(payload).IsValid() {
		return nil
	}
	return payload
}
