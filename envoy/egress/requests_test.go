package egress_test

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/requests"
	"github.com/attache-mcp/attache/internal/testtool"
)

const unlistedRequest = "refused by this server's egress.requests"

func TestRequests(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		backend := harness.NewBackend(t, harness.JSON("{}"))
		port := portOf(backend.Host)
		r := newRig(t, version, strings.ReplaceAll(`
name: shop
egress:
  hosts: ["*.localhost:PORT", moved.localhost]
  connect_to: {"moved.localhost:80": "127.0.0.1:PORT"}
  allow_private: true
  requests:
    - GET /orders/*
    - post /orders/*/refunds
    - GET /files/*/raw/**
    - DELETE /files/*/raw/*
    - GET /exports/*.csv
    - GET /projects/team%2Fapp/**/issues
    - GET /café:list
    - DELETE admin.localhost:PORT/users/*
    - PUT https://admin.localhost:PORT/users/*
    - PATCH moved.localhost/users/*
mounts: [{prefix: none, egress: {hosts: ["*.localhost:PORT"], allow_private: true, requests: []}}]
`, "PORT", port))

		allowed, refused := 0, 0
		for _, c := range []struct{ request, header, want string }{
			{"GET api/orders/7", "", fine},
			{"GET api/orders/7?next=/a/../b%2Fc&payment_method=1", "", fine},
			{"GET api/orders/a%20b..c", "", fine},
			{"POST api/orders/7/refunds", "", fine},
			{"GET api/files/a%20b/raw/x/y%2Fz", "", fine},
			{"DELETE api/files/a/raw/x", "", fine},
			{"GET api/exports/march.csv", "", fine},
			{"GET api/projects/team%2fapp/a/b/issues", "", fine},
			{"GET api/caf%C3%A9:list", "", fine},
			{"DELETE ADMIN/users/7", "", fine},
			{"GET admin/orders/7", "", fine},
			{"PATCH moved/users/7", "", fine},

			{"DELETE api/orders/7", "", "no entry allows DELETE on its path"},
			{"HEAD api/orders/7", "", unlistedRequest},
			{"GET api/orders", "", unlistedRequest},
			{"GET api/orders/", "", unlistedRequest},
			{"GET api/orders/7/", "", unlistedRequest},
			{"GET api//orders/7", "", unlistedRequest},
			{"GET api/Orders/7", "", unlistedRequest},
			{"GET api/orders/7/refunds", "", unlistedRequest},
			{"POST api/orders/7?/refunds", "", unlistedRequest},
			{"GET api/exports/marchxcsv", "", unlistedRequest},
			{"GET api/projects/team/app/a/issues", "", unlistedRequest},
			{"DELETE api/users/7", "", unlistedRequest},
			{"PUT admin/users/7", "", unlistedRequest},
			{"DELETE moved/users/7", "", unlistedRequest},

			{"GET api/orders/..", "", `a "." or ".." segment`},
			{"GET api/orders/.?a", "", `a "." or ".." segment`},
			{"POST api/orders/%2e%2E/refunds", "", `a "." or ".." segment`},
			{"POST api/orders/..;x/refunds", "", `a "." or ".." segment`},
			{"GET api/files/a/raw/../../../users", "", `a "." or ".." segment`},
			{"GET api/files/a/raw/x%2F..%5Cusers", "", `a "." or ".." segment`},
			{"GET api/files/a/raw/%252e%252e/users", "", `a "." or ".." segment`},
			{"GET api/orders/7%2Fcard", "", "encoded slash"},
			{"GET api/orders/7%5ccard", "", "encoded slash"},
			{"GET api/orders/7%252Fcard", "", "encoded slash"},
			{"GET api/files/a%2Fb/raw/x", "", "encoded slash"},
			{"DELETE api/files/a/raw/x%2Fy", "", "encoded slash"},
			{"POST api/orders/7/refunds?a=1&_method=DELETE", "", "another method or path"},
			{"POST api/orders/7/refunds?%5Fm%65thod=DELETE", "", "another method or path"},
			{"POST api/orders/7/refunds", "X-HTTP-Method-Override", "another method or path"},
			{"POST api/orders/7/refunds", "X-HTTP-Method", "another method or path"},
			{"POST api/orders/7/refunds", "X-Method-Override", "another method or path"},
			{"GET api/orders/7", "X-Original-URL", "another method or path"},
			{"POST api/orders/7/refunds", "X_HTTP_Method_Override", fine},
		} {
			method, target, _ := strings.Cut(c.request, " ")
			name, path, _ := strings.Cut(target, "/")
			host := name + ".localhost:" + port
			if name == "moved" {
				host = "moved.localhost"
			}
			request := newRequest(t.Context(), method, "http://"+host+"/"+path, "")
			if c.header != "" {
				request.Header.Set(c.header, "DELETE")
			}
			harness.ExpectContains(t, c.request+": "+outcome(r.as("shop"), request), c.want)
			if requests.Refuses(r.tree.Root.Egress, request) != (c.want != fine) {
				t.Errorf("%s: the stand-in for test cases differs from Envoy", c.request)
			}
			if c.want == fine {
				allowed++
			} else {
				refused++
			}
		}
		received := backend.Received()
		if len(received) != allowed || received[allowed-1].Header.Get("X_HTTP_Method_Override") != "" {
			t.Errorf("want %d requests, and the last without its header: %v", allowed, received)
		}
		expectGet(t, r.as("none"), "http://api.localhost:"+port+"/", unlistedRequest)
		expectGet(t, r.as("shop"), backend.URL+"/users", denied)

		r.expectStat(t, float64(refused+1), "envoy_attache_egress", "server=shop", "verdict=denied")
		r.expectStat(t, float64(allowed), "envoy_attache_egress", "server=shop", "verdict=allowed")
		r.expectStat(t, 1, "envoy_http_downstream_cx_total", "envoy_http_conn_manager_prefix=attache_egress") // a refusal costs no connection
		page := httptest.NewRecorder()
		r.client.Inventory().ServeHTTP(page, nil)
		harness.ExpectContains(t, page.Body.String(), `"status":"denied","last_reason":"unlisted_request","origin":"none"`, `"unlisted_host"`)
	})
}

func TestRequestsArePartOfAServersID(t *testing.T) {
	t.Parallel()
	id := func(keys string) string {
		return envoy.ServerID(configtest.Load(t, "name: a\negress: {hosts: [a.example]"+keys+"}").Root)
	}
	if id(", requests: [GET /a, GET /b]") != id(", requests: [get /b, GET /a, GET /b]") {
		t.Error("the same list in another order has another id")
	}
	if id("") == id(", requests: []") || id(", requests: [GET /a]") == id(", requests: [GET /b]") {
		t.Error("different lists have one id")
	}
}

// The list takes many patterns, each of which must be within what Envoy accepts.
func TestRequestsOfGitHub(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		path, err := testtool.Script("get-github-openapi")
		if err != nil {
			t.Fatal(err)
		}
		document, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var entries []string
		parameter := regexp.MustCompile(`\{[^}]*\}`)
		for path, item := range gjson.GetBytes(document, "paths").ForEach {
			for method := range item.ForEach {
				entries = append(entries, strings.ToUpper(method.Str)+" "+parameter.ReplaceAllString(path.Str, "*"))
			}
		}
		if len(entries) != 1234 {
			t.Fatalf("the document has %d operations", len(entries))
		}
		backend := harness.NewBackend(t, harness.JSON("{}"))
		r := newRig(t, version, fmt.Sprintf("name: github\negress: {hosts: [%q], allow_private: true, requests: %s}", backend.Host, rawjson.Strings(entries)))
		github := r.as("github")
		for i, entry := range entries {
			method, path, _ := strings.Cut(strings.ReplaceAll(entry, "*", url.PathEscape("a b")), " ")
			harness.ExpectContains(t, entry+": "+outcome(github, newRequest(t.Context(), method, backend.URL+path+"?page=2", "")), fine)
			if i%10 == 0 {
				harness.ExpectContains(t, entry+": "+outcome(github, newRequest(t.Context(), method, backend.URL+path+"/x/x/x/x/x/x/x", "")), unlistedRequest)
			}
		}
	})
}
