package mcpservers_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/translate"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

var options = translate.Options(config.Options{LookupEnv: configtest.Env(map[string]string{"TOKEN": "t0ken", "API_KEY": "k3y", "HOME": "/home/me"})})

func TestAFileAndItsImport(t *testing.T) {
	t.Parallel()
	workspace := filepath.Dir(configtest.Write(t, "", ".vscode/mcp.json", "\ufeff"+`{
	// Editors allow comments.
	"inputs": [{"id": "api-key", "type": "promptString"}],
	"servers": {
		"my files": {"command": "npx", "args": ["${workspaceFolder}/a", "${userHome}", "$$", "${GONE:-x}"], "env": {"T": "${env:TOKEN}", "N": 1}},
		"remote": {"type": "sse", "url": "http://localhost:9/mcp", "headers": {"X-Key": "$5 ${input:api-key}"}, "disabledTools": ["rm"]},
	},
}`))
	original := filepath.Join(workspace, ".vscode", "mcp.json")
	imported, _ := translate.Import(original, "")
	for _, path := range []string{original, configtest.Write(t, string(imported))} {
		tree, problems := config.Load(path, options)
		if problems.Failed() {
			t.Fatal(configtest.Report(problems))
		}
		local, remote := tree.Root.Mounts[0], tree.Root.Mounts[1]
		child := config.Find[*proxy.Settings](local.Server.Sources)
		got := slices.Concat(
			[]string{local.Prefix.Value, child.Dir.Value, child.Env[0].Value.Value, child.Env[1].Value.Value}, config.Values(child.Command),
			config.Values(remote.Server.Egress.Hosts), []string{remote.Except[0].Name.Value}, []string{credentials.SettingsOf(remote.Server).Headers[0].Value.Source})
		want := []string{"my_files", workspace, "t0ken", "1", "npx", workspace + "/a", "/home/me", "$$", "x", "localhost:9", "rm", "$$5 k3y"}
		if !slices.Equal(got, want) || !remote.Server.Egress.AllowPrivate.Value {
			t.Errorf("%s:\ngot  %q\nwant %q", path, got, want)
		}
	}
}

func TestNothingIsDroppedInSilence(t *testing.T) {
	t.Parallel()
	for entry, want := range map[string]string{
		`{"command": "x", "disabled": true}`:             "c.json:2:1: warning: mcpServers.b is left out: it is disabled",
		`{"command": "x", "autoApprove": ["a"]}`:         "warning: mcpServers.b.autoApprove is left out",
		`{"command": "x", "arg": []}`:                    `did you mean "args"?`,
		`{"url": "https://a.example", "oauth": {"a":1}}`: "c.json:2:35: mcpServers.b.oauth cannot be honoured",
		`{"command": "x", "sandboxEnabled": true}`:       "sandboxEnabled cannot be honoured",
		`{"command": "${config:python}"}`:                "only the editor knows its value",
		`{"command": "x", "env": {"T": "$TOKEN"}}`:       "mcpServers.b.env.T is sent as it is written",
		`{"command": "x"}}, "mcp": {"excluded": ["b"]`:   "mcpServers.b is left out",
		`{"command": "x"}}, "mcp": {"allowed": ["a"]`:    "mcpServers.b is left out",
		`{}`:                   "expected exactly one of command and url",
		`{"url": "a.example"}`: "c.json:2:14: url: expected a URL",
	} {
		dir := filepath.Dir(configtest.Write(t, "", "c.json", "{\"mcpServers\": {\"a\": {\"command\": \"x\"},\n\"b\": "+entry+"}}"))
		if _, problems := config.Load(filepath.Join(dir, "c.json"), options); !strings.Contains(configtest.Report(problems), want) {
			t.Errorf("%s: want %s in\n%s", entry, want, configtest.Report(problems))
		}
	}
}
