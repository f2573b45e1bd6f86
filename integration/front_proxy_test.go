package integration

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/testtool"
)

const frontedFile = `
name: shop
tools:
  - {name: echo, input_schema: {type: object, properties: {text: {type: string}}}, static: "${args.text}"}
  - {name: refund, static: refunded}
filters:
  - approval: {tools: [refund]}
endpoint:
  auth: {tokens: [{token: ada-token-0123456789abcdef, sub: ada}]}
`

// Each proxy has two listeners. The plain one is given nothing but where to send requests. The
// other ends TLS, and passes on the host and scheme as the manual says.
const (
	nginxConfig = `
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server { listen PLAIN; location / { proxy_pass http://GATEWAY; } }
  server {
    listen SECURE ssl; ssl_certificate both.pem; ssl_certificate_key both.pem;
    location / { proxy_pass http://GATEWAY; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto $scheme; }
  }
}`
	haproxyConfig = `
global
  maxconn 100
defaults
  mode http
  timeout connect 5s
  timeout client 50s
  timeout server 50s
listen plain
  bind PLAIN
  server attache GATEWAY
listen secure
  bind SECURE ssl crt both.pem
  http-request set-header X-Forwarded-Proto https
  server attache GATEWAY
`
)

func TestBehindAnotherProxy(t *testing.T) {
	t.Parallel()
	gateway := harness.Run(t, frontedFile)
	address := strings.TrimSuffix(strings.TrimPrefix(gateway.URL, "http://"), "/mcp")
	authority := testtool.NewAuthority(t)
	certificate := authority.Issue(t, "127.0.0.1")
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}}

	for name, config := range map[string]string{"nginx": nginxConfig, "haproxy": haproxyConfig} {
		plain, secure := testtool.FreeAddress(t), testtool.FreeAddress(t)
		dir := harness.Files{
			"proxy.conf": strings.NewReplacer("PLAIN", plain, "SECURE", secure, "GATEWAY", address).Replace(config),
			"both.pem":   certificate.CertPEM + certificate.KeyPEM,
		}.Write(t)
		args := map[string][]string{"nginx": {"-p", dir, "-e", "stderr", "-c"}, "haproxy": {"-db", "-f"}}[name]
		command := exec.Command(testtool.Install(t, "get-package", name), append(args, filepath.Join(dir, "proxy.conf"))...)
		command.Dir = dir
		harness.StartProcess(t, command).AwaitListening(t, secure)

		for _, base := range []string{"http://" + plain, "https://" + secure} {
			for _, revision := range harness.Eras {
				t.Run(name+" "+strings.Split(base, ":")[0]+" "+revision, func(t *testing.T) {
					client := harness.Client{URL: base + "/mcp", Transport: transport, Capabilities: `{"elicitation":{}}`}
					useEveryKindOfReply(t, client.As("ada-token-0123456789abcdef").In(t, revision))
				})
			}
		}
		t.Run(name+" metadata", func(t *testing.T) {
			client := harness.Client{URL: "https://" + secure + "/mcp", Transport: transport}
			location := "https://" + secure + "/.well-known/oauth-protected-resource/mcp"
			harness.ExpectContains(t, client.Call(t, "echo", "").Header.Get("WWW-Authenticate"), `resource_metadata="`+location+`"`)
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, location, nil)
			harness.ExpectContains(t, client.Do(t, request).Get("resource"), `"`+client.URL+`"`)
		})
	}

	client := gateway.As("ada-token-0123456789abcdef")
	for _, offer := range []string{"h2c", "TLS/1.2", "websocket", "h2c, TLS/1.3"} {
		t.Run("Upgrade: "+offer, func(t *testing.T) {
			client.With("Connection", "Upgrade").With("Upgrade", offer).Call(t, "echo", `{"text":"hi"}`).ExpectText(t, "hi")
		})
	}
	t.Run("Expect: 100-continue", func(t *testing.T) {
		client.With("Expect", "100-continue").Call(t, "echo", `{"text":"hi"}`).ExpectText(t, "hi")
	})
	t.Run("Forwarded", func(t *testing.T) {
		refused := gateway.With("Forwarded", `for=192.0.2.1;proto=https, proto=http`).Call(t, "echo", "")
		harness.ExpectContains(t, refused.Header.Get("WWW-Authenticate"), "https://"+address)
	})
	t.Run("a health check without a host", func(t *testing.T) {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		fmt.Fprint(connection, "OPTIONS /mcp HTTP/1.0\r\n\r\n")
		line, _ := bufio.NewReader(connection).ReadString('\n')
		harness.ExpectContains(t, line, " 204 ")
	})
}

// useEveryKindOfReply needs a proxy to pass on a large body, and each event while its stream is open.
func useEveryKindOfReply(t *testing.T, client harness.Client) {
	text := strings.Repeat("x", 500<<10)
	client.Call(t, "echo", `{"text":"`+text+`"}`).ExpectText(t, text)

	approved, err := client.Converse(t.Context(), "2", `{"name":"refund"}`, `{"action":"accept"}`)
	if err != nil {
		t.Fatal(err)
	}
	approved.ExpectText(t, "refunded")

	if client.Revision == harness.Modern {
		listen := client.NewRequest(t.Context(), "3", mcp.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
		_, err := client.Stream(listen, func(first jsontext.Value) error { return fmt.Errorf("%s", first) })
		harness.ExpectContains(t, fmt.Sprint(err), mcp.NotifyAcknowledged)
	}
}
