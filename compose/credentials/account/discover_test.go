package account_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	discovered = mcpServer + "credentials: {account: {}}" + endpoint

	resourceAt = "https://mcp.example/.well-known/oauth-protected-resource/v1/mcp"
	resource   = `200 {"resource":"https://mcp.example/v1/mcp","authorization_servers":["https://as.example/t"],"scopes_supported":["read"]}`
	metadataAt = "https://as.example/.well-known/oauth-authorization-server/t"
	metadata   = `200 {"issuer":"https://as.example/t","authorization_endpoint":"https://as.example/authorize","token_endpoint":"https://as.example/token",
		"registration_endpoint":"https://as.example/register","code_challenge_methods_supported":["S256"]}`
	upstreamAt = "https://mcp.example/v1/mcp"
)

// web answers by URL. What it has for upstreamAt is that one's challenge.
type web struct {
	service
	documents  map[string]string
	registered int
}

func (w *web) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	documents := map[string]string{resourceAt: resource, metadataAt: metadata}
	maps.Copy(documents, w.documents)
	switch address := r.URL.String(); {
	case address == upstreamAt:
		out.Header().Set("WWW-Authenticate", documents[address])
		respond(out, "401")
	case r.URL.Path == "/token":
		w.service.ServeHTTP(out, r)
	case r.URL.Path == "/register" && documents[address] == "":
		w.registered++
		respond(out, fmt.Sprintf(`201 {"client_id":"client-%d"}`, w.registered))
	default:
		respond(out, cmp.Or(documents[address], "404"))
	}
}

func TestDiscovery(t *testing.T) {
	const usual = "client-1 read https://mcp.example/v1/mcp"
	in := func(at, text, old, fresh string) map[string]string {
		return map[string]string{at: strings.Replace(text, old, fresh, 1)}
	}
	const register = `"registration_endpoint":"https://as.example/register"`
	for want, documents := range map[string]map[string]string{
		usual: nil,
		"client-1 a b https://mcp.example/v1/mcp": {
			upstreamAt: `Bearer error_description="no scope=x", Resource_Metadata="https://mcp.example/meta", scope="a b"`,
			resourceAt: "404", "https://mcp.example/meta": resource,
		},
		"client-1 read https://mcp.example/": {
			resourceAt: "200 <html>", "https://mcp.example/.well-known/oauth-protected-resource": strings.Replace(resource, "v1/mcp", "", 1),
			metadataAt: "404", "https://as.example/t/.well-known/openid-configuration": metadata,
		},
		"client-1  https://mcp.example/v1/mcp": {
			resourceAt: "404", "https://mcp.example/.well-known/oauth-authorization-server": strings.Replace(metadata, "as.example/t", "mcp.example", 1),
		},
		"client-1 read offline_access":                                in(metadataAt, metadata, "{", `{"scopes_supported":["offline_access"],`),
		"https://tools.example/attache/accounts/git/client.json read": in(metadataAt, metadata, register, `"client_id_metadata_document_supported":true`),

		"lets no client register itself": in(metadataAt, metadata, register, `"x":1`),
		"names another issuer":           in(metadataAt, metadata, "as.example/t", "as.example/u"),
		"PKCE":                           in(metadataAt, metadata, "S256", "plain"),
		"is not an https URL":            in(metadataAt, metadata, "https://as.example/authorize", "javascript:alert(1)"),
		"server is not an https URL":     in(resourceAt, resource, "https://as.example", "http://as.example"),
		"which is not upstream.url":      in(resourceAt, resource, "mcp.example/v1/mcp", "mcp.example/v"),
		"does not say how":               {resourceAt: "404"},
		"HTTP 503":                       {resourceAt: "503"},
		`HTTP 403 "closed"`:              {"https://as.example/register": `403 {"error_description":"closed"}`},
	} {
		r := newReplica(t, discovered, state.NewMemory(), (&web{documents: documents}).ServeHTTP)
		address, err := r.Begin(t.Context(), ann)
		sent, _ := url.ParseQuery(strings.TrimPrefix(address, "https://as.example/authorize?"))
		if got := fmt.Sprintln(sent.Get("client_id"), sent.Get("scope"), sent.Get("resource"), err); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARegisteredClientIsSharedUntilAUserDoesNotComeBack(t *testing.T) {
	at := &web{}
	r := newReplica(t, discovered, state.NewMemory(), at.ServeHTTP)
	header := func() http.Header { return r.expect(bob, "Bearer") }
	got := []string{r.connect(ann).Get("client_id"), r.connect(bob).Get("client_id"), r.begin(ann).Get("client_id"), r.begin(ann).Get("client_id")}
	r.credentials.Forget(bob, header())
	header()
	got = append(got, at.form.Get("grant_type"), at.form.Get("client_id"), at.form.Get("resource"))
	if got, want := strings.Join(got, " "), "client-1 client-1 client-1 client-2 refresh_token client-1 "+upstreamAt; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDiscoveryReadsCompressedAnswers(t *testing.T) {
	r := newReplica(t, discovered, state.NewMemory(), composetest.Gzipped((&web{}).ServeHTTP))
	composetest.Expect(t, r.connect(ann).Get("client_id"), "client-1")
}

func TestAClientRegistersForTheMethodThatItTriesFirst(t *testing.T) {
	for offered, want := range map[string]string{
		`"client_secret_post","client_secret_basic"`: "client_secret_basic", `"none","client_secret_post"`: "client_secret_post", `"none"`: "none",
	} {
		at := &web{documents: map[string]string{metadataAt: strings.Replace(metadata, "{", `{"token_endpoint_auth_methods_supported":[`+offered+`],`, 1)}}
		var registered []byte
		newReplica(t, discovered, state.NewMemory(), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/register" {
				registered, _ = io.ReadAll(r.Body)
			}
			at.ServeHTTP(w, r)
		}).begin(ann)
		composetest.Expect(t, rawjson.Text(registered, "token_endpoint_auth_method"), want)
	}
}

func TestAnAnswerMustComeFromTheDiscoveredIssuer(t *testing.T) {
	promising := strings.Replace(metadata, "{", `{"authorization_response_iss_parameter_supported":true,`, 1)
	r := newReplica(t, discovered, state.NewMemory(), (&web{documents: map[string]string{metadataAt: promising}}).ServeHTTP)
	for iss, taken := range map[string]bool{"": false, "&iss=https://as.example/u": false, "&iss=https://as.example/t": true} {
		reply, _ := url.ParseQuery("code=c&state=" + r.begin(ann).Get("state") + iss)
		if err := r.Finish(t.Context(), ann, reply); (err == nil) != taken {
			t.Errorf("with %q: %v", iss, err)
		}
	}
}

// FuzzDiscovery checks that whatever an upstream says, a browser is sent only to an https URL.
func FuzzDiscovery(f *testing.F) {
	f.Add(`Bearer resource_metadata="`+resourceAt+`", scope=a`, resource[4:], metadata[4:])
	f.Fuzz(func(t *testing.T, challenge, resource, metadata string) {
		at := &web{documents: map[string]string{upstreamAt: challenge, resourceAt: "200 " + resource, metadataAt: "200 " + metadata}}
		address, err := newReplica(t, discovered, state.NewMemory(), at.ServeHTTP).Begin(t.Context(), ann)
		if err == nil && !strings.HasPrefix(address, "https://") {
			t.Errorf("the browser is sent to %q", address)
		}
	})
}
