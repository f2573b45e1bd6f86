package budget

import (
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/internal/tokens"
)

func TestWhatIsKeptIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := store{state.NewMemory()}, t.Context()
		ann, bob := &compose.Call{Caller: &compose.Caller{Subject: "ann"}}, &compose.Call{Caller: &compose.Caller{Subject: "bob"}}
		keep := func(caller *compose.Call, value jsontext.Value) string {
			id, err := s.keep(ctx, caller, record{value: value}, defaultTTL)
			if err != nil {
				t.Fatal(err)
			}
			return id
		}
		expect := func(what string, caller *compose.Call, id string, kept bool) {
			if found, err := s.find(ctx, caller, id); err != nil || (found != nil) != kept {
				t.Errorf("%s: kept is not %t (%v)", what, kept, err)
			}
		}
		small := jsontext.Value("1")
		bobs, first, second := keep(bob, small), keep(ann, small), keep(ann, small)
		for range maxResultsOfCaller - 1 {
			keep(ann, small)
		}
		expect("past the number, the oldest", ann, first, false)
		expect("the next", ann, second, true)

		random := make([]byte, maxBytesOfCaller/2)
		_, _ = rand.NewChaCha8([32]byte{}).Read(random)
		large := rawjson.String(base64.StdEncoding.EncodeToString(random))
		first, second = keep(ann, large), keep(ann, large)
		expect("past the bytes, the oldest", ann, first, false)
		expect("the next", ann, second, true)
		expect("another caller's", bob, bobs, true)

		// What was dropped no longer counts against the whole.
		if err := s.count(ctx, +1, holding{Bytes: maxBytes - maxBytesOfCaller, Until: minuteOf(time.Now()) + 2}); err != nil {
			t.Fatal(err)
		}
		if _, err := s.keep(ctx, bob, record{value: large}, defaultTTL); !errors.Is(err, errNoRoom) {
			t.Errorf("past the whole: %v", err)
		}
		time.Sleep(defaultTTL)
		expect("past the ttl", bob, bobs, false)
		keep(bob, large)
	})
}

func FuzzPage(f *testing.F) {
	f.Add(`{"a":[{"b":"text","c":[1,2]},null],"":{}}`, "/a", "c.d", uint8(1))
	f.Add(`"Zoë"`, "", "", uint8(9))
	f.Fuzz(func(t *testing.T, text, pointer, field string, offset uint8) {
		const limit = 140
		value, q := parse(text), query{Pointer: pointer, Offset: float64(offset)}
		if field != "" {
			q.Fields = []string{field}
		}
		if cut := preview(value, limit); !cut.IsValid() || !tokens.Within(cut, limit+envelopeTokens) {
			t.Errorf("the preview is %s", cut)
		}
		if page, err := q.page(value, limit); err == nil && !page.IsValid() {
			t.Errorf("the page is %s", page)
		}
	})
}
