package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

const (
	// maxDetail is the longest body of a failure that is quoted.
	maxDetail    = 1024
	maxRedirects = 10
	// drainTime is how long a stream may take to end after its response, before it is cut off.
	drainTime = 20 * time.Millisecond
)

var (
	acceptBoth   = []string{"application/json, text/event-stream"}
	acceptEvents = []string{"text/event-stream"}
	contentJSON  = []string{"application/json"}
)

// Client makes the HTTP requests of one session. It follows redirects within the upstream's origin,
// and keeps cookies, which is how a load balancer holds a session to one replica.
type Client struct {
	url       *url.URL
	transport http.RoundTripper
	limits    *config.Limits
	cookies   *cookiejar.Jar
	frozen    atomic.Bool
}

// NewClient returns a client that has no cookies yet.
func NewClient(endpoint *url.URL, transport http.RoundTripper, limits *config.Limits) *Client {
	cookies, _ := cookiejar.New(nil) // it never fails
	return &Client{url: endpoint, transport: transport, limits: limits, cookies: cookies}
}

// FreezeCookies makes the client go on sending the cookies that it has, and take no more.
func (c *Client) FreezeCookies() { c.frozen.Store(true) }

// do takes over the header that it is given.
func (c *Client) do(ctx context.Context, method string, target *url.URL, header http.Header, body []byte) (*http.Response, error) {
	header["Accept"] = acceptBoth
	if method == http.MethodGet {
		header["Accept"] = acceptEvents
	}
	if body != nil {
		header["Content-Type"] = contentJSON
	}
	for redirects := 0; ; redirects++ {
		request := (&http.Request{Method: method, URL: new(*target), Host: target.Host, Header: header.Clone()}).WithContext(ctx)
		if body != nil {
			// Without GetBody, no transport below can send it a second time.
			request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		for _, cookie := range c.cookies.Cookies(target) {
			request.AddCookie(cookie)
		}
		response, err := c.transport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		outbound.Decompress(response)
		if !c.frozen.Load() {
			c.cookies.SetCookies(target, response.Cookies())
		}
		response.Request = &http.Request{Method: method, URL: target} // the transport may have rewritten its own
		target = redirectTarget(response)
		if target == nil || redirects == maxRedirects {
			return response, nil
		}
		drain(response.Body)
		response.Body.Close()
	}
}

// post sends a request, and notes in it what the response's status says.
func (c *Client) post(ctx context.Context, target *url.URL, req *Request) (*http.Response, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	response, err := c.do(ctx, http.MethodPost, target, req.Header, req.Sent)
	if err != nil {
		failure, known := errors.AsType[*outbound.Error](err)
		req.MayHaveRun = !known || failure.Fault == outbound.FaultReset
		return nil, err
	}
	req.Status = response.StatusCode
	req.MayHaveRun = req.Status < 300 || req.Status >= 500 && req.Status != http.StatusServiceUnavailable
	return response, nil
}

// redirectTarget returns where a redirect leads, or nil for a response that is not to be followed.
// Any but 307 and 308 would turn a POST into a GET.
func redirectTarget(response *http.Response) *url.URL {
	switch response.StatusCode {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		if response.Request.Method != http.MethodGet {
			return nil
		}
	default:
		return nil
	}
	target, err := response.Location()
	if err != nil || !sameOrigin(response.Request.URL, target) {
		return nil
	}
	if target.String() == response.Request.URL.String() && len(response.Cookies()) == 0 { // it would only come again
		return nil
	}
	return target
}

// sameOrigin reports whether the credentials meant for one URL may go to another. It allows the move from http to https.
func sameOrigin(from, to *url.URL) bool {
	origin := func(u *url.URL) string { return u.Scheme + ":" + config.PortOf(u) }
	return to.User == nil && strings.EqualFold(from.Hostname(), to.Hostname()) &&
		(origin(from) == origin(to) || origin(from) == "http:80" && origin(to) == "https:443")
}

// openStream makes a GET request for an event stream.
func (c *Client) openStream(ctx context.Context, header http.Header, lastID string) (*http.Response, error) {
	if lastID != "" {
		header.Set("Last-Event-Id", lastID)
	}
	response, err := c.do(ctx, http.MethodGet, c.url, header, nil)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK || !isEventStream(response) {
		defer response.Body.Close()
		return nil, readStatusError(response)
	}
	return response, nil
}

// accepted closes the response to a POST of which only the status matters.
func accepted(response *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return readStatusError(response)
	}
	drain(response.Body)
	return nil
}

// drain lets a stream end by itself, since cutting it off costs an HTTP/1.1 upstream its connection.
func drain(body io.ReadCloser) {
	timer := time.AfterFunc(drainTime, func() { body.Close() })
	defer timer.Stop()
	_, _ = io.CopyN(io.Discard, body, 4096)
}

func isEventStream(response *http.Response) bool {
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// StatusError is an HTTP failure that holds no JSON-RPC response to the request.
type StatusError struct {
	Status int
	// Detail is the body, where that is short.
	Detail string
	// RetryAfter is the wait that the upstream asked for, or zero.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	if e.Status/100 == 3 {
		return fmt.Sprintf("HTTP %d, a redirect that is not followed, since it leaves the origin, loops or would drop the request: "+
			"give upstream.url as the server wants it, trailing slash included", e.Status)
	}
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Status, e.Detail))
}

// Status returns the HTTP status that err reports, or 0.
func Status(err error) int {
	if failure, ok := errors.AsType[*StatusError](err); ok {
		return failure.Status
	}
	return 0
}

func readStatusError(response *http.Response) *StatusError {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxDetail+1)) // the status says enough without it
	return newStatusError(response, body)
}

// newStatusError quotes a body whole or not at all: half of a secret in it could no longer be hidden.
func newStatusError(response *http.Response, body []byte) *StatusError {
	failure := &StatusError{Status: response.StatusCode}
	if len(body) <= maxDetail {
		failure.Detail = strings.ToValidUTF8(string(bytes.TrimSpace(body)), "\ufffd")
	}
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		failure.RetryAfter = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		failure.RetryAfter = max(time.Until(date).Round(time.Second), 0)
	}
	return failure
}
