package sbproxy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/native"
)

// server is one entry of federated_servers, and the mount that it becomes.
type server struct {
	entry foreign.Value
	mount native.Mapping
	// given is sbproxy's name for it, which rules use. name differs where that is invalid or taken.
	given, name string
	kind        string
	// always is whether every name has the prefix, and not only those that clash.
	always bool
	// hosts are the egress entries that its requests need.
	hosts []string
}

func (s *server) calls(host string) {
	if !slices.Contains(s.hosts, host) {
		s.hosts = append(s.hosts, host)
	}
}

func (t *translator) server(entry foreign.Value) *yaml.Node {
	at := entry.Pos()
	s := &server{
		entry: entry, mount: native.Map(at),
		kind:   entry.Get("type").OneOf("mcp", "openapi", "local"),
		always: entry.Get("namespace").OneOf("on_collision", "always") == "always",
	}
	t.servers = append(t.servers, s)
	t.name(s)
	s.mount.Set("status", text(entry.Get("status"))).Set("timeout", duration(entry.Get("timeout")))
	entry.Get("approved_by").Omit("it is a note for people; keep it as a comment")
	entry.Get("approved_at").Omit("it is a note for people; keep it as a comment")
	switch s.kind {
	case "local":
		t.local(s)
	case "openapi":
		t.openAPI(s)
	default:
		t.upstream(s)
	}
	if s.kind != "openapi" {
		entry.Get("headers").Refuse("only a server of type openapi takes headers")
	}
	t.runAsUser(s)
	t.egress(s)
	return s.mount.Node
}

var variableDefault = regexp.MustCompile(`(\$\{\w+):-[^}]*\}`)

func (t *translator) name(s *server) {
	source, origin := s.entry.Get("prefix"), s.entry.Get("origin").Required()
	s.given = source.Text()
	if !source.IsSet() {
		host := variableDefault.ReplaceAllString(origin.Text(), "$1}") // a default may be a URL itself
		if _, rest, ok := strings.Cut(host, "://"); ok {
			host = rest
		}
		host, _, _ = strings.Cut(host, "/")
		source, s.given = origin, strings.NewReplacer(".", "_", ":", "_").Replace(host)
	}
	s.name = t.names.Take(env.ReplaceAllString(s.given, "$1"))
	if s.name != s.given {
		source.Warnf("%s: this server is called %q, since a name is written out, unique, and made of letters, digits, _ and -; set prefix to choose", source.Path(), s.name)
		t.renamed = append(t.renamed, renaming{s.given, s.name})
	}
	at := source.Pos()
	s.mount.Set("prefix", native.Text(at, s.name)).Set("separator", native.Text(at, "."))
	if !s.always {
		s.mount.Set("prefix_when", native.Text(at, "clash"))
	}
	if s.kind == "mcp" {
		s.mount.Set("uri_format", native.Text(at, "{prefix}/{uri}"))
	}
}

// originURL returns a server's origin as a URL. A variable that begins it is taken to hold the scheme too.
func originURL(origin foreign.Value, path string) string {
	url := env.Plain(origin.Text())
	if strings.Contains(url, "://") || strings.HasPrefix(url, "${env.") {
		return url
	}
	return "https://" + url + path
}

func (t *translator) upstream(s *server) {
	entry := s.entry
	upstream := s.mount.In(entry.Pos(), "upstream")
	switch entry.Get("transport").OneOf("streamable_http", "sse", "stdio") {
	case "stdio":
		command := entry.Get("command").Required()
		upstream.Append("command", text(command))
		for _, argument := range entry.Get("args").Items() {
			upstream.Append("command", native.Text(argument.Pos(), env.Plain(argument.Text())))
		}
		upstream.Set("dir", t.paths.Add(command.Pos(), t.folderOf("."), "."))
	default:
		origin := entry.Get("origin")
		url := originURL(origin, "/mcp")
		upstream.Set("url", native.Text(origin.Pos(), url))
		s.calls(native.HostOf(url))
	}
	protocol := entry.Get("protocol")
	pinned := protocol.IsSet() && protocol.Text() != "auto"
	if pinned {
		upstream.Set("protocol", native.Text(protocol.Pos(), env.Plain(protocol.Text())))
	}
	if downgrade := entry.Get("downgrade"); downgrade.OneOf("warn", "block") == "block" && !pinned {
		downgrade.Refuse("attache does not remember an upstream's earlier revisions; pin one with protocol")
	} else if !pinned {
		downgrade.Omit("attache does not remember an upstream's earlier revisions")
	}
	upstream.Set("list_ttl", duration(t.action.Get("refresh_interval"))).Set("timeout", duration(t.action.Get("upstream_timeout")))
}

// egress translates the policy of a server whose requests are all known.
func (t *translator) egress(s *server) {
	policy := s.entry.Get("egress").Strict()
	switch {
	case len(s.hosts) == 0:
		policy.Omit("this server makes no HTTP request")
		return
	case !policy.IsSet() && s.kind == "local":
		policy.Errorf("%s is required: this server's tools make HTTP requests", policy.Path())
	case !policy.IsSet():
		policy, t.sharesEgress = t.action.Get("egress").Strict(), true
	}
	at := policy.Pos()
	egress := s.mount.In(at, "egress")
	hosts, suffixes, private := policy.Get("hosts"), policy.Get("suffixes"), policy.Get("allow_private")
	policy.Get("scope").Omit("attache's egress inventory names the server")
	if policy.Get("mode").OneOf("allow_by_default", "deny_by_default", "enforce") == "allow_by_default" {
		for _, list := range []foreign.Value{hosts, suffixes} {
			list.Omit("sbproxy checks nothing without mode: deny_by_default")
		}
		if slices.Contains(s.hosts, "*") {
			s.hosts = []string{"*"}
		}
		egress.Set("hosts", native.Texts(at, s.hosts...)).Set("allow_private", native.Bool(at, true))
		return
	}
	allowed := native.List(at)
	allow := func(entry foreign.Value, host string) {
		if strings.Contains(entry.Text(), "*") {
			entry.Omit("sbproxy matches hosts exactly, so this allows nothing; use suffixes")
		} else if !slices.ContainsFunc(allowed.Content, func(n *yaml.Node) bool { return n.Value == host }) {
			allowed.Content = append(allowed.Content, native.Text(entry.Pos(), host))
		}
	}
	for _, host := range hosts.Items() {
		allow(host, anyPort(env.Plain(host.Text())))
	}
	for _, suffix := range suffixes.Items() {
		apex := anyPort(env.Plain(strings.TrimPrefix(suffix.Text(), ".")))
		allow(suffix, apex)
		allow(suffix, "*."+apex)
	}
	if endpoint := s.entry.Get("upstream_auth").Get("token_endpoint"); endpoint.IsSet() && s.entry.Get("run_as_user_auth").Bool() {
		// sbproxy gates this request apart from the server's own.
		if host := native.HostOf(env.Plain(endpoint.Text())); host != "*" {
			allow(endpoint, host)
		}
	}
	egress.Set("hosts", allowed).Set("allow_private", flag(private.Pos(), private.Bool()))
}

var bareIPv6 = regexp.MustCompile(`^[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*$`)

func anyPort(host string) string {
	if bareIPv6.MatchString(host) {
		host = "[" + host + "]"
	}
	return host + ":*"
}

func (t *translator) runAsUser(s *server) {
	enabled, auth := s.entry.Get("run_as_user_auth"), s.entry.Get("upstream_auth").Strict()
	switch {
	case !enabled.Bool():
		auth.Omit("it has no effect without run_as_user_auth: true")
		return
	case s.kind == "local" || len(s.hosts) == 0:
		enabled.Refuse("local and stdio servers take no credentials")
		auth.Skip()
		return
	case t.authType == "":
		enabled.Refuse("it serves only callers who have authenticated, and this origin has no authentication")
	case t.authType == "bearer":
		enabled.Warnf("%s: sbproxy turns away callers who share a key, whereas attache takes each bearer token for one caller", enabled.Path())
	}
	if !auth.Required().IsSet() {
		return
	}
	at := auth.Pos()
	switch auth.Get("type").Required().OneOf("service_credential", "token_exchange", "per_user_credential") {
	case "service_credential":
		reference := auth.Get("credential_ref").Required()
		s.mount.In(at, "credentials").In(at, "headers").Set("authorization", native.Text(reference.Pos(), "Bearer "+t.secret(reference)))
	case "token_exchange":
		t.tokenExchange(s, auth)
	default:
		auth.Refuse("attache has no store of per-user secrets; import the file without it, then set credentials.lookup")
	}
}

func (t *translator) tokenExchange(s *server, auth foreign.Value) {
	at, endpoint := auth.Pos(), auth.Get("token_endpoint").Required()
	s.calls(native.HostOf(env.Plain(endpoint.Text())))
	exchange := s.mount.In(at, "credentials").In(at, "token_exchange").
		Set("token_url", text(endpoint)).Set("audience", text(auth.Get("audience").Required()))
	if scope := auth.Get("scope"); scope.IsSet() {
		exchange.Set("scopes", native.Texts(scope.Pos(), strings.Fields(env.Plain(scope.Text()))...))
	}
	// sbproxy presents the reference itself as the client's id.
	reference := auth.Get("client_credential_ref")
	exchange.Set("client_id", cmp.Or(text(reference), native.Text(at, s.name)))
	if reference.IsSet() {
		exchange.Set("client_secret", native.Text(reference.Pos(), t.secret(reference)))
	}
}

var (
	secretStore = regexp.MustCompile(`^(env:|file:|secret:|[a-z][a-z0-9]*://)`)
	envRef      = regexp.MustCompile(`^(?:env:|vault://env/)?([A-Za-z_][A-Za-z0-9_]*)$`)
)

// secret returns the placeholder for a reference to a secret.
func (t *translator) secret(reference foreign.Value) string {
	written := reference.Text()
	path, isFile := strings.CutPrefix(written, "file:")
	switch match := envRef.FindStringSubmatch(written); {
	case match != nil:
		return "${env." + match[1] + "}"
	case written != "" && env.FindString(written) == written:
		return env.Plain(written)
	case isFile && filepath.IsAbs(path):
		return fmt.Sprintf("${file:%s}", filepath.Clean(path))
	case isFile:
		return fmt.Sprintf("${file:%s}", filepath.Join(t.folderOf(path), path))
	}
	reference.Refuse("attache reads a secret from env:NAME or file:PATH")
	return ""
}
