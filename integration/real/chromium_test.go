//go:build real

package real

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// stepTime ends a step that waits for something that will never come.
const stepTime = 2 * time.Minute

// chromium is one user's browser, with one tab.
type chromium struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	messages []chromedp.ConsoleMessage
}

// newChromium runs a browser until the test ends. It can reach nothing but loopback.
func newChromium(t *testing.T) *chromium {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testtool.Install(t, "get-package", "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1100, 760),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	)...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	// The first action starts the browser, which lives as long as that action's context.
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	c, console := &chromium{t: t, ctx: ctx}, chromedp.Console(ctx)
	go func() {
		for message, err := range console {
			if err != nil {
				return
			}
			c.mu.Lock()
			c.messages = append(c.messages, message)
			c.mu.Unlock()
		}
	}()
	return c
}

// inChromium runs an action, and returns its value.
func inChromium[T any](c *chromium, action chromedp.Action[T]) T {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, stepTime)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		c.t.Fatal(err)
	}
	return value
}

// navigate runs an action that leads to another page, and waits until that has loaded.
func (c *chromium) navigate(action chromedp.Action[chromedp.Void]) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, stepTime)
	defer cancel()
	if _, err := chromedp.RunResponse(ctx, action); err != nil {
		c.t.Fatalf("%v, at %s: %s", err, c.location(), c.text())
	}
}

func (c *chromium) open(address string) {
	c.t.Helper()
	c.navigate(chromedp.Navigate(address))
}

// press clicks the first button or link with this text, and waits for the page that it leads to.
func (c *chromium) press(label string) {
	c.t.Helper()
	c.navigate(chromedp.Click(chromedp.JSPath(fmt.Sprintf(`[...document.querySelectorAll("button, a")].find(e => e.innerText.trim() === %q)`, label))))
}

// fill types into the field that a CSS selector finds.
func (c *chromium) fill(selector, text string) {
	c.t.Helper()
	inChromium(c, chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (c *chromium) location() string { return inChromium(c, chromedp.Location()) }

func (c *chromium) text() string {
	return inChromium(c, chromedp.Evaluate[string]("document.body.innerText"))
}

func (c *chromium) expect(parts ...string) {
	c.t.Helper()
	harness.ExpectContains(c.t, c.text(), parts...)
}

// logIn fills in Keycloak's form, unless it has remembered the user and shown none.
func (c *chromium) logIn(user string) {
	c.t.Helper()
	if !strings.Contains(c.location(), "/realms/") {
		return
	}
	c.fill("#username", user)
	c.fill("#password", keycloakPassword)
	c.navigate(chromedp.Click(chromedp.CSS("#kc-login")))
}

// signIn returns the client with a token for a user of Keycloak's.
func (c *chromium) signIn(endpoint harness.Client, user string) harness.Client {
	c.t.Helper()
	redirect := url.Values{"redirect_uri": {harness.NewBackend(c.t, harness.JSON("{}")).URL + "/callback"}}
	registered := endpoint.PostOAuth(c.t, "register", fmt.Sprintf(`{"client_name":"Editor","redirect_uris":[%q]}`, redirect.Get("redirect_uri")))
	client := harness.OAuthClient{Client: endpoint, ID: registered.Field("client_id")}
	c.open(client.AuthorizeURL(redirect))
	c.press("Allow")
	c.logIn(user)
	answer, _ := url.Parse(c.location()) // it is the browser's own
	return endpoint.As(client.Redeem(c.t, answer.Query().Get("code"), redirect).Field("access_token"))
}

// consoleErrors returns the errors so far of attache's own pages, such as what their content policy refused.
func (c *chromium) consoleErrors() []chromedp.ConsoleMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.messages), func(message chromedp.ConsoleMessage) bool {
		return message.Type != "error" && !message.IsException() || !strings.Contains(message.URL, "/attache/") || strings.Contains(message.URL, "/realms/")
	})
}

// review fails if the page is wider than a phone, and runs checks in dark at a phone's width and in light at a
// desktop's. With ATTACHE_SCREENSHOTS, it also saves the page to that folder, at both widths in both schemes.
func (c *chromium) review(name string, checks ...func(view string)) {
	c.t.Helper()
	type view struct {
		scheme string
		width  int64
	}
	views, folder := []view{{"dark", 375}, {"light", 1100}}, os.Getenv("ATTACHE_SCREENSHOTS")
	checked := slices.Clone(views)
	if folder != "" {
		views = append([]view{{"light", 375}, {"dark", 1100}}, views...)
	}
	for _, view := range views {
		inChromium(c, chromedp.EmulateViewport(view.width, 700))
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}}
		if _, err := chromedp.Call(c.ctx, emulation.SetEmulatedMedia, media); err != nil {
			c.t.Fatal(err)
		}
		if width := inChromium(c, chromedp.Evaluate[int64]("document.documentElement.scrollWidth")); width > view.width {
			c.t.Errorf("the page %s is %d wide in a window of %d", name, width, view.width)
		}
		label := fmt.Sprint(view.scheme, "-", view.width)
		for _, check := range checks {
			if slices.Contains(checked, view) {
				check(label)
			}
		}
		if folder == "" {
			continue
		}
		if err := os.WriteFile(filepath.Join(folder, name+"-"+label+".png"), inChromium(c, chromedp.FullScreenshot(100)), 0o644); err != nil {
			c.t.Fatal(err)
		}
	}
}
