package identity

import (
	"testing"

	"github.com/attache-mcp/attache/internal/config"
)

func TestAllowsOrigin(t *testing.T) {
	listed := &config.Endpoint{
		PublicURL:      config.Text{Value: "https://tools.example.com/mcp"},
		AllowedOrigins: []config.Text{{Value: "https://*.apps.example.com"}, {Value: "HTTP://Shop.example.com:80"}},
	}
	for origin, want := range map[string][2]bool{ // without a list, and with it
		"http://localhost:3000":         {true, false},
		"http://[::1]:3000":             {true, false},
		"http://localhost.example.com":  {false, false},
		"https://tools.example.com:443": {false, true},
		"https://a.b.apps.example.com":  {false, true},
		"http://a.apps.example.com":     {false, false},
		"https://notapps.example.com":   {false, false},
		"http://shop.example.com":       {false, true},
		"http://user@shop.example.com":  {false, false},
		"null":                          {false, false},
	} {
		if got := [2]bool{AllowsOrigin(&config.Endpoint{}, origin), AllowsOrigin(listed, origin)}; got != want {
			t.Errorf("%s: got %v, want %v", origin, got, want)
		}
	}
}
