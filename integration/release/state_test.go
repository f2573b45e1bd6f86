package release

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// stored is what Ana's client and Redis held when the release stopped.
type stored struct {
	Session      string `json:"session"`
	EndedSession string `json:"ended_session"`
	Task         string `json:"task"`
	Waiting      round  `json:"waiting"`
	Answered     round  `json:"answered"`
	// Values holds Redis's strings, and Windows the members of its sorted sets.
	Values  map[string]string   `json:"values"`
	Windows map[string][]string `json:"windows"`
}

// round is a refund that has asked for approval.
type round struct {
	Question string `json:"question"`
	State    string `json:"state"`
}

const refundArguments = `{"amount":5}`

func askForRefund(t *testing.T, client harness.Client) round {
	asked := gjson.Parse(client.Call(t, "refund", refundArguments).Get("result"))
	return round{asked.Get("inputRequests.@keys.0").Str, asked.Get("requestState").Str}
}

func (r round) approve(t *testing.T, client harness.Client) harness.Reply {
	digest := sha256.Sum256([]byte(refundArguments))
	return client.Request(t, "tools/call", fmt.Sprintf(`{"name":"refund","arguments":%s,"inputResponses":{%q:{"action":"accept"}},"requestState":%q}`,
		refundArguments, r.Question, renew(t, r.State, "requestState", anaID, "tools/call", "refund", string(digest[:]))))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *shop) redisClient(t *testing.T) *redis.Client {
	client := redis.NewClient(must(redis.ParseURL(s.redis.URL)))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func writeState(t *testing.T) string {
	s := newShop(t)
	ana := s.as(harness.Setup{Command: s.Command}.Run(t).Client, "ana")
	kept := stored{Waiting: askForRefund(t, ana), Answered: askForRefund(t, ana), Values: map[string]string{}, Windows: map[string][]string{}}
	kept.Answered.approve(t, ana).ExpectText(t, `{"id":7}`)
	ana.Call(t, "export", "").ExpectText(t, "exported")
	ana.Call(t, "web_page", "").ExpectText(t, "untrusted")
	kept.Task = gjson.Parse(ana.Call(t, "job", "").Get("result", "taskId")).Str
	testtool.Eventually(t, "the task ends", func() bool {
		return ana.Request(t, "tasks/get", fmt.Sprintf(`{"taskId":%q}`, kept.Task)).Get("result", "status") == `"completed"`
	})
	open, ended := ana.In(t, harness.Legacy), ana.In(t, harness.Legacy)
	open.Request(t, "logging/setLevel", `{"level":"debug"}`)
	open.Request(t, "resources/subscribe", `{"uri":"shop://hours"}`)
	ended.Do(t, must(http.NewRequestWithContext(t.Context(), http.MethodDelete, ended.URL, nil)))
	kept.Session, kept.EndedSession = open.Header.Get("Mcp-Session-Id"), ended.Header.Get("Mcp-Session-Id")

	store, ctx := s.redisClient(t), t.Context()
	for _, key := range must(store.Keys(ctx, "*").Result()) {
		if must(store.Type(ctx, key).Result()) == "zset" {
			kept.Windows[key] = must(store.ZRange(ctx, key, 0, -1).Result())
		} else {
			kept.Values[key] = must(store.Get(ctx, key).Result())
		}
	}
	return string(must(json.Marshal(kept, json.Deterministic(true), jsontext.Multiline(true)))) + "\n"
}

// It is not parallel, because other tests' load could make Redis miss its deadline.
func TestStoredStateStillOpens(t *testing.T) {
	var kept stored
	if err := json.Unmarshal([]byte(sample(t, "state.json", func() string { return writeState(t) })), &kept); err != nil {
		t.Fatal(err)
	}
	s := newShop(t)
	store, ctx := s.redisClient(t), t.Context()
	for key, value := range kept.Values {
		must(store.Set(ctx, key, value, time.Hour).Result())
	}
	for key, uses := range kept.Windows {
		for _, use := range uses {
			must(store.ZAdd(ctx, key, redis.Z{Member: use, Score: float64(time.Now().UnixMicro())}).Result())
		}
	}
	g := harness.Setup{Command: s.Command}.Run(t)
	ana := s.as(g.Client, "ana")

	t.Run("a quota's use", func(t *testing.T) {
		ana.Call(t, "export", "").ExpectText(t, "exported")
		ana.Call(t, "export", "").ExpectFailure(t, "2 per 1h")
	})
	t.Run("a flow label", func(t *testing.T) {
		ana.Call(t, "send", "").ExpectFailure(t, "taint_and_outbound")
		s.as(g.Client, "bob").Call(t, "send", "").ExpectText(t, "sent")
	})
	t.Run("a task's result", func(t *testing.T) {
		reply := ana.Request(t, "tasks/get", fmt.Sprintf(`{"taskId":%q}`, renew(t, kept.Task, "task", anaID)))
		harness.ExpectContains(t, reply.String(), `"status":"completed"`, `"text":"finished"`)
	})
	t.Run("a sealed state", func(t *testing.T) {
		kept.Waiting.approve(t, ana).ExpectText(t, `{"id":7}`)
		harness.ExpectContains(t, kept.Answered.approve(t, ana).Text(), "used already")
	})
	t.Run("a session", func(t *testing.T) {
		legacy := ana.With("Mcp-Protocol-Version", harness.Legacy)
		legacy.Revision = harness.Legacy
		open := legacy.With("Mcp-Session-Id", kept.Session)
		open.Call(t, "order", "").ExpectText(t, `{"id":7}`)
		open.Request(t, "resources/unsubscribe", `{"uri":"shop://hours"}`)
		for key := range kept.Values {
			if strings.Contains(store.Get(ctx, key).Val(), "shop://hours") {
				t.Errorf("the session did not find its subscriptions in %s", key)
			}
		}
		if reply := legacy.With("Mcp-Session-Id", kept.EndedSession).Call(t, "order", ""); reply.Status != http.StatusNotFound {
			t.Errorf("a session that was ended got %s", reply)
		}
	})
}

const anaID = `["` + issuerName + `","ana"]`

// renew returns a sealed token as if it had been made just now. It spells out
// the release's format, so that a change in package seal cannot change both sides of the test.
func renew(t *testing.T, token string, binding ...string) string {
	t.Helper()
	derive := hmac.New(sha256.New, []byte("attache seal 1"))
	derive.Write([]byte("a-key-that-only-these-tests-ever-use"))
	aead := must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(derive.Sum(nil)))))
	var bound []byte
	for _, part := range binding {
		bound = append(binary.AppendUvarint(bound, uint64(len(part))), part...)
	}
	plain, err := aead.Open(nil, nil, must(base64.RawURLEncoding.DecodeString(token)), bound)
	if err != nil {
		t.Fatalf("the sample is not bound to %s: %v", strings.Join(binding, ", "), err)
	}
	binary.BigEndian.PutUint64(plain, uint64(time.Now().Add(time.Hour).UnixMilli()))
	if binding[0] == "task" { // its time of creation follows
		binary.BigEndian.PutUint64(plain[8:], uint64(time.Now().UnixMilli()))
	}
	plain = regexp.MustCompile(`"asked":"[^"]*"`).ReplaceAll(plain, fmt.Appendf(nil, `"asked":%q`, time.Now().Format(time.RFC3339)))
	return base64.RawURLEncoding.EncodeToString(aead.Seal(nil, nil, plain, bound))
}
