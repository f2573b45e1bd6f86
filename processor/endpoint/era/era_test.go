package era

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestInitializeIsAnsweredInTheRevisionAskedFor(t *testing.T) {
	for asked, want := range map[string]mcp.Revision{
		"2024-11-05": "2024-11-05", "2025-06-18": "2025-06-18",
		"2024-10-07": "2025-11-25", "2026-07-28": "2025-11-25", "": "2025-11-25",
	} {
		m := Message{Message: mcp.Message{ID: []byte("1"), Method: mcp.MethodInitialize, Params: fmt.Appendf(nil, `{"protocolVersion":%q}`, asked)}}
		if err := m.Negotiate(); err != nil || m.Revision != want {
			t.Errorf("%q: got %s, %v; want %s", asked, m.Revision, err, want)
		}
	}
}

func TestBlocksThatARevisionLacksAreReplaced(t *testing.T) {
	const messages = `{"messages":[{"content":{"type":"audio","data":"AA=="}},{"content":{"type":"resource_link","uri":"a:b"}}]}`
	for revision, want := range map[mcp.Revision]string{
		"2025-06-18": "audio resource_link", "2025-03-26": "audio text", "2024-11-05": "resource text",
	} {
		var types []string
		for _, message := range rawjson.Elements(LegacyResult(rawjson.Split([]byte(messages)), &compose.Request{Op: compose.OpGet}, revision).Get("messages")) {
			types = append(types, rawjson.Text(message, "content", "type"))
		}
		if got := strings.Join(types, " "); got != want {
			t.Errorf("%s: got %s, want %s", revision, got, want)
		}
	}
}

func TestTranslateError(t *testing.T) {
	for code, want := range map[int][2]int{ // for a legacy client, and for a modern one
		mcp.CodeResourceNotFound: {mcp.CodeResourceNotFound, mcp.CodeInvalidParams},
		mcp.CodeHeaderMismatch:   {mcp.CodeInternal, mcp.CodeInternal},
		-32042:                   {-32042, mcp.CodeInternal},
		7:                        {7, 7},
	} {
		for i, revision := range []mcp.Revision{mcp.Revision20251125, mcp.Revision20260728} {
			if _, got := TranslateError(mcp.Error{Code: code}, compose.OpRead, revision); got.Code != want[i] {
				t.Errorf("%d in %s: got %d, want %d", code, revision, got.Code, want[i])
			}
		}
	}
}
