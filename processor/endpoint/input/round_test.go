package input

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/era"
)

func TestRounds(t *testing.T) {
	store, keys := state.NewMemory(), seal.New("key")
	newCall := func(caller, args string, params rawjson.Object) *Call {
		return &Call{
			Message:  &era.Message{Revision: mcp.Revision20260728, Capabilities: []byte(`{"roots":{}}`), Members: params},
			Op:       &compose.Request{Call: &compose.Call{}, Key: "refund", Args: []byte(args)},
			CallerID: caller, Keys: keys, Store: store,
		}
	}
	questions := rawjson.Split([]byte(`{"q":{"method":"roots/list"}}`))
	for _, size := range []int{10, 2 * maxCarried} {
		first, note := newCall("ada", `{"a":1,"b":2}`, nil), rawjson.String(strings.Repeat("x", size))
		first.Op.Remember("note", note)
		result, err := first.Suspend(t.Context(), questions)
		if err != nil || len(result.Get("requestState")) > maxCarried {
			t.Fatalf("Suspend = %.100s, %v", result.JSON(), err)
		}
		retry := result.With("inputResponses", []byte(`{"q":{"roots":[]}}`))
		for _, row := range []struct{ caller, args, want string }{
			{"eve", `{"a":1,"b":2}`, "another caller"},
			{"ada", `{"a":1,"b":3}`, "another caller or request"},
			{"ada", `{"b":2,"a":1}`, `{"q":{"roots":[]}} true`},
			{"ada", `{"a":1,"b":2}`, "used already"},
		} {
			next := newCall(row.caller, row.args, retry)
			err := next.Resume(t.Context())
			answers, _ := next.Ask(t.Context(), questions, nil)
			if got := fmt.Sprintf("%v %s %t", err, answers.JSON(), bytes.Equal(next.Op.Recall("note"), note)); !strings.Contains(got, row.want) {
				t.Errorf("%d bytes, %v: got %s", size, row, got)
			}
		}
	}
}
