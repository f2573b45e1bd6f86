package config_test

import (
	"net/url"
	"testing"

	"github.com/attache-mcp/attache/internal/config"
)

func FuzzForwardProxy(f *testing.F) {
	f.Add("HTTPS://ann:p@ss/w%6frd@Proxy.example:3128/")
	f.Add("[::1]:80")
	f.Add("[name]:80")
	f.Fuzz(func(t *testing.T, text string) {
		proxy := (&config.Egress{Proxy: config.Text{Value: text, Pos: config.Pos{File: "f.yaml", Line: 1}}}).ForwardProxy()
		if proxy == nil {
			return
		}
		if again, err := url.Parse(proxy.URL.String()); err != nil || again.User != nil || again.Host != proxy.URL.Host || again.Port() == "" {
			t.Errorf("%q is the proxy %q", text, proxy.URL)
		}
	})
}
