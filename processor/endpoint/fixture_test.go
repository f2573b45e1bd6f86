package endpoint_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/secret"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint"
	"github.com/attache-mcp/attache/processor/transport"
)

const (
	modern     = string(mcp.Revision20260728)
	fileSecret = "hunter2-secret"
	doTool     = `tool {"name":"do","inputSchema":{"type":"object"}}`
)

// cluster is two replicas that share a store. Requests go to each in turn.
type cluster struct {
	t        testing.TB
	replicas []*endpoint.Endpoint
	store    *flakyStore
	server   *scriptedServer
	logs     *observer.ObservedLogs
	sent     int
	// hookBytes is what the filter that admits each request holds, as a hook holds its response.
	hookBytes int

	mu      sync.Mutex
	audited []string
}

// newCluster serves the components, given the YAML under endpoint.
func newCluster(t testing.TB, replicas int, settings, components string) *cluster {
	core, logs := observer.New(zap.InfoLevel)
	c := &cluster{t: t, store: &flakyStore{Store: state.NewMemory()}, logs: logs}
	for range replicas {
		c.replicas = append(c.replicas, endpoint.New(endpoint.Options{Store: c.store, Log: zap.New(core), Version: "9.9"}))
	}
	c.load(settings, components)
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		for _, replica := range c.replicas {
			replica.Drain(ended)
		}
	})
	return c
}

func (c *cluster) load(settings, components string) (oldIdle <-chan struct{}) {
	tree := configtest.Load(c.t, "name: shop\ntools: [{name: unused, static: x}]\nendpoint:\n  state: {key: a-key-that-every-replica-shares-0123456789}\n  "+
		strings.ReplaceAll(settings, "\n", "\n  "))
	c.server = newScriptedServer(components)
	snapshot := &compose.Snapshot{Server: c.server, Endpoint: tree.Endpoint, Secrets: &secret.Set{}, Audit: c.audit}
	snapshot.Secrets.Add(fileSecret, "${env.KEY}")
	snapshot.Filters = []compose.Filter{{Admit: func(_ context.Context, call *compose.Call, _ string) error {
		if err := call.Budget.Take(c.hookBytes); err != nil && c.hookBytes > 0 {
			return err
		}
		if call.Caller.Subject == "banned" {
			return &compose.Refusal{Kind: compose.Forbidden, Server: "shop", Filter: "hook", Reason: "not you"}
		}
		return nil
	}}}
	for _, replica := range c.replicas {
		oldIdle = replica.Swap(snapshot)
	}
	return oldIdle
}

func (c *cluster) audit(r *compose.Request, decision compose.Decision) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.audited = append(c.audited, fmt.Sprintf("%s %s by %q: %s", decision.Verdict, r.Method(), decision.Filter, decision.Reason))
	return nil
}

// start begins an exchange, and returns once it has ended or is waiting.
func (c *cluster) start(head *transport.Head, chunks ...string) *fakeWire {
	w := c.open(head)
	w.feed(chunks...)
	return w
}

// open begins an exchange whose body has yet to come.
func (c *cluster) open(head *transport.Head) *fakeWire {
	ctx, leave := context.WithCancel(c.t.Context())
	w := &fakeWire{ctx: ctx, leave: leave, chunks: make(chan chunk, 8)}
	replica := c.replicas[c.sent%len(c.replicas)]
	c.sent++
	go replica.Serve(ctx, head, w)
	return w
}

// call starts a modern call of the tool do.
func (c *cluster) call(args string, header ...string) *fakeWire {
	head, body := modernRequest(mcp.MethodCallTool, `{"name":"do","arguments":`+args+`}`, `{}`, 1)
	return c.start(withHeader(head, header...), body)
}

// session opens a legacy session, and returns a function that posts in it.
func (c *cluster) session(header ...string) func(body string) *fakeWire {
	opened := c.start(post(header...), `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"roots":{}}}}`)
	header = append(header, mcp.HeaderSession, opened.sofar().header[mcp.HeaderSession])
	return func(body string) *fakeWire { return c.start(post(header...), body) }
}

func post(header ...string) *transport.Head {
	return withHeader(&transport.Head{
		Method: http.MethodPost, Scheme: "http", Authority: "localhost:8080", Path: "/mcp",
		Header: map[string]string{"content-type": "application/json", "accept": "application/json, text/event-stream"},
	}, header...)
}

func withHeader(head *transport.Head, pairs ...string) *transport.Head {
	for i := 0; i < len(pairs); i += 2 {
		head.Header[pairs[i]] = pairs[i+1]
	}
	return head
}

func modernRequest(method, params, capabilities string, id int) (*transport.Head, string) {
	members := rawjson.Set([]byte(params), rawjson.String(modern), "_meta", mcp.MetaProtocolVersion)
	members = rawjson.Set(members, []byte(capabilities), "_meta", mcp.MetaClientCapabilities)
	head := post(mcp.HeaderVersion, modern, mcp.HeaderMethod, method)
	if member := mcp.NameMember(method); member != "" {
		head.Header[mcp.HeaderName] = mcp.EncodeHeader(rawjson.Text(members, member))
	}
	return head, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, members)
}

type chunk struct {
	data string
	last bool
}

// fakeWire stands where Envoy does: it ends the exchange's context once the response is complete.
type fakeWire struct {
	ctx    context.Context
	leave  context.CancelFunc
	chunks chan chunk

	mu sync.Mutex
	response
}

type response struct {
	status        int
	header, stats map[string]string
	body          string
	ended         bool
}

// sofar returns what the client has been sent.
func (w *fakeWire) sofar() response {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.response
	seen.stats = maps.Clone(seen.stats)
	return seen
}

func (w *fakeWire) feed(chunks ...string) {
	for i, data := range chunks {
		w.chunks <- chunk{data, i == len(chunks)-1}
	}
	synctest.Wait()
}

func (w *fakeWire) Read() ([]byte, bool, error) {
	select {
	case next := <-w.chunks:
		return []byte(next.data), next.last, nil
	case <-w.ctx.Done():
		return nil, false, w.ctx.Err()
	}
}

func (w *fakeWire) Reply(status int, header []transport.Field, body []byte, stats []transport.Field) error {
	return errors.Join(w.Open(status, header, nil), w.Close(body, stats))
}

func (w *fakeWire) Open(status int, header, stats []transport.Field) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.status != 0 {
		panic("the response began twice")
	}
	w.status, w.header, w.stats = status, fieldMap(header), fieldMap(stats)
	return nil
}

func (w *fakeWire) Write(data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended || w.status == 0 {
		panic("data outside the response")
	}
	if w.ctx.Err() == nil {
		w.body += string(data)
	}
	return w.ctx.Err()
}

func (w *fakeWire) Close(data []byte, stats []transport.Field) error {
	defer w.leave()
	if err := w.Write(data); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	maps.Copy(w.stats, fieldMap(stats))
	return nil
}

// expect checks the status so far, which is 0 before any response, and what the body holds.
func (w *fakeWire) expect(t testing.TB, status int, parts ...string) {
	t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, part := range append(parts, "") {
		if w.status != status || !strings.Contains(w.body, part) {
			t.Fatalf("got %d %.500s\nwant %d with %q", w.status, w.body, status, part)
		}
	}
	if status == http.StatusServiceUnavailable && w.header["retry-after"] == "" {
		t.Error("the 503 has no Retry-After")
	}
}

func fieldMap(fields []transport.Field) map[string]string {
	byName := map[string]string{}
	for _, field := range fields {
		byName[field.Name] = field.Value
	}
	return byName
}

// flakyStore counts round trips, and fails them while it is down.
type flakyStore struct {
	state.Store
	down  atomic.Bool
	trips atomic.Int64
}

func (s *flakyStore) trip() error {
	s.trips.Add(1)
	if s.down.Load() {
		return fmt.Errorf("%w: no route to redis.internal", state.ErrUnavailable)
	}
	return nil
}

func (s *flakyStore) Get(ctx context.Context, key string) ([]byte, error) {
	if err := s.trip(); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, key)
}

func (s *flakyStore) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if err := s.trip(); err != nil {
		return err
	}
	return s.Store.Set(ctx, key, value, ttl)
}

func (s *flakyStore) Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	if err := s.trip(); err != nil {
		return false, err
	}
	return s.Store.Claim(ctx, key, value, ttl)
}

func (s *flakyStore) Publish(ctx context.Context, message string) error {
	if err := s.trip(); err != nil {
		return err
	}
	return s.Store.Publish(ctx, message)
}

// scriptedServer has a component for each line of the form KIND DEFINITION. What the endpoint
// must not list stands in the definition under keys that begin with @.
type scriptedServer struct {
	*compose.Static
	mu       sync.Mutex
	watchers map[*func(compose.Change)]bool
}

var kinds = map[string]compose.Kind{"tool": compose.Tool, "resource": compose.Resource, "template": compose.Template, "prompt": compose.Prompt}

func newScriptedServer(components string) *scriptedServer {
	var entries []compose.Entry
	for line := range strings.Lines(components) {
		kind, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		def := []byte(text)
		component := &compose.Component{
			Kind: kinds[kind], Origin: "billing", Name: rawjson.Text(def, "name"), URI: rawjson.Text(def, "uri") + rawjson.Text(def, "uriTemplate"),
			Scopes: strings.Fields(rawjson.Text(def, "@scopes")), Digest: rawjson.Text(def, "@digest"),
			Task: rawjson.Get(def, "@task") != nil, Untagged: rawjson.Get(def, "@untagged") != nil,
		}
		prefix, _, _ := strings.Cut(component.URI, "{")
		component.Matches = func(uri string) bool { return strings.HasPrefix(uri, prefix) }
		script := rawjson.Split(rawjson.Get(def, "@do"))
		for _, key := range []string{"@scopes", "@digest", "@task", "@untagged", "@do"} {
			def = rawjson.Set(def, nil, key)
		}
		component.Def = def
		entries = append(entries, compose.Entry{Component: component, Handle: func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
			return perform(ctx, r, append(rawjson.Split(r.Args), script...))
		}})
	}
	server := &scriptedServer{Static: compose.NewStatic(entries...), watchers: map[*func(compose.Change)]bool{}}
	outline := server.Outline()
	outline.Name, outline.Instructions = "shop", "Be brief."
	outline.Scopes = []compose.Scope{{Name: "orders:write"}, {Name: "offline_access"}}
	return server
}

func (s *scriptedServer) Watch(ctx context.Context, _ []string, notify func(compose.Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[&notify] = true
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, &notify)
	})
}

func (s *scriptedServer) change(change compose.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for notify := range s.watchers {
		(*notify)(change)
	}
}

// perform runs each member as an action; digits after a key only make it unique. Unless one gives
// the result, that is what the actions found.
func perform(ctx context.Context, r *compose.Request, actions rawjson.Object) (*compose.Result, error) {
	var found rawjson.Object
	for _, action := range actions {
		var err error
		value, text := action.Value, rawjson.Text(action.Value)
		number, _ := strconv.Atoi(string(value))
		switch strings.TrimRight(action.Key, "0123456789") {
		case "result":
			return &compose.Result{Members: rawjson.Split(value)}, nil
		case "fail":
			return compose.Failed(errors.New(text)), nil
		case "invalid":
			err = compose.Invalidf("%s", text)
		case "deny":
			err = &compose.Refusal{Server: "shop", Filter: "quota", Reason: text}
		case "error":
			relayed := &mcp.Error{}
			_ = json.Unmarshal(value, relayed)
			err = relayed
		case "panic":
			panic(text)
		case "sleep":
			duration, _ := time.ParseDuration(text)
			err = compose.Sleep(ctx, duration)
		case "hold":
			err = r.Budget.Take(number)
		case "progress":
			r.Client.Progress(rawjson.Object{{Key: "progress", Value: jsontext.Value("1")}, {Key: "message", Value: value}})
		case "log":
			r.Client.Log(rawjson.Object{{Key: "level", Value: value}, {Key: "data", Value: rawjson.String("key " + fileSecret)}}.JSON())
		case "detach":
			err = r.Client.Detach(ctx)
		case "ask":
			if r.Recall(action.Key) == nil {
				var answers rawjson.Object
				if answers, err = r.Client.Ask(ctx, rawjson.Split(value)); err == nil {
					r.Remember(action.Key, answers.JSON())
				}
			}
			found = found.With(action.Key, r.Recall(action.Key))
		case "remember":
			found = found.With("recalled", strconv.AppendInt(nil, int64(len(rawjson.Text(r.Recall("note")))), 10))
			r.Remember("note", rawjson.String(strings.Repeat("x", number)))
		case "id":
			found = found.With("id", rawjson.String(r.ID))
		case "who":
			found = found.With("who", r.Caller.Principal())
		case "trace":
			trace, _ := json.Marshal(r.TraceContext, json.Deterministic(true))
			found = found.With("trace", trace)
		}
		if err != nil {
			return nil, err
		}
	}
	return &compose.Result{Members: append(rawjson.Object{{Key: "content", Value: jsontext.Value("[]")}}, found...)}, nil
}
