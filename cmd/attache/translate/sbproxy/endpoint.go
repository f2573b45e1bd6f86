package sbproxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// listener reads the proxy block.
func (t *translator) listener() {
	proxy := t.top.Get("proxy")
	port := proxy.Get("http_bind_port")
	if secure := proxy.Get("https_bind_port"); secure.IsSet() {
		port.Omit("attache has one listener, which is https_bind_port")
		port = secure
		t.endpoint().In(secure.Pos(), "tls").
			Set("cert", t.path(proxy.Get("tls_cert_file"))).Set("key", t.path(proxy.Get("tls_key_file")))
	}
	if host := proxy.Get("bind_address"); host.IsSet() || port.IsSet() {
		address := cmp.Or(host.Text(), "127.0.0.1") + ":" + cmp.Or(port.Text(), "8080")
		t.endpoint().Set("listen", native.Text(port.Pos(), env.Plain(address)))
	}
	proxy.Get("mtls").Refuse("import the file without it, then set endpoint.tls.client_ca")
	ifEnabled(proxy.Get("acme")).Refuse("attache does not obtain certificates; give it tls_cert_file and tls_key_file")
	ifEnabled(proxy.Get("key_management")).Refuse("attache has no virtual keys")
	proxy.Get("admin").Omit("stats are on Envoy's admin address, and /api/egress on --status")
	t.sandboxes(proxy.Get("scripting"))
}

// sandboxes gives both languages the longer of their budgets, since attache has one limit.
func (t *translator) sandboxes(scripting foreign.Value) {
	js, lua := scripting.Get("javascript").Get("sandbox"), scripting.Get("lua").Get("sandbox")
	jsTime, luaTime := js.Get("budget_ms"), lua.Get("max_execution_ms")
	if longest := max(jsTime.Int(), luaTime.Int()); longest > 0 {
		t.limit("script_time", native.Text(scripting.Pos(), fmt.Sprintf("%dms", longest)))
		if shorter := min(jsTime.Int(), luaTime.Int()); shorter > 0 && shorter < longest {
			scripting.Warnf("%s: attache has one time limit for both languages, so each gets %dms", scripting.Path(), longest)
		}
	}
	memory := config.DefaultLimits().ScriptMemory
	for _, megabytes := range []foreign.Value{js.Get("memory_mb"), lua.Get("max_memory_mb")} {
		if wanted := config.Bytes(megabytes.Int()) << 20; wanted >= memory {
			memory = wanted
			t.limit("script_memory", native.Text(megabytes.Pos(), memory.String()))
		} else {
			megabytes.Omit(fmt.Sprintf("script_memory (%s) counts the interpreter too, so the figures do not compare", memory))
		}
	}
	js.Get("stack_kb").Omit("attache's scripts have a fixed call depth")
	if patterns := lua.Get("allow_patterns"); patterns.IsSet() && !patterns.Bool() {
		patterns.Refuse("Lua's patterns are always available, bounded by script_time")
	}
}

func (t *translator) authentication() {
	auth := t.origin.Get("authentication")
	if !auth.IsSet() {
		auth = t.origin.Get("auth")
	}
	tenant := t.origin.Get("tenant_id")
	if auth.Strict().IsSet() {
		switch kind := auth.Get("type").Required(); kind.Text() {
		case "noop":
		case "bearer", "bearer_token":
			t.authType = "bearer"
			t.bearer(auth, tenant)
		case "jwt":
			t.authType = "jwt"
			t.jwt(auth)
		default:
			t.authType = kind.Text()
			auth.Refuse(fmt.Sprintf("attache takes bearer and jwt, and its type is %q", kind.Text()))
		}
	}
	if t.authType != "bearer" {
		tenant.Refuse("a caller's tenant is their tenant_id claim, which only bearer tokens can be given here")
	}
	t.oauth(t.action.Get("oauth"), auth)
}

func (t *translator) bearer(auth, tenant foreign.Value) {
	tokens := t.endpoint().In(auth.Pos(), "auth")
	for i, entry := range auth.Get("tokens").Required().Items() {
		secret, claims := entry, native.Map(entry.Pos()).Set("tenant_id", text(tenant))
		sub := native.Text(entry.Pos(), fmt.Sprintf("token-%d", i+1))
		if entry.IsMap() {
			secret, sub = entry.Get("secret").Required(), cmp.Or(text(entry.Get("key_id")), sub)
			for _, key := range []string{"team", "project", "user", "roles"} {
				claims.Set(key, text(entry.Get(key)))
			}
			entry.Get("tags").Omit("no rule can read it")
			entry.Get("metadata").Omit("no rule can read it")
		}
		if strings.Contains(secret.Text(), "{{") {
			secret.Refuse("attache fills in no {{…}}, and the text itself must not become a token; use ${VARIABLE}")
		}
		token := text(secret)
		if secretStore.MatchString(secret.Text()) {
			token = native.Text(secret.Pos(), t.secret(secret))
		}
		tokens.Append("tokens", native.Map(entry.Pos()).Set("token", token).Set("sub", sub).Set("claims", claims.OrNil()).Node)
	}
}

func (t *translator) jwt(auth foreign.Value) {
	if secret := auth.Get("secret"); secret.IsSet() {
		secret.Refuse("attache verifies tokens with an issuer's public keys; use jwks_url")
		auth.Skip()
		return
	}
	auth.Get("algorithms").Refuse("each key in the issuer's set decides its own algorithm; remove the list if that is enough")
	if claims := auth.Get("roles_claim"); slices.ContainsFunc(claims.Texts(), func(name string) bool { return name != "roles" && name != "role" }) {
		claims.Refuse("attache reads roles from the roles or role claim")
	}
	t.endpoint().In(auth.Pos(), "auth").Set("jwt", native.Map(auth.Pos()).
		Set("issuer", text(auth.Get("issuer").Required())).
		Set("audience", text(auth.Get("audience").Required())).
		Set("jwks", text(auth.Get("jwks_url").Required())).Node)
}

// oauth reads the discovery block. attache derives that document from what it really verifies.
func (t *translator) oauth(oauth, auth foreign.Value) {
	if oauth.IsSet() && t.authType == "" {
		oauth.Refuse("it challenges callers without checking their tokens; add authentication of type jwt")
		return
	}
	for _, server := range oauth.Get("authorization_servers").Items() {
		if server.Text() != auth.Get("issuer").Text() {
			server.Omit("attache publishes only the issuer whose tokens it verifies")
		}
	}
	for _, scope := range oauth.Get("scopes_supported").Items() {
		t.root.In(scope.Pos(), "scopes").Set(scope.Text(), native.Text(scope.Pos(), ""))
	}
}

const decisionEvent = "mcp_governance_decision"

// evidence turns the feed of governance decisions into the audit log.
func (t *translator) evidence() {
	ifEnabled(t.top.Get("session_ledger")).Omit("the audit log, which events turns on, is attache's record of calls")
	events, capture := t.top.Get("events"), t.action.Get("mcp_audit").Get("capture_arguments")
	failClosed := slices.Contains(events.Get("fail_closed").Texts(), decisionEvent)
	types := events.Get("types")
	var problem string
	switch sink := events.Get("sink").Text(); {
	case sink != "file":
		problem = "attache writes its audit log to a file; use sink: file"
	case len(types.Items()) > 0 && !slices.Contains(types.Texts(), decisionEvent):
		problem = "attache records only " + decisionEvent
	default:
		t.audit(events, capture, failClosed)
		return
	}
	if capture.Bool() {
		capture.Omit("there is no audit log to put them in")
	}
	if failClosed {
		events.Refuse(problem)
	} else {
		events.Omit(problem)
	}
}

func (t *translator) audit(events, capture foreign.Value, failClosed bool) {
	for _, kind := range slices.Concat(events.Get("types").Items(), events.Get("fail_closed").Items()) {
		if kind.Text() != decisionEvent {
			kind.Omit("attache records only " + decisionEvent)
		}
	}
	events.Get("queue_capacity").Omit("the audit log's queue has a fixed size")
	t.endpoint().In(events.Pos(), "audit").
		Set("file", t.path(events.Get("path").Required())).
		Set("capture_arguments", flag(capture.Pos(), capture.Bool())).
		Set("fail_closed", flag(events.Pos(), failClosed))
}

// flag returns true, or nothing for a key whose default is false.
func flag(at config.Pos, on bool) *yaml.Node {
	if !on {
		return nil
	}
	return native.Bool(at, true)
}
