// Package release checks that what the last release printed and stored still works.
//
// That release wrote the files in testdata/written. Never edit them. To make them again:
//
//	ATTACHE_BIN=/path/to/the/release go test ./integration/release -record
package release

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/state/redistest"
)

var record = flag.Bool("record", false, "have ATTACHE_BIN write the samples before they are checked")

const issuerName = "https://id.example.com"

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// sample returns a file that the release wrote. With -record, write makes it first.
func sample(t *testing.T, name string, write func() string) string {
	t.Helper()
	const folder = "testdata/written"
	if *record {
		if os.Getenv("ATTACHE_BIN") == "" {
			t.Fatal("-record needs the release's binary in ATTACHE_BIN")
		}
		harness.Files{name: write()}.WriteTo(t, folder)
	}
	return read(t, folder, name)
}

// shop is what testdata/tools.yaml needs around it.
type shop struct {
	harness.Command
	backend *harness.Backend
	issuer  *harness.Issuer
	redis   *redistest.Server
}

func newShop(t *testing.T) *shop {
	s := &shop{backend: harness.NewBackend(t, harness.JSON(`{"id":7}`)), issuer: harness.NewIssuer(t), redis: redistest.Start(t)}
	file := read(t, "testdata/tools.yaml")
	if !*record { // a busy machine can outlast the default timeout, for which the release has no key
		file = strings.Replace(file, "state: {", "state: {timeout: 10s, ", 1)
	}
	s.Dir = harness.Files{harness.ToolFile: file}.Write(t)
	s.Env = []string{"BACKEND_URL=" + s.backend.URL, "ISSUER_URL=" + s.issuer.URL, "REDIS_URL=" + s.redis.URL}
	return s
}

// as returns a client of one person, who can answer questions and take tasks.
func (s *shop) as(client harness.Client, subject string) harness.Client {
	client.Capabilities = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	return client.As(s.issuer.Token(harness.Claims{"iss": issuerName, "sub": subject}))
}
