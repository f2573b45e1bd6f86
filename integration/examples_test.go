package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The mocks in this file answer in the shapes that each API documents. None has been compared
// with the real service.

// exampleToken is every example's credential.
const exampleToken = "token-for-examples"

// exampleRun serves a file of examples/, as it is, with the API that prefix names pointed at a mock.
func exampleRun(t *testing.T, name, prefix string, routes map[string]http.HandlerFunc) (*harness.Gateway, *harness.Backend) {
	t.Helper()
	mux := http.NewServeMux()
	for pattern, handler := range routes {
		mux.Handle(pattern, handler)
	}
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		if _, password, _ := r.BasicAuth(); password != exampleToken && r.Header.Get("Authorization") != "Bearer "+exampleToken {
			http.Error(w, "no credentials", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
	file, err := filepath.Abs(filepath.Join("..", "examples", name+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	env := []string{"ALLOW_PRIVATE=true", prefix + "_HOST=" + backend.Host, prefix + "_URL=" + backend.URL}
	for _, suffix := range []string{"_TOKEN", "_KEY", "_SECRET"} {
		env = append(env, prefix+suffix+"="+exampleToken)
	}
	return harness.Setup{File: file, Command: harness.Command{Env: env}}.Run(t), backend
}

func exampleAnswer(w http.ResponseWriter, status int, format string, args ...any) {
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}

func TestExampleGitHubPulls(t *testing.T) {
	t.Parallel()
	page := func(w http.ResponseWriter, r *http.Request) {
		number := len(r.URL.Query().Get("page")) + 1 // no page, then "2", then "03"
		if next := map[int]string{1: "2", 2: "03"}[number]; next != "" {
			w.Header().Set("Link", fmt.Sprintf(`<http://%s/repositories/9/pulls?state=open&per_page=100&page=%s>; rel="next", <http://%[1]s/x>; rel="last"`, r.Host, next))
		}
		exampleAnswer(w, 200, `[{"id":1,"html_url":"https://github.com/o/r/pull/%d","number":%[1]d,"state":"open","title":"Fix","user":{"login":"a"},"body":null}]`, number)
	}
	gateway, backend := exampleRun(t, "github-pulls", "GITHUB", map[string]http.HandlerFunc{
		"GET /repos/o/r/pulls":      page,
		"GET /repositories/9/pulls": page,
		"GET /repos/o/old/pulls":    http.RedirectHandler("/repositories/9/pulls", http.StatusMovedPermanently).ServeHTTP,
		"/": func(w http.ResponseWriter, _ *http.Request) {
			exampleAnswer(w, 404, `{"message":"Not Found","status":"404"}`)
		},
	})
	var pulls []string
	for number := 1; number <= 3; number++ {
		pulls = append(pulls, fmt.Sprintf(`{"html_url":"https://github.com/o/r/pull/%d","number":%[1]d,"state":"open","title":"Fix"}`, number))
	}
	want := "[" + strings.Join(pulls, ",") + "]"
	for era, structured := range map[string]string{harness.Modern: want, harness.Legacy: `{"result":` + want + `}`} {
		reply := gateway.In(t, era).Call(t, "list_pull_requests", `{"owner":"o","repo":"r"}`)
		reply.ExpectText(t, want)
		if reply.Get("result", "structuredContent") != structured {
			t.Errorf("%s: %s", era, reply)
		}
	}
	if got := backend.Received(); got[0].URI != "/repos/o/r/pulls?state=open&per_page=100" || got[1].URI != "/repositories/9/pulls?state=open&per_page=100&page=2" {
		t.Errorf("requests %v", got)
	}
	gateway.Call(t, "list_pull_requests", `{"owner":"o","repo":"old"}`).ExpectText(t, want)
	gateway.Call(t, "list_pull_requests", `{"owner":"o","repo":"none"}`).ExpectFailure(t, "HTTP 404", `"Not Found"`)
}

func TestExampleStripeRefund(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	gateway, backend := exampleRun(t, "stripe-refund", "STRIPE", map[string]http.HandlerFunc{
		"POST /v1/refunds": func(w http.ResponseWriter, r *http.Request) {
			switch {
			case requests.Add(1) == 1:
				exampleAnswer(w, 429, `{"error":{"code":"rate_limit","type":"invalid_request_error"}}`)
			case r.PostFormValue("payment_intent") == "pi_done":
				exampleAnswer(w, 400, `{"error":{"code":"charge_already_refunded","type":"invalid_request_error"}}`)
			default:
				exampleAnswer(w, 200, `{"id":"re_1","object":"refund","amount":%s,"charge":"ch_1","currency":"usd","status":"succeeded"}`, r.PostFormValue("amount"))
			}
		},
	})
	reply := gateway.Call(t, "refund_payment", `{"payment_intent":"pi_1","amount":1000}`)
	reply.ExpectText(t, "Refund re_1 of 1000 (usd): succeeded")
	if got := reply.Get("result", "structuredContent"); got != `{"id":"re_1","amount":1000,"currency":"usd","status":"succeeded"}` {
		t.Errorf("structuredContent %s", got)
	}
	gateway.Call(t, "refund_payment", `{"payment_intent":"pi_done"}`).ExpectFailure(t, "HTTP 400", "charge_already_refunded")

	var keys []string
	for _, request := range backend.Received() {
		keys = append(keys, request.Header.Get("Idempotency-Key"))
	}
	if len(keys) != 3 || keys[0] != keys[1] || keys[1] == keys[2] {
		t.Fatalf("idempotency keys %q, want one for both attempts and another for the next call", keys)
	}
	if got := backend.Received()[1].Body; got != "payment_intent=pi_1&amount=1000&"+url.QueryEscape("metadata[call_id]")+"="+keys[0] {
		t.Errorf("form %s", got)
	}
}

func TestExampleSlackMessage(t *testing.T) {
	t.Parallel()
	gateway, backend := exampleRun(t, "slack-message", "SLACK", map[string]http.HandlerFunc{
		"POST /api/chat.postMessage": func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); rawjson.Text(body, "channel") != "C1" {
				exampleAnswer(w, 200, `{"ok":false,"error":"channel_not_found"}`)
				return
			}
			exampleAnswer(w, 200, `{"ok":true,"channel":"C1","ts":"1700000000.000100","message":{"type":"message"}}`)
		},
	})
	gateway.Call(t, "post_message", `{"channel":"C1","text":"say \"hi\""}`).ExpectText(t, `{"channel":"C1","ts":"1700000000.000100"}`)
	gateway.Call(t, "post_message", `{"channel":"C2","text":"hi"}`).ExpectFailure(t, "not ok", "channel_not_found")
	if got := backend.Received(); len(got) != 2 || got[0].Body != `{"channel":"C1","text":"say \"hi\""}` {
		t.Errorf("requests %v", got)
	}
}

func TestExampleGraphQL(t *testing.T) {
	t.Parallel()
	gateway, backend := exampleRun(t, "graphql-issues", "GITHUB", map[string]http.HandlerFunc{
		"POST /graphql": func(w http.ResponseWriter, r *http.Request) {
			const page = `{"data":{"repository":{"issues":{"nodes":[{"number":%d}],"pageInfo":{"hasNextPage":%t,"endCursor":"Y3Vy"}}}}}`
			switch body, _ := io.ReadAll(r.Body); {
			case rawjson.Text(body, "variables", "repo") != "r":
				exampleAnswer(w, 200, `{"data":{"repository":null},"errors":[{"type":"NOT_FOUND","path":["repository"]}]}`)
			case rawjson.Text(body, "variables", "after") == "":
				exampleAnswer(w, 200, page, 1, true)
			default:
				exampleAnswer(w, 200, page, 2, false)
			}
		},
	})
	gateway.Call(t, "list_open_issues", `{"owner":"o","repo":"r","labels":["bug"]}`).ExpectText(t, `[{"number":1},{"number":2}]`)
	harness.ExpectContains(t, backend.Received()[1].Body, `query ($owner: String!`, `"variables":{"owner":"o","repo":"r","labels":["bug"],"after":"Y3Vy"}`)
	gateway.Call(t, "list_open_issues", `{"owner":"o","repo":"none"}`).ExpectFailure(t, "NOT_FOUND")
}

func TestExampleStartAndPoll(t *testing.T) {
	t.Parallel()
	var polls atomic.Int32
	gateway, _ := exampleRun(t, "start-and-poll", "REPLICATE", map[string]http.HandlerFunc{
		"POST /v1/predictions": func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			exampleAnswer(w, 201, `{"id":%s,"status":"starting","output":null,"error":null}`, []byte(rawjson.Get(body, "version")))
		},
		"GET /v1/predictions/good": func(w http.ResponseWriter, _ *http.Request) {
			if polls.Add(1) == 1 {
				exampleAnswer(w, 200, `{"id":"good","status":"processing","output":null,"error":null}`)
				return
			}
			exampleAnswer(w, 200, `{"id":"good","status":"succeeded","output":["hello"],"error":null}`)
		},
		"GET /v1/predictions/bad": harness.JSON(`{"id":"bad","status":"failed","output":null,"error":"out of memory"}`),
	})
	gateway.Call(t, "run_model", `{"version":"good","input":{"prompt":"hi"}}`).ExpectText(t, `{"id":"good","output":["hello"]}`)
	gateway.Call(t, "run_model", `{"version":"bad","input":{}}`).ExpectFailure(t, `step "poll"`, "out of memory", "Already written, and not undone: start")
}

func TestExampleFindOrCreate(t *testing.T) {
	t.Parallel()
	var known sync.Map
	gateway, backend := exampleRun(t, "find-or-create", "STRIPE", map[string]http.HandlerFunc{
		"GET /v1/customers": func(w http.ResponseWriter, r *http.Request) {
			data := ""
			if _, ok := known.Load(r.FormValue("email")); ok {
				data = `{"id":"cus_1","object":"customer"}`
			}
			exampleAnswer(w, 200, `{"object":"list","url":"/v1/customers","has_more":false,"data":[%s]}`, data)
		},
		"POST /v1/customers": func(w http.ResponseWriter, r *http.Request) {
			known.Store(r.PostFormValue("email"), true)
			exampleAnswer(w, 200, `{"id":"cus_1","object":"customer"}`)
		},
	})
	gateway.Call(t, "ensure_customer", `{"email":"a+b@example.com"}`).ExpectText(t, `{"id":"cus_1","created":true}`)
	gateway.Call(t, "ensure_customer", `{"email":"a+b@example.com"}`).ExpectText(t, `{"id":"cus_1","created":false}`)
	if _, ok := known.Load("a+b@example.com"); !ok || len(backend.Received()) != 3 {
		t.Errorf("requests %v", backend.Received())
	}
}

func TestExampleOrderSummary(t *testing.T) {
	t.Parallel()
	// The customer and both products are answered only once all three have been asked for.
	var asked atomic.Int32
	all := make(chan struct{})
	together := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if asked.Add(1) == 3 {
				close(all)
			}
			select {
			case <-all:
				io.WriteString(w, body)
			case <-time.After(5 * time.Second):
				exampleAnswer(w, 500, "%s was requested alone", r.URL.Path)
			}
		}
	}
	const (
		api   = "GET /wp-json/wc/v3"
		guest = `{"id":8,"number":"8","status":"pending","currency":"USD","total":"1.00","customer_id":0,"line_items":[{"product_id":3}]}`
	)
	gateway, _ := exampleRun(t, "order-summary", "SHOP", map[string]http.HandlerFunc{
		api + "/orders":      harness.JSON("[" + guest + "]"),
		api + "/orders/7":    harness.JSON(`{"id":7,"status":"processing","currency":"USD","total":"29.35","customer_id":5,"line_items":[{"product_id":1},{"product_id":2}]}`),
		api + "/orders/8":    harness.JSON(guest),
		api + "/customers/5": together(`{"id":5,"email":"buyer@example.com"}`),
		api + "/products/1":  together(`{"id":1,"name":"Mug","price":"9.35","stock_status":"instock","description":"<p>…</p>"}`),
		api + "/products/2":  together(`{"id":2,"name":"Cap","price":"20","stock_status":"outofstock"}`),
	})
	gateway.Call(t, "order_summary", `{"id":7}`).ExpectText(t, `{"id":7,"status":"processing","total":"29.35 USD","customer":"buyer@example.com",`+
		`"products":[{"name":"Mug","price":"9.35","stock_status":"instock"},{"name":"Cap","price":"20","stock_status":"outofstock"}]}`)

	var keys []string
	for key := range rawjson.Members([]byte(gateway.Call(t, "order_summary", `{"id":8}`).Text())) {
		keys = append(keys, key)
	}
	if !slices.Equal(keys, []string{"id", "status", "total", "products_error"}) {
		t.Errorf("a guest's order of a deleted product has %q", keys)
	}
	harness.ExpectContains(t, gateway.Request(t, "resources/list", `{}`).String(), `{"uri":"order://8","name":"Order 8","mimeType":"application/json"}`)
	gateway.Request(t, "resources/read", `{"uri":"order://8"}`).ExpectText(t, guest)
	harness.ExpectContains(t, gateway.Request(t, "prompts/get", `{"name":"apologise","arguments":{"id":"7","tone":"formal"}}`).String(), "draft a formal apology")
}
