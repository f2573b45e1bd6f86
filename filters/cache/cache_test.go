package cache_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

// Each tool sends its body upstream, and answers with it.
const tools = `
name: shop
endpoint: {headers: [x-tenant], auth: {tokens: [{token: a-static-token-for-tests, sub: ci}]}, limits: {script_time: 10s}}
egress: {hosts: [api.test]}
defaults: {base_url: "https://api.test"}
tools:
  - {name: get, annotations: &read {readOnlyHint: true}, http: &echo {method: POST, url: /echo, body: "${args}"}}
  - {name: put, http: *echo}
  - {name: fail, annotations: *read, http: {method: POST, url: /fail, body: "${args}"}}
  - {name: tenant, annotations: *read, http: {method: POST, url: /echo, body: "${request.headers}"}}
  - {name: both, annotations: *read, steps: [{name: one, tool: {name: get, arguments: "${args}"}}]}
resources:
  - {name: order, uri: "order://{id}", http: {method: POST, url: /echo, body: "${params}"}}
mounts:
  - prefix: crm
    egress: {hosts: [api.test]}
    defaults: {base_url: "https://api.test"}
    tools:
      - {name: get, annotations: *read, http: *echo}
      - {name: put, http: *echo}
      - {name: peek, annotations: *read, steps: [{name: one, tool: {name: put, arguments: {}}}]}
`

const cache, shared = "cache: {ttl: 1h}", "cache: {ttl: 1h, shared: true, tools: [get]}"

func serve(t *testing.T, store state.Store, entries ...string) *filtertest.Served {
	return filtertest.Serve(t, store, tools+"filters:\n  - "+strings.Join(entries, "\n  - "))
}

// expect runs requests, each written as "WHO VERB KEY ARGS > SENT": how many requests go upstream for it.
func expect(s *filtertest.Served, script string) {
	s.T.Helper()
	for line := range strings.SplitSeq(script, "; ") {
		request, want, _ := strings.Cut(line, " > ")
		who, request, _ := strings.Cut(request, " ")
		before := len(s.Sent)
		told := s.Do(who, request)
		if got := fmt.Sprint(len(s.Sent) - before); got != want {
			s.T.Errorf("%s: sent %s, and was told %s", line, got, told)
		}
	}
}

func TestWhatIsKept(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ filter, script string }{
		"by arguments":       {cache, `ann call get {"a":1,"b":2} > 1; ann call get {"b":2, "a":1} > 0; ann call get {"a":2} > 1; ann call crm_get {"a":2} > 1`},
		"by URI":             {cache, "ann read order://1 > 1; ann read order://1 > 0; ann read order://2 > 1"},
		"for each caller":    {cache, "ann call get > 1; bob call get > 1; ann/2 call get > 0; /1 call get > 1; /2 call get > 1; /1 call get > 0"},
		"shared":             {shared, "ann call get > 1; bob call get > 0"},
		"no write":           {cache, "ann call put > 1; ann call put > 1"},
		"no failure":         {cache, "ann call fail > 1; ann call fail > 1"},
		"a workflow's calls": {cache, "ann call both > 1; ann call both > 0; ann call get > 0"},
		"when":               {`cache: {ttl: 1h, when: "!has(args.fresh)"}`, `ann call get {"fresh":1} > 1; ann call get {"fresh":1} > 1; ann call get > 1; ann call get > 0`},
		"until a write":      {cache, "ann call get > 1; ann read order://1 > 1; ann call crm_get > 1; bob call put > 1; ann call get > 1; ann read order://1 > 1; ann call crm_get > 0"},
		"a write that is not selected": {
			"cache: {ttl: 1h, tools: [get], principals: [{sub: ann}]}", "ann call get > 1; ann call get > 0; bob call put > 1; ann call get > 1",
		},
		"a mounted workflow's write": {"cache: {ttl: 1h, nested: false}", "ann call crm_get > 1; ann call crm_peek > 1; ann call crm_get > 1"},
		"a caller's share": {
			"cache: {ttl: 1h, max_bytes: 5KiB}",
			`bob call get > 1; ann call get {"a":1} > 1; ann call get {"a":2} > 1; ann call get {"a":3} > 1; ann call get {"a":2} > 0; ann call get {"a":1} > 1; bob call get > 0`,
		},
		"the whole": {"cache: {ttl: 1h, max_bytes: 2400B}", "a call get > 1; b call get > 1; c call get > 1; d call get > 1; e call get > 1; b call get > 0; a call get > 1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect(serve(t, nil, test.filter), test.script)
		})
	}
}

func TestEveryOtherFilterRunsOnAHit(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, shared,
		`rbac: {rules: [{principals: [{sub: [ann, bob]}], allow: "*"}]}`, "quota: {tools: [get], max: 2, per: 1h}",
		`hook: {event: after_call, tools: [get], principals: [{sub: ann}], js: "({result: {content: [{type: 'text', text: 'for ann'}]}})"}`)
	s.Expect(
		filtertest.Step{"ann", "call get", "for ann"}, filtertest.Step{"bob", "call get", "{}"}, filtertest.Step{"eve", "call get", filtertest.Unknown("get")},
		filtertest.Step{"ann", "call both", "for ann"}, filtertest.Step{"ann", "call both", "failed: …refused by quota…"},
	)
	if len(s.Sent) != 1 {
		t.Errorf("sent %q", s.Sent)
	}
}

func TestWhatAHookOrAHeaderAddsIsInTheKey(t *testing.T) {
	t.Parallel()
	serve(t, nil, shared, `hook: {event: before_call, js: "({arguments: {me: ctx.principal.sub}})"}`).Expect(
		filtertest.Step{"ann", "call get", `{"me":"ann"}`}, filtertest.Step{"bob", "call get", `{"me":"bob"}`})
	s := serve(t, nil, cache)
	for _, tenant := range []string{"a", "b", "a"} {
		ctx, r := s.Request("ann", "call tenant")
		r.Caller.Headers = rawjson.Object{{Key: "x-tenant", Value: rawjson.String(tenant)}}
		if got := filtertest.Describe(s.Invoke(ctx, r)); got != `{"x-tenant":"`+tenant+`"}` {
			t.Errorf("%s got %s", tenant, got)
		}
	}
	if len(s.Sent) != 2 {
		t.Errorf("sent %q", s.Sent)
	}
}

// outage is a store that can be taken down.
type outage struct {
	state.Store
	down bool
}

func (o *outage) Get(ctx context.Context, key string) ([]byte, error) {
	if o.down {
		return nil, state.ErrUnavailable
	}
	return o.Store.Get(ctx, key)
}

func (o *outage) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if o.down {
		return state.ErrUnavailable
	}
	return o.Store.Set(ctx, key, value, ttl)
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	store := &outage{Store: state.NewMemory()}
	one, two := serve(t, store, cache), serve(t, store, cache)
	expect(one, "ann call get > 1; ann call get > 0")
	expect(two, "bob call put > 1")
	expect(one, "ann call get > 1; ann call get > 0")
	store.down = true
	expect(one, "ann call put > 1")
	store.down = false
	expect(one, "ann call get > 1; ann call get > 0")
	store.down = true
	expect(one, "ann call get > 1; ann call get > 1")
}

// behind puts a cache in front of a tool get, which the handler serves, and a tool put.
func behind(t *testing.T, handle compose.Handler) *filtertest.Served {
	s := serve(t, state.NewMemory(), cache)
	tool := func(name, def string, handle compose.Handler) compose.Entry {
		return compose.Entry{Component: &compose.Component{Name: name, OriginName: name, Origin: "shop", Def: jsontext.Value(def)}, Handle: handle}
	}
	s.Server = compose.Filtered(compose.NewStatic(
		tool("get", `{"annotations":{"readOnlyHint":true}}`, handle),
		tool("put", `{}`, func(context.Context, *compose.Request) (*compose.Result, error) { return text("done"), nil }),
	), s.Filters)
	return s
}

func text(value any) *compose.Result {
	return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(fmt.Sprint(value))}}}
}

// yes answers every question after a minute.
type yes struct{ compose.Mute }

func (yes) Ask(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
	time.Sleep(time.Minute)
	return questions, nil
}

func TestCallsInFlight(t *testing.T) {
	// Three calls begin 100 ms apart, and each request takes a second and answers with its number.
	for name, test := range map[string]struct {
		first   func(context.Context, *compose.Request) error
		between string
		want    []string
	}{
		"share one request":   {want: []string{"1", "1", "1"}},
		"but not its failure": {first: func(context.Context, *compose.Request) error { return errors.New("no") }, want: []string{"2", "3", "failed: no"}},
		"nor its question": {first: func(ctx context.Context, r *compose.Request) error {
			_, err := r.Client.Ask(ctx, nil)
			return err
		}, want: []string{"1", "2", "3"}},
		"nor across a write": {between: "call put", want: []string{"1", "2", "3"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var requests atomic.Int32
				s := behind(t, func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
					number := requests.Add(1)
					time.Sleep(time.Second)
					if number == 1 && test.first != nil {
						return text(number), test.first(ctx, r)
					}
					return text(number), nil
				})
				var calls sync.WaitGroup
				got := make([]string, 3)
				for i := range got {
					ctx, r := s.Request("ann", "call get")
					r.Client = yes{}
					calls.Go(func() { got[i] = filtertest.Describe(s.Invoke(ctx, r)) })
					time.Sleep(100 * time.Millisecond)
					if test.between != "" {
						s.Do("bob", test.between)
					}
				}
				calls.Wait()
				slices.Sort(got)
				if !slices.Equal(got, test.want) {
					t.Errorf("got %q, want %q", got, test.want)
				}
				if later := s.Do("ann", "call get"); later == "1" && test.want[1] != "1" {
					t.Error("the first result was kept")
				}
				time.Sleep(time.Hour)
				if before := requests.Load(); s.Do("ann", "call get") != fmt.Sprint(before+1) {
					t.Error("a result outlived its ttl")
				}
			})
		})
	}
}

func TestNoRoundOfASuspendedCallIsKept(t *testing.T) {
	t.Parallel()
	rounds := 0
	s := behind(t, func(context.Context, *compose.Request) (*compose.Result, error) {
		rounds++
		if rounds == 1 {
			return nil, &compose.InputRequired{Questions: rawjson.Object{{Key: "q", Value: jsontext.Value(`{"params":{"message":"Who?"}}`)}}}
		}
		return text(rounds), nil
	})
	client := &filtertest.Rounds{Served: s}
	client.Round("call get", "", "asks: Who?")
	client.Round("call get", "accept", "2")
	s.Expect(filtertest.Step{"ann", "call get", "3"}, filtertest.Step{"ann", "call get", "3"})
}

// newSource says nothing of whether its results depend on the caller.
type newSource struct{}

func (newSource) Describe() config.SourceInfo { return config.SourceInfo{} }

func TestANewSourceIsNotShared(t *testing.T) {
	t.Parallel()
	env := composetest.Env(t, "tools: [{name: get, annotations: {readOnlyHint: true}, static: 1}]\nfilters: ["+shared+"]")
	env.Server.Sources = append(env.Server.Sources, config.Block{Key: "new", Value: newSource{}})
	build.Snapshot(t.Context(), build.Options{Env: *env, Filters: filters.Compile, Transport: func(*config.Server) http.RoundTripper { return nil }})
	if got := configtest.Report(env.Problems); !strings.Contains(got, "since its source does not say otherwise") {
		t.Errorf("got %q", got)
	}
}

func TestLoadProblems(t *testing.T) {
	t.Parallel()
	const (
		api    = "egress: {hosts: [api.test]}\n"
		tool   = "tools: [{name: get, annotations: {readOnlyHint: true}, %s}]\n"
		get    = "http: {url: 'https://api.test/'}"
		all    = "filters: [cache: {ttl: 1m, shared: true}]\n" + filtertest.Endpoint
		remote = "mounts: [{prefix: far, egress: {hosts: [mcp.test]}, upstream: {url: 'https://mcp.test'%s}}]\n"
	)
	with := func(work string) string { return api + fmt.Sprintf(tool, work) }
	for text, want := range map[string]string{
		with(get) + all: "",
		with(get) + "credentials: {headers: {authorization: fixed}}\n" + all:                          "",
		with(get) + "credentials: {headers: {x-user: '${principal.sub}'}}\n" + all:                    `…tool "get" can depend on the caller, since its credentials differ by caller…`,
		with(get) + "defaults: {headers: {x-user: '${principal.sub}'}}\n" + all:                       "…since a template reads principal…",
		with(get+", summary: '${principal.sub}'") + all:                                               "…since a template reads principal…",
		with("steps: [{name: a, condition: \"mcp.tenant == 'a'\", "+get+"}]") + all:                   "…since a template reads principal…",
		with(get+", response: {js: ctx}") + all:                                                       "…since its script can read principal…",
		tools + "filters: [cache: {ttl: 1m, shared: true}]":                                           `…tool "tenant"…since a template reads request.headers…`,
		"resources: [{name: me, uri: 'me://', static: '${principal.sub}'}]\n" + all:                   `…resource "me" can depend on the caller…`,
		fmt.Sprintf(remote, "") + all:                                                                 `…server "far" can depend on the caller, since its upstream may keep a session…`,
		fmt.Sprintf(remote, ", protocol: '2026-07-28'") + all:                                         "",
		with(get) + fmt.Sprintf(remote, "") + "filters: [cache: {ttl: 1m, shared: true, tools: get}]": "",
		tools + "filters: [cache: {ttl: 1m, tools: put}]":                                             `…warning: "put" is never cached: it lacks annotations…`,
		tools + "filters: [cache: {ttl: 1m, tools: both}]":                                            `…warning: "both" is never cached: other filters have a part…`,
		"filters: [cache: {ttl: 1m, mode: warn}]":                                                     "…mode has no effect here…",
		api + "grpc: {url: 'https://api.test'}\n" + all:                                               "",
		api + "grpc: {url: 'https://api.test', metadata: {x-user: '${principal.sub}'}}\n" + all:       "…can depend on the caller, since a template reads principal…",
		"filters: [cache: {}]": "…ttl…",
	} {
		env := composetest.Env(t, text) // with no stand-in, which would not know what its upstream keeps
		build.Snapshot(t.Context(), build.Options{
			Env: *env, Scripts: filtertest.Scripts, Filters: filters.Compile, Transport: func(*config.Server) http.RoundTripper { return nil },
		})
		if got := configtest.Report(env.Problems); !filtertest.Matches(got, want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
