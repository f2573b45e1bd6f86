package harness

import (
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

// Browser keeps cookies, follows redirects and sends forms. It runs no script.
type Browser struct {
	// User is who signs in at a Provider.
	User string
	// Header goes with every request.
	Header http.Header
	// StopAt, where set, is part of a URL to which no redirect is followed. Nor is any to another host than 127.0.0.1.
	StopAt string

	t   testing.TB
	jar http.CookieJar
}

// Page is where a Browser has arrived.
type Page struct {
	URL    *url.URL
	Status int
	Header http.Header
	HTML   string
}

// NewBrowser returns a browser without cookies.
func NewBrowser(t testing.TB, user string) *Browser {
	jar, _ := cookiejar.New(nil) // it does not fail
	return &Browser{User: user, Header: http.Header{}, t: t, jar: jar}
}

// Get opens a URL.
func (b *Browser) Get(address string) Page {
	b.t.Helper()
	return b.open(http.MethodGet, address, nil)
}

// Post sends a form.
func (b *Browser) Post(address string, form url.Values) Page {
	b.t.Helper()
	return b.open(http.MethodPost, address, form)
}

// Press sends the form of the first button with this text, with fields on top of the form's own.
func (b *Browser) Press(page Page, button string, fields url.Values) Page {
	b.t.Helper()
	action, form := page.Form(b.t, button)
	maps.Copy(form, fields)
	return b.Post(action, form)
}

func (b *Browser) open(method, address string, form url.Values) Page {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, address, strings.NewReader(form.Encode()))
	if err != nil {
		b.t.Fatal(err)
	}
	request.Header = http.Header{userHeader: {b.User}, "Content-Type": {"application/x-www-form-urlencoded"}}
	maps.Copy(request.Header, b.Header)
	client := http.Client{Jar: b.jar, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Hostname() != "127.0.0.1" || len(earlier) > 10 || b.StopAt != "" && strings.Contains(next.URL.String(), b.StopAt) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return Page{response.Request.URL, response.StatusCode, response.Header, string(body)}
}

// Location returns where the page redirects to, which is the zero URL if nowhere.
func (p Page) Location() *url.URL {
	location, _ := url.Parse(p.Header.Get("Location")) // net/http has parsed it already
	return location
}

// Text returns what the page says, without its markup.
func (p Page) Text() string {
	document, _ := html.Parse(strings.NewReader(p.HTML)) // reading a string does not fail
	return textOf(document)
}

// Form returns what pressing the first button with this text would send, and where.
func (p Page) Form(t testing.TB, button string) (action string, fields url.Values) {
	t.Helper()
	document, _ := html.Parse(strings.NewReader(p.HTML)) // reading a string does not fail
	for form := range document.Descendants() {
		if form.Data != "form" {
			continue
		}
		fields, pressed := url.Values{}, false
		for node := range form.Descendants() {
			isButton := node.Data == "button" && textOf(node) == button
			if name := attribute(node, "name"); name != "" && (isButton || node.Data == "input") {
				fields.Set(name, attribute(node, "value"))
			}
			pressed = pressed || isButton
		}
		if target, err := p.URL.Parse(attribute(form, "action")); pressed && err == nil {
			return target.String(), fields
		}
	}
	t.Fatalf("no form has the button %q, on HTTP %d: %s", button, p.Status, p.Text())
	return "", nil
}

func textOf(root *html.Node) string {
	var words []string
	for node := range root.Descendants() {
		if node.Type == html.TextNode {
			words = append(words, strings.Fields(node.Data)...)
		}
	}
	return strings.Join(words, " ")
}

func attribute(node *html.Node, name string) string {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}
