package seal

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// AnyJSON lets a value hold whatever JSON a caller or an issuer sent.
var AnyJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// SealJSON is Seal for a value's JSON.
func (k *Keys) SealJSON(value any, expiry time.Time, binding ...string) (string, error) {
	content, err := json.Marshal(value, AnyJSON)
	return k.Seal(content, expiry, binding...), err
}

// OpenJSON returns what SealJSON was given, or nil with an error.
func OpenJSON[T any](k *Keys, token string, binding ...string) (*T, error) {
	content, err := k.Open(token, binding...)
	if err != nil {
		return nil, err
	}
	var value T
	if err := json.Unmarshal(content, &value, AnyJSON); err != nil {
		return nil, err
	}
	return &value, nil
}
