package release

import (
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
)

// The same requests must leave records with every field that the release's had. They may have more.
func TestAuditRecordsKeepTheirFields(t *testing.T) {
	s := newShop(t)
	g := harness.Setup{Command: s.Command}.Run(t)
	ana := s.as(g.Client, "ana")
	g.Call(t, "order", "")
	for _, tool := range []string{"report", "export", "export", "export", "web_page", "send", "unknown"} {
		ana.Call(t, tool, "")
	}
	ana.Request(t, "resources/read", `{"uri":"shop://hours"}`)
	refund := &sdk.CallToolParams{Name: "refund", Arguments: map[string]any{"amount": 5, "password": "hunter2"}}
	if _, err := ana.Connect(t, harness.Legacy, &sdk.ClientOptions{ElicitationHandler: accept}).CallTool(t.Context(), refund); err != nil {
		t.Fatal(err)
	}
	log := read(t, s.Dir, "audit.ndjson")
	got := slices.Collect(strings.Lines(log))
	want := slices.Collect(strings.Lines(sample(t, "audit.jsonl", func() string { return log })))
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d:\n%s", len(got), len(want), log)
	}
	// These differ from run to run, but for the reason, which is prose.
	varying := []string{"instance", "time", "call_id", "reason"}
	for i := range want {
		expectFields(t, gjson.Parse(got[i]), gjson.Parse(want[i]), varying)
	}
}

func expectFields(t *testing.T, got, want gjson.Result, varying []string) {
	t.Helper()
	for key, value := range want.ForEach {
		switch field := got.Get(key.Str); {
		case value.IsObject() && field.IsObject():
			expectFields(t, field, value, nil)
		case field.Type != value.Type, field.Raw != value.Raw && !slices.Contains(varying, key.Str):
			t.Errorf("%s is not like %s in %s", key, value.Raw, got.Raw)
		}
	}
}
