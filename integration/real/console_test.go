//go:build real

package real

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

const axeVersion = "4.11.0"

// newUser returns a browser that the mock provider takes for this user.
func newUser(t *testing.T, user string) *chromium {
	t.Helper()
	c := newChromium(t)
	if _, err := chromedp.Call(c.ctx, network.SetExtraHTTPHeaders, network.SetExtraHTTPHeadersParams{Headers: network.Headers{"X-User": user}}); err != nil {
		t.Fatal(err)
	}
	return c
}

// inspect is review with axe-core's rules, on a page that must say these things.
func (c *chromium) inspect(name string, parts ...string) {
	c.t.Helper()
	c.expect(parts...)
	axe, err := os.ReadFile(filepath.Join(testtool.Install(c.t, "get-npm-package", "axe-core", axeVersion), "axe.min.js"))
	if err != nil {
		c.t.Fatal(err)
	}
	inChromium(c, chromedp.Evaluate[bool](string(axe)+";true"))
	c.review(name, func(view string) {
		const run = `axe.run({preload: false, resultTypes: ["violations"]}).then(r => r.violations.map(v => v.id + ": " + v.nodes[0].html + " " + v.nodes[0].failureSummary))`
		for _, violation := range inChromium(c, chromedp.Evaluate[[]string](run, chromedp.EvalAwaitPromise)) {
			c.t.Errorf("%s, %s: %s", name, view, violation)
		}
	})
}

func (c *chromium) value(selector string) string {
	return inChromium(c, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q).value", selector)))
}

// submit types into a field, and presses Enter there.
func (c *chromium) submit(selector, text string) {
	c.t.Helper()
	inChromium(c, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q).value = ""`, selector)))
	c.fill(selector, text)
	c.navigate(chromedp.KeyEvent("\r"))
}

func TestTheConsoleInABrowser(t *testing.T) {
	t.Parallel()
	s := harness.RunConsoleShop(t)
	ana, olu := newUser(t, "ana"), newUser(t, "olu")
	olu.open(s.Page("calls"))
	olu.inspect("calls-empty", "has had no calls")
	olu.open(s.Page("tools/get_order"))
	olu.submit(`[name="arg.id"]`, "1001")
	olu.inspect("tool-result", `"customer": "Ada"`)
	olu.press("See the waterfall")
	olu.inspect("call", "policy “own-orders”", "/customers/7 → 503", "retry", "/customers/7 → 200", "skipped", `"id": "1001"`)

	useAsAUser(s, ana)
	useAsAnOperator(t, s, olu)
	for _, browser := range []*chromium{ana, olu} {
		if errors := browser.consoleErrors(); len(errors) > 0 {
			t.Errorf("the browser's console has %v", errors)
		}
	}
	// Last, since a browser reports any 403 in its console.
	ana.open(s.Page("health"))
	ana.inspect("refused", "This page is for operators")
}

func useAsAUser(s *harness.ConsoleShop, ana *chromium) {
	t := ana.t
	ana.open(s.Register(t, "Editor").AuthorizeURL(nil))
	ana.inspect("consent", "Editor")
	ana.open(s.Page(""))
	ana.press("orders")
	ana.inspect("home", "claude mcp add --transport http shop-orders "+s.URL+"/orders", "Copy")
	ana.press("Connect tracker")
	ana.inspect("account", "Your API key")
	ana.press("Accounts")
	ana.inspect("accounts", "Not connected")

	ana.press("Tools")
	ana.inspect("tools", "tracker_list_tickets", harness.Markup, "read-only", "tokens")
	ana.press("Resources")
	ana.expect("shop://returns")
	ana.press("Prompts")
	ana.expect("apologise")
	ana.press("Tools")
	ana.submit("[name=q]", "REFUND paid")
	if strings.Contains(ana.text(), "get_order") {
		t.Error("the search left get_order in")
	}

	ana.press("refund_order")
	ana.submit(`[name="arg.amount"]`, "600")
	ana.inspect("tool-faults", "is required", "must be at most 500")
	if kept := ana.value(`[name="arg.amount"][aria-invalid]`); kept != "600" {
		t.Errorf("the amount is now %q", kept)
	}
	ana.fill(`[name="arg.id"]`, "1001")
	ana.submit(`[name="arg.amount"]`, "60")
	ana.inspect("tool-approval", "needs an approval", "Open the page in a new tab")
	ana.press("Edit as JSON")
	if got := strings.Join(strings.Fields(ana.value("#json")), ""); got != `{"id":"1001","amount":60}` {
		t.Errorf("as JSON, the form has %s", got)
	}

	page := ana.location()
	if _, err := chromedp.Call(ana.ctx, network.ClearBrowserCookies, cdp.Empty{}); err != nil {
		t.Fatal(err)
	}
	ana.open(page)
	if ana.location() != page {
		t.Errorf("sign-in led to %s, not back to %s", ana.location(), page)
	}
	ana.inspect("tool-json", "As JSON")
}

func useAsAnOperator(t *testing.T, s *harness.ConsoleShop, olu *chromium) {
	olu.press("Connect")
	olu.expect("1 call waits for your approval")
	olu.press("Review")
	olu.inspect("approvals", "Refund 60 on order 1001?")

	olu.press("Calls")
	client := s.SignIn(t, harness.NewBrowser(t, "olu"))
	client.Call(t, "fetch_image", fmt.Sprintf(`{"url":%q}`, s.Provider.URL))
	for _, id := range []string{"1002", "0", "1003"} {
		client.Call(t, "get_order", fmt.Sprintf(`{"id":%q}`, id))
	}
	client.Call(t, "check_stock", `{}`)
	testtool.Eventually(t, "the call appears by itself", func() bool { return strings.Contains(olu.text(), "check_stock") })
	olu.inspect("calls", "ana@example.com", "refused by policy", "one replica")
	olu.press("check_stock")
	olu.inspect("call-failed", "503", "Not shown")

	olu.press("Health")
	olu.inspect("health", "failing", s.Backend.Host, "Last load", "memory", "get_order", "refused: unlisted host")
	olu.press("Access")
	olu.submit("#claims", `{"sub": "ana", "role": "support"}`)
	olu.inspect("access", "may use 4 of 5", "rule 2 does not allow it")
	if at, _ := url.Parse(olu.location()); !at.Query().Has("claims") {
		t.Errorf("the view has no URL of its own: %s", at)
	}
	olu.press("Mounts")
	olu.inspect("mounts", "prefix tracker")
	olu.press("Workflows")
	olu.inspect("steps", "customer", "GET /disputes")
}
