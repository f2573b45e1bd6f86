package main

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// catalogs are the backend's documents, by name.
var catalogs = map[string][]byte{"small": catalog(1 << 10), "large": catalog(100 << 10)}

// catalog returns at least size bytes of JSON like an API's, with many short strings.
func catalog(size int) []byte {
	out := []byte(`{"items":[`)
	for i := 0; len(out) < size; i++ {
		out = fmt.Appendf(rawjson.AppendComma(out), `{"id":%d,"name":"Item %[1]d","price":%[1]d.25,"in_stock":true,"tags":["tools","garden"],`+
			`"seller":{"id":"s-%[1]d","country":"NL"},"description":"A sturdy thing for everyday use, with a two-year warranty."}`, i)
	}
	return append(out, "]}"...)
}

// backend is the REST API, an MCP server that gives the same documents, and the issuer's keys.
func backend(jwks string) http.Handler {
	const cacheable = `"ttlMs":3600000,"cacheScope":"public"`
	results := map[string][]byte{}
	for name, document := range catalogs {
		results[name] = fmt.Appendf(nil, `"content":[{"type":"text","text":%s}]`, rawjson.String(string(document)))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /jwks.json", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, []byte(jwks)) })
	// The second sorts after all of GitHub's paths, so Envoy tries every pattern before it finds it.
	for _, pattern := range []string{"GET /catalogs/{id}", "GET /zone/catalogs/{id}"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { writeJSON(w, catalogs[r.PathValue("id")]) })
	}
	mux.HandleFunc("POST /mcp", func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body) // a broken one gets a wrong answer, which fails the run
		var members []byte
		switch r.Header.Get("Mcp-Method") {
		case mcp.MethodDiscover:
			members = fmt.Appendf(nil, `"supportedVersions":[%q],"capabilities":{"tools":{}},%s`, harness.Modern, cacheable)
		case mcp.MethodListTools:
			members = []byte(`"tools":[{"name":"tool_0","inputSchema":{"type":"object"}}],` + cacheable)
		case mcp.MethodCallTool:
			members = results[rawjson.Text(request, "params", "arguments", "id")]
		default:
			http.NotFound(w, r)
			return
		}
		writeJSON(w, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete",`, rawjson.Get(request, "id")), members, []byte("}}"))
	})
	return mux
}

func writeJSON(w http.ResponseWriter, parts ...[]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for _, part := range parts {
		_, _ = w.Write(part)
	}
}

// issue returns an RS256 token, as most identity providers sign them, and the keys that verify it.
func issue() (token, jwks string, err error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", "", err
	}
	public, err := jwk.Import(private.Public())
	if err != nil {
		return "", "", err
	}
	claims := fmt.Appendf(nil, `{"iss":"https://id.example.com","aud":%q,"sub":"ada","role":"support","scope":"catalogs:read","exp":%d}`,
		harness.Audience, time.Now().Add(24*time.Hour).Unix())
	signed, signErr := jws.Sign(claims, jws.WithKey(jwa.RS256(), private))
	key, keyErr := json.Marshal(public)
	return string(signed), fmt.Sprintf(`{"keys":[%s]}`, key), errors.Join(signErr, keyErr)
}
