package identity

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func TestLongNumbersComeFromTheTokenOnlyWhereTheyMatch(t *testing.T) {
	verified := map[string]any{"ids": []any{9007199254740993.0, 7.0}}
	for written, want := range map[string]string{
		`{"ids":[9007199254740993,7]}`: `{"ids":[9007199254740993,7]}`,
		`{"ids":[9007199254749999,8]}`: `{"ids":[null,7]}`,
		``:                             `{"ids":[null,7]}`,
	} {
		if got, _ := json.Marshal(restoreDigits(verified, jsontext.Value(written))); string(got) != want {
			t.Errorf("%s: got %s, want %s", written, got, want)
		}
	}
}
