package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestLoadProblems(t *testing.T) {
	for toolFile, want := range map[string]string{
		"egress: {hosts: [a.test]}\nupstream: {url: 'http://b.test/mcp'}":     "2:17: url: b.test is not in egress.hosts",
		"egress: {hosts: [a.test]}\nupstream: {url: 'http://u:p@a.test/mcp'}": "put them in credentials.basic",
		"upstream: {command: [x], protocol: 2025-11-26}":                      `did you mean "2025-11-25"?`,
		"upstream: {command: [x], idle_timeout: 0s}":                          "idle_timeout: expected",
		"upstream: {command: [x]}":                                            "warning: the traffic of this command does not pass through Envoy",
		"upstream: {}":                                                        "url",
	} {
		env := composetest.Env(t, toolFile)
		proxy.New(env, nil)
		expectIn(t, configtest.Report(env.Problems), want)
	}
}

func TestMalformedDefinitionsAreLeftOut(t *testing.T) {
	f := newFixture(t, legacy, httpFile)
	bad := []string{
		`7`, `{}`, tool(""), `{"name":"h","inputSchema":{"type":"object"},"icons":[{}]}`, `{"name":"a"}`, `{"name":"b","inputSchema":{"type":"array"}}`,
		`{"name":"c","description":7,"inputSchema":{"type":"object"}}`, `{"name":"d","Name":"e","inputSchema":{"type":"object"}}`,
		`{"name":"f","inputSchema":{"type":"object","properties":{"p":{"type":"array","x-mcp-header":"P"}}}}`,
		`{"name":"g","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":"yes"}}`,
	}
	f.on(mcp.MethodListTools, func(h *hit) {
		h.result(`{"tools":[%s,%s,%s]}`, strings.Join(bad, ","),
			`{"name":"t","title":null,"execution":{},"inputSchema":{"type":"object"},"new":12345678901234567890}`, tool("t"))
	})
	f.on(mcp.MethodListTemplates, func(h *hit) {
		h.result(`{"resourceTemplates":[{"name":"a","uriTemplate":"x://{"},{"name":"b","uriTemplate":"x://{id:9999}"}]}`)
	})
	expect(t, "tools", f.keys("", compose.Tool), "t")
	expect(t, "definition", string(f.list("", compose.Tool).Components[0].Def), `{"name":"t","inputSchema":{"type":"object"},"new":12345678901234567890}`)
	expect(t, "warnings", f.logs.FilterMessageSnippet("malformed").Len(), len(bad))
	expect(t, "templates", f.keys("", compose.Template), "x://{id:9999}")
	if _, err := f.server.Resolve(t.Context(), &compose.Call{Caller: &compose.Caller{}}, compose.Resource, "x://1"); err != nil {
		t.Error(err)
	}
}

func TestExposure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, modern, httpFile+`  tools: {except: ["drop_*", purge]}
  prompts: false
  scopes: {t: write, tt: write}
endpoint: {auth: {tokens: [{token: some-token, sub: s}]}}`)
		f.on(mcp.MethodListTools, func(h *hit) { h.result(`{"tools":[%s,%s,%s]}`, tool("t"), tool("drop_all"), tool("purje")) })
		expect(t, "tools", f.keys("", compose.Tool), "t purje")
		expectIn(t, f.call("s"), "needs these scopes: write")
		expectIn(t, textOf(f.invoke("", func(r *compose.Request) { r.Key = "drop_all" })), "-32602 unknown tool")
		expect(t, "open", f.server.Outline().Open, [4]bool{true, true, true, false})
		synctest.Wait()
		expectIn(t, f.logged(), `except names something that the upstream does not list; did you mean "purje"?`, "scopes names something")
		expect(t, "calls", len(f.got(mcp.MethodCallTool)), 0)
	})
}

func TestResourcesResolve(t *testing.T) {
	f := newFixture(t, legacy, httpFile)
	f.on(mcp.MethodListResources, func(h *hit) { h.result(`{"resources":[{"name":"one","uri":"x://pages/1"}]}`) })
	f.on(mcp.MethodListTemplates, func(h *hit) { h.result(`{"resourceTemplates":[{"name":"page","uriTemplate":"x://pages/{id}"}]}`) })
	for uri, want := range map[string]string{"x://pages/1": "one false", "x://pages/2": "page false", "x://other": "x://other true"} {
		route, err := f.server.Resolve(t.Context(), &compose.Call{Caller: &compose.Caller{}}, compose.Resource, uri)
		component := route.Component
		if err != nil {
			t.Fatal(err)
		}
		expect(t, uri, fmt.Sprint(component.Name, " ", component.Unlisted), want)
	}
}

func TestOnlySoManyToolsAreTagged(t *testing.T) {
	f := newFixture(t, modern, httpFile)
	f.on(mcp.MethodListTools, func(h *hit) {
		page := len(rawjson.Text(h.Params, "cursor"))
		var tools []string
		for i := range 501 {
			tools = append(tools, tool(fmt.Sprint("t", page, "-", i)))
		}
		h.result(`{"tools":[%s],"nextCursor":"x"}`, strings.Join(tools, ",")) // the last page repeats its cursor
	})
	tools := f.list("", compose.Tool).Components
	expect(t, "tools", len(tools), 1002)
	expect(t, "untagged", fmt.Sprint(tools[999].Untagged, tools[1000].Untagged), "false true")
}

func TestListsAreKeptForTheirTTL(t *testing.T) {
	for _, test := range []struct {
		says, option string
		ttl          time.Duration
	}{{`,"ttlMs":10000`, "", 10 * time.Second}, {"", "", time.Minute}, {"", "  list_ttl: 5s", 5 * time.Second}, {`,"ttlMs":1e99`, "", 24 * time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, modern, httpFile+test.option)
			f.on(mcp.MethodListTools, func(h *hit) { h.result(`{"tools":[%s]%s}`, tool("t"), test.says) })
			first := f.list("alice", compose.Tool)
			expect(t, "terms", fmt.Sprint(first.TTL, first.Private), fmt.Sprint(test.ttl, true))
			time.Sleep(test.ttl - time.Millisecond)
			f.list("bob", compose.Tool)
			expect(t, "fetches", len(f.got(mcp.MethodListTools)), 1)
			time.Sleep(time.Millisecond)
			expect(t, "an unchanged list", f.list("alice", compose.Tool), first)
			expect(t, "fetches", len(f.got(mcp.MethodListTools)), 2)
		})
	}
}

func TestCallsDoNotRefetchAListWithNoTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, modern, httpFile)
		f.on(mcp.MethodListTools, func(h *hit) { h.result(`{"tools":[%s],"ttlMs":0}`, tool("t")) })
		for range 100 {
			expect(t, "result", f.call(""), "ok")
			f.invoke("", func(r *compose.Request) { r.Key = "absent" })
			time.Sleep(10 * time.Millisecond)
		}
		expect(t, "fetches", len(f.got(mcp.MethodListTools)), 1)
	})
}

func TestASlowListIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, modern, httpFile)
		changes := make(chan compose.Change, 10)
		f.server.Watch(t.Context(), nil, func(change compose.Change) { changes <- change })
		f.on(mcp.MethodListTools, func(h *hit) { time.Sleep(20 * time.Second); h.result(`{"tools":[%s]}`, tool("t")) })
		began := time.Now()
		expect(t, "tools", f.keys("", compose.Tool), "")
		expectIn(t, f.call(""), unavailable)
		expect(t, "wait", time.Since(began), 5*time.Second)
		expect(t, "the change, once it lists", <-changes, compose.Change{Kind: compose.Tool})

		f.on(mcp.MethodListTools, nil)
		time.Sleep(time.Minute)
		f.keys("", compose.Tool)
		synctest.Wait()
		f.on(mcp.MethodListTools, (*hit).hang)
		time.Sleep(time.Minute)
		for _, want := range []time.Duration{5 * time.Second, 100 * time.Millisecond} {
			began = time.Now()
			expect(t, "the last good list", f.keys("", compose.Tool), "t")
			expect(t, "a call by it", f.call(""), "ok")
			expect(t, "wait", time.Since(began), want)
			time.Sleep(40 * time.Second)
		}
		expectIn(t, f.logged(), "did not answer within 30s")
	})
}

func TestACallerIsToldWhenTheirOwnSlowListArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, changes := newFixture(t, modern, httpFile+"\ncredentials: {headers: {x-user: '${principal.sub}'}}"), make(chan compose.Change, 10)
		f.server.Watch(t.Context(), nil, func(change compose.Change) { changes <- change })
		f.on(mcp.MethodListTools, func(h *hit) { time.Sleep(20 * time.Second); h.result(`{"tools":[%s]}`, tool("t")) })
		expect(t, "tools", f.keys("ann", compose.Tool), "")
		expect(t, "the change", <-changes, compose.Change{Kind: compose.Tool, Caller: (&compose.Caller{Subject: "ann"}).ID()})
	})
}

func TestASlowListIsFetchedWhileTheLastIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, changes := newFixture(t, modern, httpFile), make(chan compose.Change, 10)
		lists := func(name string) {
			f.on(mcp.MethodListTools, func(h *hit) { time.Sleep(3 * time.Second); h.result(`{"tools":[%s],"ttlMs":0}`, tool(name)) })
		}
		lists("old")
		expect(t, "tools", f.keys("", compose.Tool), "old")
		expectIn(t, f.env.Health.Status(health.Upstream, "up list").LastError, "took 3s")
		f.server.Watch(t.Context(), nil, func(change compose.Change) { changes <- change })
		lists("new")
		time.Sleep(time.Second)
		began := time.Now()
		expect(t, "tools", f.keys("", compose.Tool), "old")
		expect(t, "wait", time.Since(began), 0)
		expect(t, "the change", <-changes, compose.Change{Kind: compose.Tool})
		expect(t, "tools", f.keys("", compose.Tool), "new")
	})
}

func TestACommandWaitsForASlowList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, modern, httpFile)
		waiting := *f.env
		waiting.WaitForUpstreams, waiting.Lease = true, new(lease.Pool).New()
		defer waiting.Lease.Close()
		f.server = proxy.New(&waiting, nil)
		f.on(mcp.MethodListTools, func(h *hit) { time.Sleep(20 * time.Second); h.result(`{"tools":[%s]}`, tool("t")) })
		expect(t, "tools", f.keys("", compose.Tool), "t")
	})
}

func TestClientsAreToldWhenAFailedListIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, changes := newFixture(t, modern, httpFile), make(chan compose.Change, 10)
		f.server.Watch(t.Context(), nil, func(change compose.Change) { changes <- change })
		f.on(mcp.MethodListTools, status(http.StatusServiceUnavailable))
		expect(t, "tools", f.keys("", compose.Tool), "")
		time.Sleep(5 * time.Minute)
		f.on(mcp.MethodListTools, nil)
		time.Sleep(time.Minute)
		expect(t, "changes", len(changes), 1)
	})
}

func TestHalfAListIsNotTakenForTheWhole(t *testing.T) {
	f := newFixture(t, modern, httpFile)
	f.on(mcp.MethodListTools, func(h *hit) {
		if rawjson.Get(h.Params, "cursor") == nil {
			h.result(`{"tools":[%s],"nextCursor":"2"}`, tool("t"))
		} else {
			h.reply("error", `{"code":-32601,"message":"?"}`)
		}
	})
	expect(t, "partial", f.list("", compose.Tool).Partial, true)
}

func TestBrokenListsAreEmpty(t *testing.T) {
	for reason, handle := range map[string]func(*hit){
		"HTTP 503":             status(503),
		"trailing slash":       status(307),
		"no tools array":       func(h *hit) { h.result(`{"tools":7}`) },
		"error 5: broken":      func(h *hit) { h.reply("error", `{"code":5,"message":"broken"}`) },
		"more than 1000 pages": func(h *hit) { h.result(`{"tools":[],"nextCursor":"%s"}`, h.ID) },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, modern, httpFile)
			f.on(mcp.MethodListTools, handle)
			expect(t, "tools", f.keys("", compose.Tool), "")
			expect(t, "result", f.call(""), unavailable)
			expectIn(t, f.logged(), reason)

			f.on(mcp.MethodListTools, nil)
			time.Sleep(time.Second)
			expect(t, "result, once it is back", f.call(""), "ok")
		})
	}
}

func TestAListMayHaveAThousandPages(t *testing.T) {
	for pages, want := range map[int]string{1000: "last", 1001: ""} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, modern, httpFile)
			f.on(mcp.MethodListTools, func(h *hit) {
				pages--
				if pages > 0 {
					h.result(`{"tools":[],"nextCursor":"%d"}`, pages)
				} else {
					h.result(`{"tools":[{"name":"last","inputSchema":{"type":"object"}}]}`)
				}
			})
			expect(t, "tools", f.keys("", compose.Tool), want)
		})
	}
}
