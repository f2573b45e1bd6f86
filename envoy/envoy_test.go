package envoy

import (
	"bytes"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/testtool"
)

// Envoy's verdict on a host and the loader's come from different code, and must be the same.
func TestPatternsAgreeWithRules(t *testing.T) {
	t.Parallel()
	tree := configtest.Load(t, `egress: {allow_private: true, hosts: [
  a.test, "a.test:443", "a.test:8080", "a.test:*", "*.a.test", "*.a.test:80", "*.a.test:*", "*", "*:8080", 127.0.0.1, "[::1]:8080"]}`)
	hosts := []string{"a.test", "A.TEST", "axtest", "a.test.", "b.a.test", "c.b.a.test", "ba.test", ".a.test", "a.test.b.test", "127.0.0.1", "127.0.0.11", "[::1]", "[::11]"}
	for _, rule := range tree.Root.Egress.Rules() {
		for _, scheme := range []string{"https", "http"} {
			pattern := regexp.MustCompile("^(?:" + authorityPattern(rule, scheme) + ")$")
			for _, host := range hosts {
				for _, port := range []string{"", ":80", ":443", ":8080", ":808", ":80800"} {
					target := &url.URL{Scheme: scheme, Host: host + port}
					_, number := URLAddress(target).HostPort()
					if got, want := pattern.MatchString(target.Host), rule.Matches(target.Hostname(), number); got != want {
						t.Errorf("%s on %s: Envoy would say %v, the loader %v", rule.Entry.Value, target, got, want)
					}
				}
			}
		}
	}
}

func TestPrivateRanges(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]bool{
		"0.0.0.0": true, "10.1.2.3": true, "100.64.0.1": true, "169.254.1.1": true, "172.31.0.1": true, "192.168.0.1": true, "255.255.255.255": true,
		"::": true, "::1": true, "::ffff:10.0.0.1": true, "64:ff9b::a00:1": true, "fd00::1": true, "fe80::1": true, "fec0::1": true,
		"100.128.0.1": false, "172.32.0.1": false, "223.0.0.1": false, "2600::1": false,
	} {
		got := slices.ContainsFunc(privateRanges, func(text string) bool { return netip.MustParsePrefix(text).Contains(netip.MustParseAddr(address)) })
		if got != want {
			t.Errorf("%s: private = %v", address, got)
		}
	}
}

func TestServerID(t *testing.T) {
	t.Parallel()
	id := func(text string) string {
		return ServerID(configtest.Load(t, text, "ca.pem", testtool.NewAuthority(t).CertPEM).Root)
	}
	for _, same := range [][2]string{
		{"egress: {hosts: [a.test, b.test]}", "version: '2'\negress: {hosts: [b.test, a.test], allow_private: false}"},
		{"egress: {hosts: [a.test], tls: {ca: ca.pem}}", "egress: {hosts: [a.test], tls: {ca: ca.pem}}"},
		{"egress: {hosts: [a.test], proxy: 'p.test:3128'}", "egress: {hosts: [a.test], proxy: 'HTTP://u:pw@P.test:3128/'}"},
	} {
		if id(same[0]) != id(same[1]) {
			t.Errorf("%q have different ids", same)
		}
	}
	seen := map[string]bool{}
	for _, text := range []string{
		"egress: {hosts: [a.test]}",
		"egress: {hosts: [a.test]}\nname: Test",
		"egress: {hosts: [a.test, b.test]}",
		"egress: {hosts: [a.test], allow_private: true}",
		"egress: {hosts: [a.test], tls: {ca: ca.pem}}",
		"egress: {hosts: [a.test], connect_to: {'a.test:80': 'b.test:80'}}",
		"egress: {hosts: [a.test], tls: {ca: ca.pem, min_version: 1.0}}",
		"egress: {hosts: [a.test], proxy: 'p.test:3128'}",
		"egress: {hosts: [a.test], proxy: 'https://p.test:3128'}",
	} {
		if seen[id(text)] {
			t.Errorf("%q shares its id", text)
		}
		seen[id(text)] = true
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	const issuer = "{issuer: i, audience: a, jwks: 'https://id.test/keys'}"
	for text, want := range map[string]string{
		"mounts: [{prefix: a, egress: {hosts: [a.test]}}]":                                           `test.yaml:1:30: Envoy 1.37 cannot keep server "a" from private addresses; use Envoy 1.39`,
		"egress: {hosts: [a.test], allow_private: true, proxy: 'p.test:3128'}":                       "Envoy 1.37 cannot send requests through egress.proxy",
		"egress: {hosts: [a.test], proxy: '${env.ATTACHE_UNSET}'}":                                   "test.yaml:1:34: Envoy's configuration needs this value",
		"egress: {hosts: ['*.a.test'], proxy: 'p.test:3128'}":                                        "have the proxy refuse those too",
		"egress: {hosts: [a.test], proxy: 'socks5://p.test:1080'}":                                   "proxy: expected an http or https proxy",
		"egress: {hosts: [a.test], proxy: 'http://p.test'}":                                          "proxy: expected http://host:port",
		"endpoint: {stats: {tags: {tool: x}}}":                                                       "already have",
		"endpoint: {stats: {tags: {a-b: x}}}":                                                        "letters, digits and _",
		"endpoint: {stats: {tags: {a: ''}}}":                                                         "needs a value",
		"endpoint: {auth: {jwt: [" + issuer + "," + issuer + "]}}":                                   "listed twice",
		"egress: {hosts: ['${env.ATTACHE_UNSET}']}":                                                  "test.yaml:1:18: Envoy's configuration needs this value",
		"endpoint: {auth: {jwt: {issuer: i, audience: a, jwks: {keys: [{kty: oct, k: c2VjcmV0}]}}}}": "would be printed",
	} {
		tree, problems := config.Load(configtest.Write(t, text), config.Options{Offline: true})
		Check(tree, Oldest, problems)
		CheckPrintable(tree, problems)
		if got := configtest.Report(problems); !strings.Contains(got, want) {
			t.Errorf("%s\ngave %s\nwant %s", text, got, want)
		}
	}
}

func TestParseVersion(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]Version{"1.40": "1.40", "v1.40.2": "1.40", "1.41.0-dev": "1.41", "1.9-rc.1": "1.9", "latest": "", "": ""} {
		if got, err := ParseVersion(text); got != want || (err != nil) != (want == "") {
			t.Errorf("ParseVersion(%q) = %q, %v", text, got, err)
		}
	}
	if !Version("1.9").Before("1.37") {
		t.Error("versions are compared as text")
	}
}

func TestNewRefuses(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*Options){
		"needs Envoy 1.37":    func(o *Options) { o.Version = "1.36" },
		"expected host:port":  func(o *Options) { o.Listen = "8080" },
		"needs an IP address": func(o *Options) { o.Listen = "a.test:80" },
		"proxy for anyone":    func(o *Options) { o.Egress = ":9904" },
		"1 to 103 bytes":      func(o *Options) { o.Egress = Address("unix:/" + strings.Repeat("a", 103)) },
		"from 0 to 100":       func(o *Options) { o.TraceSampling = new(101.0) },
		"neither host:port":   func(o *Options) { o.Collector = "grpc://a.test:4317" },
		"at least 1s":         func(o *Options) { o.JWKSRefresh = time.Millisecond },
	} {
		options := Options{Version: Newest, Egress: "localhost:9904"}
		change(&options)
		if _, err := New(options); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPrintedBootstrap(t *testing.T) {
	t.Parallel()
	pair := testtool.NewAuthority(t)
	c, err := New(Options{Version: Newest, Listen: ":8080", Processor: "unix:/grpc", Egress: "unix:/egress"}, configtest.Load(t, `
egress: {hosts: [a.test], tls: {cert: cert.pem, key: key.pem}}
endpoint:
  tls: {cert: cert.pem, key: key.pem}
  stats: {tags: {a: "no", b: "010", c: "x: 'y' # \\z", d: "1e3", e: "null"}}
`, "cert.pem", pair.CertPEM, "key.pem", pair.KeyPEM))
	if err != nil {
		t.Fatal(err)
	}
	var document Builder
	text, err := document.YAML(document.Node(c.Bootstrap()))
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Count(text, []byte("key.pem")) != 2 || bytes.Contains(text, []byte("inline_bytes")) || !bytes.Contains(text, []byte(`"no"`)) {
		t.Errorf("keys should be named and not printed, and words like no quoted:\n%s", text)
	}
	parsed := config.Parse(config.File{Data: text}, new(config.Problems))
	var read bootstrapv3.Bootstrap
	if err := protojson.Unmarshal(parsed.Data(parsed.Root).JSON(), &read); err != nil || !proto.Equal(&read, c.Bootstrap()) {
		t.Errorf("the YAML does not read back as it was built: %v", err)
	}
}

func TestValidateLooksInsideTypedConfig(t *testing.T) {
	t.Parallel()
	if err := Validate(httpFilter("filter", &hcmv3.HttpConnectionManager{})); !strings.Contains(fmt.Sprint(err), "StatPrefix") {
		t.Errorf("Validate = %v", err)
	}
}
