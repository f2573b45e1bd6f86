package rest_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/outbound"
)

func TestWhatIsRetried(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		method, retryOn string
		failure         http.HandlerFunc
		retried         bool
		want            string
	}{
		{"POST", "", fault(outbound.FaultConnect), true, "could not connect to api.test (after 3 attempts)"},
		{"POST", "", fault(outbound.FaultDNS), true, "could not resolve"},
		{"GET", "", fault(outbound.FaultDenied), false, "not in this server's egress.hosts"},
		{"GET", "", fault(outbound.FaultPrivate), false, "private address"},
		{"GET", "", fault(outbound.FaultReset), true, "broke"},
		{"POST", "", fault(outbound.FaultReset), false, "broke"},
		{"POST", "connect_error", fault(outbound.FaultReset), false, "broke"},
		{"POST", "connect_error, timeout", fault(outbound.FaultReset), true, "broke"},
		{"GET", "", hang, true, "the request timed out after 2s"},
		{"PUT", "", hang, true, "timed out"},
		{"POST", "", hang, false, "timed out"},
		{"PATCH", "timeout", hang, true, "timed out"},
		{"GET", "503", hang, false, "timed out"},
		{"GET", "503", fault(outbound.FaultConnect), false, "could not connect"},
		{"GET", "", answer(503, ""), false, "HTTP 503"},
		{"POST", `"503"`, answer(503, "busy"), true, "HTTP 503 Service Unavailable (after 3 attempts): busy"},
		{"GET", `"0503"`, answer(503, ""), true, "after 3 attempts"},
		{"GET", `"+503"`, answer(503, ""), true, "after 3 attempts"},
		{"POST", "503", answer(500, ""), false, "HTTP 500"},
	} {
		synctest.Test(t, func(t *testing.T) {
			retry, want := "max_attempts: 3", 1
			if test.retryOn != "" {
				retry += ", retry_on: [" + test.retryOn + "]"
			}
			if test.retried {
				want = 3
			}
			o := use{http: `{url: /a, timeout: 2s, method: ` + test.method + `, retry: {` + retry + `}}`, handler: test.failure}.run(t)
			o.expectError(t, test.want)
			if len(o.Sent()) != want {
				t.Errorf("%s on [%s], %s: %d requests, want %d", test.method, test.retryOn, test.want, len(o.Sent()), want)
			}
		})
	}
}

func TestAWriteThatTimedOutMayHaveHappened(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		if o := (use{http: `{url: /a, method: POST}`, handler: hang}).run(t); !errors.Is(o.err, context.DeadlineExceeded) || !o.MayHaveWritten {
			t.Errorf("error %v, %+v", o.err, o.Use)
		}
		if o := (use{http: `{url: /a, method: POST}`, handler: fault(outbound.FaultConnect)}).run(t); o.MayHaveWritten || o.Wrote {
			t.Errorf("with no connection: %+v", o.Use)
		}
	})
}

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	t.Parallel()
	o := use{
		defaults: `base_url: "https://api.test", retry: {max_attempts: 2, retry_on: 503}`,
		http:     `{url: /a, retry: {max_attempts: 9}}`, handler: answer(503, ""),
	}.run(t)
	if len(o.waits) != 8 {
		t.Fatalf("waits %v", o.waits)
	}
	for i, wait := range o.waits {
		if longest := min(100*time.Millisecond<<i, 5*time.Second); wait > longest || wait < longest/2 {
			t.Errorf("wait %d is %s, want half to all of %s", i, wait, longest)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		after := func(value string) *outcome {
			return use{
				http:    `{url: /a, method: POST, body: {id: "${call.id}"}, retry: {max_attempts: 2, retry_on: 429}}`,
				handler: inTurn(answer(429, "slow down", "Retry-After", value), answer(200, "1")),
			}.run(t)
		}
		for _, value := range []string{"7", time.Now().Add(7 * time.Second).UTC().Format(http.TimeFormat)} {
			o := after(value)
			o.expectBody(t, "1")
			if !slices.Equal(o.waits, []time.Duration{7 * time.Second}) || o.Lines()[0] != o.Lines()[1] {
				t.Errorf("Retry-After %s: waits %v, sent %q", value, o.waits, o.Lines())
			}
			var kinds []compose.EventKind
			for _, event := range o.events {
				kinds = append(kinds, event.Kind)
			}
			if !slices.Equal(kinds, []compose.EventKind{compose.EventRequest, compose.EventRetry, compose.EventRequest}) || o.events[0].Status != 429 {
				t.Errorf("trace %+v", o.events)
			}
		}
		after("soon").expectBody(t, "1")
		after("61").expectError(t, "in 1m1s, would be past the call's timeout): slow down")
		after("99999999999999999999").expectError(t, "past the call's timeout")
	})
}

func TestARefusedTokenIsRenewedOnce(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		tokens   tokens
		requests int
		works    bool
	}{{tokens{"old", "good"}, 2, true}, {tokens{"old", "older", "good"}, 2, false}, {tokens{"fixed"}, 1, false}} {
		o := use{http: `{url: /a, method: POST}`, credentials: &test.tokens, handler: func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "good" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}}.run(t)
		if len(o.Sent()) != test.requests || (o.err == nil) != test.works {
			t.Errorf("%+v: %d requests, error %v", test, len(o.Sent()), o.err)
		}
	}
}

func TestRedirects(t *testing.T) {
	t.Parallel()
	const first, post = `POST https://api.test/v1/a {"a":1}`, `{url: /a, method: POST, body: {a: 1}, follow_redirects: true}`
	for status, want := range map[int]string{
		301: "GET https://api.test/v1/b", 302: "GET https://api.test/v1/b", 303: "GET https://api.test/v1/b",
		307: `POST https://api.test/v1/b {"a":1}`, 308: `POST https://api.test/v1/b {"a":1}`,
	} {
		use{http: post, handler: inTurn(answer(status, "", "Location", "b"), answer(200, "1"))}.run(t).expectSent(t, first, want)
	}
	use{http: `{url: /a}`, handler: answer(302, "", "Location", "b")}.run(t).expectError(t, "HTTP 302")
	use{http: post, handler: answer(302, "", "Location", "file:///v1")}.run(t).expectError(t, "must begin with http")

	hops := func(count int) http.HandlerFunc {
		return inTurn(append(slices.Repeat([]http.HandlerFunc{answer(307, "", "Location", "b")}, count), answer(200, "1"))...)
	}
	use{http: post, handler: hops(10)}.run(t).expectBody(t, "1")
	use{http: post, handler: hops(11)}.run(t).expectError(t, "10 redirects")
	use{http: post, handler: hops(2), limits: "call_requests: 3"}.run(t).expectBody(t, "1")
	use{http: post, handler: hops(3), limits: "call_requests: 3"}.run(t).expectError(t, "call_requests")
}

const keyedDefaults = `base_url: "https://api.test/v1", headers: {x-key: k}, cookies: {key: k}, query: {key: k}`

func TestKeysStayWithTheirHost(t *testing.T) {
	t.Parallel()
	for next, keeps := range map[string]bool{
		"https://api.test/v1/b": true, "https://API.test:443/b": true,
		"https://other.test/b": false, "http://api.test/b": false, "https://api.test:8443/b": false, "https://sub.api.test/b": false,
	} {
		for _, how := range []struct {
			keys   string
			answer http.HandlerFunc
		}{
			{"follow_redirects: true", answer(307, "", "Location", next)},
			{`repeat: {while: has(response.links.next), with: {url: "${response.links.next}"}}`, answer(200, "", "Link", "<"+next+">; rel=next")},
		} {
			sent := use{
				defaults: keyedDefaults, credentials: &tokens{"k"}, http: `{url: /a, headers: {x-own: k}, ` + how.keys + `}`,
				handler: inTurn(how.answer, answer(200, "")),
			}.run(t).Sent()[1]
			for _, name := range []string{"Authorization", "X-Key", "X-Own", "Cookie"} {
				if (sent.Header[name] != nil) != keeps || !keeps && sent.URL != next {
					t.Errorf("%s to %s: sent %s with %v", how.keys, next, sent.URL, sent.Header)
				}
			}
		}
	}
}

func TestKeysDoNotGoWhereTheCallerSays(t *testing.T) {
	t.Parallel()
	for address, keeps := range map[string]bool{
		"/${args.host}": true, "${args.path}": true, "https://other.test/${args.host}": true, "https://${principal.sub}.test/a": true,
		"${args.url}": false, "https://${args.host}.test/a": false,
	} {
		sent := use{
			defaults: keyedDefaults, credentials: &tokens{"k"}, http: `{url: "` + address + `", headers: {x-own: k}}`,
			args: `{"host":"api","path":"/a","url":"https://api.test/a"}`,
		}.run(t).Sent()[0]
		for _, name := range []string{"Authorization", "X-Key", "Cookie"} {
			if (sent.Header[name] != nil) != keeps || sent.Header["X-Own"] == nil {
				t.Errorf("%s: sent %s with %v", address, sent.URL, sent.Header)
			}
		}
	}
}

func TestPaging(t *testing.T) {
	t.Parallel()
	o := use{
		http: `{url: /a, query: {page: 1, state: open}, repeat: {while: has(response.links.next), with: {url: "${response.links.next}"}, collect: "${response.body}"}}`,
		handler: inTurn(answer(200, "[1, 2]", "Link", `<?page=2>; rel="next"`), answer(200, "[ ]", "Link", `<?page=3&state=x>; rel="next"`),
			answer(200, "[9007199254740993]")),
	}.run(t)
	o.expectBody(t, "[1,2,9007199254740993]")
	o.expectSent(t, "GET https://api.test/v1/a?page=1&state=open", "GET https://api.test/v1/a?page=2&state=open", "GET https://api.test/v1/a?page=3&state=x")

	for next, want := range map[string]string{"/v1/b": "/v1/b", "/b": "/v1/b", "?p=2": "/v1/a?p=2"} {
		use{
			http:    `{url: /a, repeat: {while: has(response.body.next), with: {url: "${response.body.next}"}}}`,
			handler: inTurn(answer(200, `{"next":"`+next+`"}`), answer(200, "{}")),
		}.run(t).expectSent(t, "GET https://api.test/v1/a", "GET https://api.test"+want)
	}
	use{http: `{url: /a, repeat: {while: "false", collect: "${response.body}"}}`}.run(t).expectError(t, "repeat.collect: expected an array")
	use{http: `{url: /a, repeat: {while: response.body.more}}`}.run(t).expectError(t, "repeat.while")
}

func TestPolling(t *testing.T) {
	t.Parallel()
	poll := func(most int, last http.HandlerFunc) *outcome {
		return use{
			http: `{url: /jobs, method: POST, body: {a: 1}, repeat: {while: "!response.body.done", every: 2s, max: ` + strconv.Itoa(most) +
				`, with: {method: GET, url: "/jobs/${response.body.id}"}}}`,
			handler: inTurn(answer(202, `{"id":7,"done":false}`), answer(200, `{"id":7,"done":false}`), last),
		}.run(t)
	}
	o := poll(3, answer(200, `{"done":true}`))
	o.expectBody(t, `{"done":true}`)
	o.expectSent(t, `POST https://api.test/v1/jobs {"a":1}`, "GET https://api.test/v1/jobs/7", "GET https://api.test/v1/jobs/7")
	if !slices.Equal(o.waits, []time.Duration{2 * time.Second, 2 * time.Second}) {
		t.Errorf("waits %v", o.waits)
	}
	poll(2, answer(200, `{"done":true}`)).expectError(t, "more than 2 requests (repeat.max)")
	o = poll(3, answer(500, ""))
	o.expectError(t, "request 3: HTTP 500")
	if !o.Wrote {
		t.Error("the job was started, and that is not reported")
	}
}
