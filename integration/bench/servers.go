package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"text/template"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/state/redistest"
	"github.com/attache-mcp/attache/internal/testtool"
)

const (
	toolboxVersion = "1.12.0"
	fastMCPVersion = "4.2.10"
	forgeVersion   = "1.1.0"

	description = "Get one catalog, with its items, their prices and their sellers, in the language that is asked for."
	staticToken = "a-token-for-the-benchmark"
)

// server is one way of serving the backend over MCP.
type server struct {
	name, title string
	// install fetches a third party's program, and returns its path.
	install func() (string, error)
	start   func(*subject) error
	// register tells a running server of the backend, whose tool it then serves under the name tool.
	register func(context.Context, *subject) error
	tool     string
}

var (
	attache = &server{name: "attache", title: "attache", start: startAttache}
	release = &server{name: "release", title: "The first release", install: installRelease, start: startAttache}
	floor   = &server{name: "floor", title: "The floor", start: startFloor}
	sdk     = &server{name: "sdk", title: "Go SDK server", start: startSDK}
	bridge  = &server{name: "bridge", title: "Envoy's bridge", start: startBridge}
	toolbox = &server{name: "toolbox", title: "MCP Toolbox " + toolboxVersion, install: installToolbox, start: startToolbox}
	fastMCP = &server{name: "fastmcp", title: "FastMCP " + fastMCPVersion, install: installFastMCP, start: startFastMCP}
	forge   = &server{
		name: "contextforge", title: "ContextForge " + forgeVersion, install: installForge, start: startForge,
		register: registerWithForge, tool: "backend-tool-0",
	}
)

// GitHubDocument returns the path of GitHub's OpenAPI document.
func (*subject) GitHubDocument() (string, error) { return testtool.Script("get-github-openapi") }

// SignIn starts an OpenID provider, and returns the keys of auth.sign_in for it.
func (s *subject) SignIn() string {
	provider := harness.NewProvider(s.lab.t)
	provider.Set("ada", harness.User{Claims: harness.Claims{"role": "support"}})
	return provider.SignIn("claims: [role]", "token_lifetime: 24h")
}

// RedisURL starts a Redis.
func (s *subject) RedisURL() string { return redistest.Start(s.lab.t).URL }

// writeFiles writes the tool file, and those that it may name.
func (s *subject) writeFiles() error {
	authority := testtool.NewAuthority(s.lab.t)
	certificate := authority.Issue(s.lab.t, "127.0.0.1")
	if s.TLS {
		s.client.URL = "https://" + s.Listen + "/mcp"
		s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}}
	}
	err := errors.Join(s.render("attache.yaml"), s.render("catalogs.proto"), s.writeEdition(0))
	for name, text := range map[string]string{"jwks.json": s.lab.jwks, "cert.pem": certificate.CertPEM, "key.pem": certificate.KeyPEM} {
		err = errors.Join(err, os.WriteFile(s.path(name), []byte(text), 0o600))
	}
	return err
}

// binary is that of attache, or of its first release.
func (s *subject) binary() string { return cmp.Or(s.lab.installed[s.server], built("attache")) }

func startAttache(s *subject) error {
	if err := s.writeFiles(); err != nil {
		return err
	}
	args := []string{"run", "attache.yaml", "--workers", "1", "--pprof", "--listen", s.Listen, "--status", s.Inner, "--admin", s.Outbound}
	if s.Console {
		args = append(args, "--console")
	}
	return s.run(nil, s.binary(), args...)
}

func installRelease() (string, error) { return testtool.Script("get-release") }

func startFloor(s *subject) error {
	if err := errors.Join(s.render("attache.yaml"), os.WriteFile(s.path("reply.json"), s.lab.replies[s.work], 0o600)); err != nil {
		return err
	}
	args := []string{"-file", s.path("attache.yaml"), "-listen", s.Listen, "-reply", "reply.json"}
	if s.Catalog != "" {
		args = append(args, "-fetch", fmt.Sprintf("http://%s/catalogs/%s?lang=en", s.Backend(), s.Catalog))
	}
	return s.run(nil, built("floor"), args...)
}

func startSDK(s *subject) error {
	return errors.Join(s.run(nil, built("sdk"), "-listen", s.Inner, "-backend", "http://"+s.Outbound,
		"-tools", strconv.Itoa(s.Tools), "-description", description, "-pruned="+strconv.FormatBool(s.Pruned),
	), s.runEnvoy("envoy.yaml"))
}

func startBridge(s *subject) error { return s.runEnvoy("bridge.yaml") }

// installToolbox returns the binary itself, so that Node, which would only launch it, is not counted.
func installToolbox() (string, error) {
	folder, err := testtool.Script("get-npm-package", "@toolbox-sdk/server", toolboxVersion)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(folder, "..", "server-linux-x64", "bin", "toolbox")
	return binary, os.Chmod(binary, 0o755)
}

func startToolbox(s *subject) error {
	if err := s.render("toolbox.yaml"); err != nil {
		return err
	}
	return errors.Join(s.run(nil, s.lab.installed[s.server], "--config", "toolbox.yaml", "--address", "127.0.0.1", "--port", port(s.Inner),
		"--log-level", "error", "--disable-reload", "--disable-version-check",
	), s.runEnvoy("envoy.yaml"))
}

// installFastMCP adds the native event loop and HTTP parser, which uvicorn uses where it finds them.
func installFastMCP() (string, error) {
	folder, err := testtool.Script("get-pypi-package", "fastmcp", fastMCPVersion, "uvloop", "httptools")
	return filepath.Join(folder, "python"), err
}

func startFastMCP(s *subject) error {
	if err := s.render("peer.py"); err != nil {
		return err
	}
	env := []string{"FASTMCP_CHECK_FOR_UPDATES=off", "FASTMCP_TELEMETRY_MODE=off", "FASTMCP_SHOW_SERVER_BANNER=false", "FASTMCP_LOG_LEVEL=ERROR"}
	return errors.Join(s.run(env, s.lab.installed[s.server], "peer.py"), s.runEnvoy("envoy.yaml"))
}

func installForge() (string, error) {
	folder, err := testtool.Script("get-contextforge", forgeVersion)
	return filepath.Join(folder, "python"), err
}

func startForge(s *subject) error {
	if err := s.render("contextforge.env"); err != nil {
		return err
	}
	return errors.Join(s.run(nil, s.lab.installed[s.server], "-m", "uvicorn", "mcpgateway.main:app", "--env-file", "contextforge.env",
		"--host", "127.0.0.1", "--port", port(s.Inner), "--log-level", "error", "--no-access-log", "--timeout-keep-alive", "3600",
	), s.runEnvoy("envoy.yaml"))
}

func registerWithForge(ctx context.Context, s *subject) error {
	admin := harness.Client{URL: "http://" + s.Inner + "/v1/gateways"}
	reply, err := admin.Try(admin.NewPost(ctx, fmt.Sprintf(`{"name":"backend","url":"http://%s/mcp","transport":"STREAMABLEHTTP"}`, s.Outbound)))
	if err == nil && reply.Status != http.StatusOK {
		return fmt.Errorf("registering the backend: %s", reply)
	}
	return err
}

func (s *subject) runEnvoy(bootstrap string) error {
	if err := s.render(bootstrap); err != nil {
		return err
	}
	return s.run(nil, s.lab.envoy, "-c", bootstrap, "--concurrency", "1", "--disable-hot-restart", "-l", "error")
}

//go:embed configs/*.tmpl
var configFiles embed.FS

var configs = template.Must(template.New("").Funcs(template.FuncMap{
	"port":        port,
	"variedTool":  variedTool,
	"secret":      func() string { return rand.Text() + "-a1-" + rand.Text() },
	"description": func() string { return description },
	"staticToken": func() string { return staticToken },
}).ParseFS(configFiles, "configs/*.tmpl"))

// render writes one of the configurations into the subject's folder.
func (s *subject) render(name string) error {
	var text bytes.Buffer
	if err := configs.ExecuteTemplate(&text, name+".tmpl", s); err != nil {
		return err
	}
	return os.WriteFile(s.path(name), text.Bytes(), 0o600)
}

// Backend returns the backend's host and port.
func (s *subject) Backend() string {
	if s.GRPC {
		return s.lab.grpcBackend.address
	}
	return s.lab.backend.Listener.Addr().String()
}

// Narrowed reports whether RBAC hides some of the list.
func (w *work) Narrowed() bool { return w.Listed > 0 && w.Listed < w.Tools }

func port(address string) string {
	_, number, _ := net.SplitHostPort(address)
	return number
}
