package identity

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/internal/config"
)

// Whatever a token's own payload says, a claim keeps the value that Envoy verified or becomes null.
func FuzzLongNumbers(f *testing.F) {
	f.Add(`{"ids":[9007199254740993]}`)
	f.Add(`{"ids":["9007199254740993",1],"ids":0}`)
	f.Fuzz(func(t *testing.T, payload string) {
		const id = float64(1 << 53)
		written := payloadOf("a." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".c")
		restored, err := json.Marshal(restoreDigits(map[string]any{"ids": []any{id}}, written))
		var claims map[string][]*float64
		if err != nil || json.Unmarshal(restored, &claims) != nil || claims["ids"][0] != nil && *claims["ids"][0] != id {
			t.Errorf("%q gave %s, %v", payload, restored, err)
		}
	})
}

func FuzzOrigin(f *testing.F) {
	f.Add("HTTPS://App.example.com:443")
	f.Add("https://a.example.com@b.test/.example.com")
	endpoint := &config.Endpoint{AllowedOrigins: []config.Text{{Value: "https://*.example.com"}}}
	f.Fuzz(func(t *testing.T, origin string) {
		rest, secure := strings.CutPrefix(strings.ToLower(origin), "https://")
		authority := rest[:strings.IndexAny(rest+"/", "/?#")]
		if AllowsOrigin(endpoint, origin) && (!secure || !strings.HasSuffix(strings.TrimSuffix(authority, ":443"), ".example.com")) {
			t.Errorf("%q is allowed", origin)
		}
	})
}
