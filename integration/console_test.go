package integration

import (
	"encoding/base64"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

func expectAbsent(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in: %s", part, text)
		}
	}
}

func linkOn(t *testing.T, page harness.Page, prefix string) string {
	t.Helper()
	found := regexp.MustCompile(`href="` + prefix + `([^"]+)"`).FindStringSubmatch(page.HTML)
	if found == nil {
		t.Fatalf("no link begins with %s, on: %s", prefix, page.Text())
	}
	return html.UnescapeString(found[1])
}

func downloadedCase(t *testing.T, page harness.Page) string {
	t.Helper()
	text, err := base64.StdEncoding.DecodeString(linkOn(t, page, "data:application/yaml;base64,"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestConsoleBehindSignIn(t *testing.T) {
	t.Parallel()
	s := harness.RunConsoleShop(t)
	ana, olu := harness.NewBrowser(t, "ana"), harness.NewBrowser(t, "olu")
	try := func(b *harness.Browser, tool string, fields url.Values) harness.Page {
		return b.Press(b.Get(s.Page("tools/"+tool)), "Call", fields)
	}

	t.Run("a user sees only their own", func(t *testing.T) {
		tools := ana.Get(s.Page("tools?q=order")) // through sign-in, and back
		harness.ExpectContains(t, tools.Text(), "get_order", "refund_order")
		expectAbsent(t, tools.HTML, "check_stock", "/attache/calls")
		for page, want := range map[string]int{"calls": 403, "calls/1": 403, "health": 403, "access": 403, "tools/fetch_image": 404} {
			if got := ana.Get(s.Page(page)).Status; got != want {
				t.Errorf("%s: got HTTP %d, want %d", page, got, want)
			}
		}
		_, form := ana.Get(s.Page("tools/get_order")).Form(t, "Call")
		if got := ana.Post(s.Page("tools/fetch_image"), form).Status; got != http.StatusNotFound {
			t.Errorf("calling a hidden tool: got HTTP %d", got)
		}
	})
	t.Run("an operator's test case passes, and a user's has nothing unfiltered", func(t *testing.T) {
		recorded := downloadedCase(t, try(olu, "get_order", url.Values{"arg.id": {"1001"}}))
		expectAbsent(t, recorded, harness.ShopKey)
		harness.Files{"tried.cases.yaml": recorded}.WriteTo(t, s.Dir)
		if out := (harness.Command{Dir: s.Dir, Args: []string{"test", "tried.cases.yaml"}, Env: []string{"SHOP_KEY=" + harness.ShopKey}}).Run(t); out.Status != 0 {
			t.Errorf("%+v\n%s", out, recorded)
		}
		own := downloadedCase(t, try(ana, "get_order", url.Values{"arg.id": {"1001"}}))
		harness.ExpectContains(t, own, "call: get_order", "customer: Ada")
		expectAbsent(t, own, "kept-from-callers", s.Backend.Host)
	})
	t.Run("a client's arguments and the file's secrets are not shown", func(t *testing.T) {
		client := s.SignIn(t, ana)
		client.Call(t, "get_order", `{"id":"private-id"}`)
		call := olu.Get(s.Page("calls/" + linkOn(t, olu.Get(s.Page("calls?caller=ana&tool=get_order")), "/attache/calls/")))
		harness.ExpectContains(t, call.Text(), "ana@example.com", "policy “own-orders” in shop", "GET "+s.Backend.Host+" → 200", "Not shown")
		expectAbsent(t, call.HTML, "private-id", "Ada")

		client.Call(t, "check_stock", `{}`)
		call = olu.Get(s.Page("calls/" + linkOn(t, olu.Get(s.Page("calls?outcome=error")), "/attache/calls/")))
		harness.ExpectContains(t, call.Text(), "503")
		expectAbsent(t, call.HTML+olu.Get(s.Page("health")).HTML, harness.ShopKey, harness.Markup)

		s.As("no-such-token").Call(t, "get_order", `{}`)
		harness.ExpectContains(t, olu.Get(s.Page("calls?outcome=denied")).Text(), "tools/call", "anonymous")
	})
	t.Run("a tried call waits for its approval, and is audited", func(t *testing.T) {
		refund := url.Values{"arg.id": {"1001"}, "arg.amount": {"60"}}
		approval := s.Page("approvals/" + linkOn(t, try(ana, "refund_order", refund), "/attache/approvals/"))
		expectAbsent(t, fmt.Sprint(s.Backend.Received()), "refund")
		olu.Press(olu.Get(approval), "Approve", nil)
		harness.ExpectContains(t, try(ana, "refund_order", refund).Text(), `"status": "paid"`)
		testtool.Eventually(t, "the call is in the audit log", func() bool {
			log, _ := os.ReadFile(filepath.Join(s.Dir, "audit.ndjson"))
			return regexp.MustCompile(`(?m)^.*"allow".*"refund_order".*$|^.*"refund_order".*"allow".*$`).Match(log)
		})
	})
	t.Run("looking as someone else calls nothing", func(t *testing.T) {
		before := len(s.Backend.Received())
		for claims, want := range map[string][]string{
			`{"role":"support"}`: {"may use 4 of 5", "fetch_image denied rbac “staff” in shop: rule 2 does not allow it", "get_order allowed rbac “staff” in shop: rule 2 allows it policy “own-orders”"},
			`{"sub":"eve"}`:      {"may use 0 of 5", "no rule matches this caller"},
			`{"sub"`:             {"is not valid JSON"},
		} {
			harness.ExpectContains(t, olu.Get(s.Page("access?claims="+url.QueryEscape(claims))).Text(), want...)
		}
		if after := len(s.Backend.Received()); after != before {
			t.Errorf("the shop got %d requests", after-before)
		}
	})
	t.Run("a reload keeps the calls, and lists no operator unless told", func(t *testing.T) {
		file, err := os.ReadFile(filepath.Join(s.Dir, harness.ToolFile))
		if err != nil {
			t.Fatal(err)
		}
		reload := func(from, to string) {
			if !s.Reload(t, harness.Files{harness.ToolFile: strings.Replace(string(file), from, to, 1)}) {
				t.Fatal(s.Logs())
			}
		}
		reload("audit.ndjson", "audit.ndjson, capture_arguments: true")
		try(ana, "get_order", url.Values{"arg.id": {"captured-id"}})
		calls := olu.Get(s.Page("calls"))
		harness.ExpectContains(t, calls.Text(), "refund_order")
		harness.ExpectContains(t, olu.Get(s.Page("calls/"+linkOn(t, calls, "/attache/calls/"))).Text(), `"id": "captured-id"`, "/orders/captured-id", "Ada")

		for console, want := range map[string]int{"console: {}": http.StatusForbidden, "": http.StatusNotFound} {
			reload("console: {operators: [{role: ops}]}", console)
			if olu.Get(s.Page("calls")).Status != want {
				t.Errorf("with %q, the calls are not HTTP %d", console, want)
			}
		}
	})
}

func TestConsoleWithoutSignIn(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON(`{"status":"refunded"}`))
	files := harness.Files{harness.ToolFile: backend.Keys() + `
endpoint: {discovery: search}
tools: [{name: refund, input_schema: {type: object, properties: {id: {type: string}}}, http: {method: POST, url: /refund}}]
filters: [{approval: {message: "Refund ${args.id}?"}}]
`}
	g := harness.Setup{Files: files, Command: harness.Command{Args: []string{"--console"}}}.Run(t)
	g.AwaitLog(t, "the console is at "+g.Page(""))
	b := harness.NewBrowser(t, "")
	harness.ExpectContains(t, b.Get(g.Page("")).Text(), "claude mcp add --transport http tools "+g.URL)
	action, form := b.Get(g.Page("tools/refund")).Form(t, "Call")

	t.Run("other sites get nothing", func(t *testing.T) {
		for _, header := range []http.Header{
			{"Host": {"rebound.example.com"}}, {"Host": {"127.0.0.1.example.com:8080"}}, {"X-Forwarded-Host": {"tools.example.com"}},
			{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"script"}},
		} {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, g.Page("calls"), nil)
			request.Header, request.Host = header, header.Get("Host")
			if reply, err := g.Try(request); err != nil || reply.Status != http.StatusForbidden {
				t.Errorf("%v: got HTTP %d, %v", header, reply.Status, err)
			}
		}
		b.Header.Set("Origin", "http://localhost:1")
		fromElsewhere := b.Post(action, form)
		b.Header.Del("Origin")
		if withoutToken := b.Post(action, nil); fromElsewhere.Status != http.StatusForbidden || withoutToken.Status != http.StatusForbidden {
			t.Errorf("got HTTP %d and %d", fromElsewhere.Status, withoutToken.Status)
		}
	})
	t.Run("an approval is asked on the page, for these arguments", func(t *testing.T) {
		form.Set("arg.id", "7")
		asked := b.Post(action, form)
		harness.ExpectContains(t, asked.Text(), "Refund 7?")
		harness.ExpectContains(t, b.Press(asked, "Approve and call", url.Values{"json": {`{"id":"8"}`}}).Text(), "Refund 8?")
		if sent := backend.Received(); len(sent) != 0 {
			t.Fatalf("sent before it was approved: %v", sent)
		}
		done := b.Press(asked, "Approve and call", nil)
		harness.ExpectContains(t, done.Text(), `"status": "refunded"`)
		harness.ExpectContains(t, downloadedCase(t, done), "approve: true")
	})
	t.Run("it is refused beyond loopback, and in a file without sign_in", func(t *testing.T) {
		out := harness.Attache(t, g.Dir, "run", harness.ToolFile, "--console", "--listen", "0.0.0.0:0", "--status", testtool.FreeAddress(t))
		harness.ExpectContains(t, out.Stderr, "--console has no sign-in, and 0.0.0.0:0 is open to the network")
		out = harness.Attache(t, harness.Files{"a.yaml": "endpoint: {console: {}}\ntools: []"}.Write(t), "check", "a.yaml")
		harness.ExpectContains(t, out.Stdout+out.Stderr, "console needs auth.sign_in")
	})
}
