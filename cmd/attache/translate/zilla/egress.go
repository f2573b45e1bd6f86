package zilla

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/native"
)

// server is a binding that does work, and the server of the tool file that it becomes.
type server struct {
	*translator
	native.Mapping
	binding  binding
	admitted *selection
	hosts    []string
	// dials holds where each host:port is really reached.
	dials map[string]string
}

func (s *server) calls(host string) {
	if !slices.Contains(s.hosts, host) {
		s.hosts = append(s.hosts, host)
	}
}

// finish allows the hosts that the binding names. Zilla has no list of its own, and minds no private address.
func (s *server) finish() {
	if len(s.hosts) == 0 {
		return
	}
	at := s.binding.Pos()
	egress := s.In(at, "egress")
	connectTo := egress.Get("connect_to")
	egress.Node.Content = nil
	egress.Set("hosts", native.Texts(at, s.hosts...)).Set("allow_private", native.Bool(at, true)).Set("connect_to", connectTo)
}

var (
	urlParts = regexp.MustCompile(`^(https?)://([^/?#]+)(.*)$`)
	hostPort = regexp.MustCompile(`^(.*):(\d+|\$\{env\.\w+\})$`)
)

// destination is where a chain of exits takes a request.
type destination struct {
	origin string
	// overrides are the headers that an http client on the way sets.
	overrides []foreign.Value
}

// chain is what the bindings behind an exit say, as far as they have been followed.
type chain struct {
	scheme, authority, host, port string
	overrides                     []foreign.Value
	tls                           bool
	// tcp is the binding that dials, if the chain gets that far.
	tcp binding
}

// reach follows an exit for a request to scheme://authority, and allows its host.
func (s *server) reach(from, exit foreign.Value, scheme, authority string) destination {
	c := chain{scheme: scheme}
	c.address(authority)
	s.walk(&c, exit)
	var host, port string
	if c.tcp.role != "" {
		options := c.tcp.Get("options")
		host, port = strings.TrimPrefix(env.Plain(options.Get("host").Text()), "*"), env.Plain(options.Get("port").Text())
	}
	// :scheme is only a header. What goes on the wire depends on whether a tls client is on the way.
	if c.tls {
		scheme = "https"
	} else if scheme == "https" && port != "" && port != "443" {
		c.tcp.Warnf("%s: requests for https://%s go unencrypted, as in Zilla, since no tls client is on the way", c.tcp.Path(), c.authority)
		scheme = "http"
	}
	origin := scheme + "://" + c.authority
	allowed := native.HostOf(origin + "/")
	s.calls(allowed)
	named := c.host + ":" + c.port
	if !hostPort.MatchString(c.authority) {
		named = c.host + ":" + defaultPort(scheme)
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	s.dial(from, named, cmp.Or(host, c.host)+":"+cmp.Or(port, c.port), allowed != "*")
	return destination{origin, c.overrides}
}

func defaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

func (c *chain) address(authority string) {
	c.authority, c.host, c.port = authority, authority, defaultPort(c.scheme)
	if parts := hostPort.FindStringSubmatch(authority); parts != nil {
		c.host, c.port = parts[1], parts[2]
	}
}

// dial records where connections for a host:port go.
func (s *server) dial(from foreign.Value, named, dialled string, fixed bool) {
	earlier, known := s.dials[named]
	switch {
	case known && earlier != dialled:
		from.Errorf("%s cannot be honoured: %s leads to both %s and %s, and attache sends a host to one place", from.Path(), named, earlier, dialled)
	case named != dialled && !fixed:
		from.Errorf("%s cannot be honoured: attache can send a host to %s only if the host is written out", from.Path(), dialled)
	case named != dialled:
		s.In(from.Pos(), "egress").In(from.Pos(), "connect_to").Set(named, native.Text(from.Pos(), dialled))
	}
	if s.dials == nil {
		s.dials = map[string]string{}
	}
	s.dials[named] = dialled
}

func (s *server) walk(c *chain, exit foreign.Value) {
	for _, role := range []string{"http client", "tls client", "tcp client"} {
		b, ok := s.follow(exit)
		if !ok {
			// Zilla's own sys: bindings go where the request says, as does a binding given on its own.
			if exit.IsSet() && !strings.HasPrefix(exit.Text(), "sys:") && s.top.Get("bindings").IsSet() {
				exit.Warnf("%s; requests go to the host that they name", s.unknownExit(exit))
			}
			return
		}
		if b.role != role {
			continue
		}
		s.use(b)
		switch options := b.Get("options"); role {
		case "http client":
			c.httpClient(options.Strict())
		case "tls client":
			c.tlsClient(b, options.Strict())
		default:
			c.tcp = b
			b.Get("routes").Refuse("attache allows the hosts that the file names, and cannot narrow them by address")
			return
		}
		exit = c.exitOf(b)
	}
	if b, ok := s.follow(exit); ok {
		exit.Errorf("%s cannot be honoured: expected http, tls and tcp clients, in that order, found %s", exit.Path(), b.role)
	}
}

func (c *chain) httpClient(options foreign.Value) {
	options.Get("versions").Omit("Envoy chooses the HTTP version")
	for _, header := range options.Get("overrides").Entries() {
		switch {
		case header.Key() == ":authority":
			c.address(env.Plain(header.Text()))
		case strings.HasPrefix(header.Key(), ":"):
			header.Refuse("set it in the route's headers")
		default:
			c.overrides = append(c.overrides, header)
		}
	}
}

func (c *chain) tlsClient(b binding, options foreign.Value) {
	c.tls = true
	const pem = "attache cannot read Zilla's vaults; import the file without it, then set egress.tls"
	for _, key := range []string{"trust", "keys", "signers"} {
		options.Get(key).Refuse(pem)
	}
	b.Get("vault").Omit("attache reads certificates from PEM files")
	if system := options.Get("trustcacerts"); system.IsSet() && !system.Bool() {
		system.Refuse(pem)
	}
	options.Get("alpn").Omit("Envoy chooses the HTTP version")
	if sni := options.Get("sni"); sni.IsSet() && !slices.ContainsFunc(sni.Texts(), func(name string) bool { return env.Plain(name) == c.host }) {
		sni.Refuse("attache verifies a certificate against the request's own host, " + c.host)
	}
}

// exitOf returns the exit of the first route of a client that takes the request, or else its default.
func (c *chain) exitOf(b binding) foreign.Value {
	exit := b.Get("exit")
	for _, route := range slices.Backward(b.Get("routes").Strict().Items()) {
		conditions, to := route.Get("when").Items(), route.Get("exit")
		taken := len(conditions) == 0
		for _, when := range conditions {
			headers := when.Get("headers")
			host, authority, scheme := fits(when.Get("authority"), c.host), fits(headers.Get(":authority"), c.authority, c.host+":"+c.port), fits(headers.Get(":scheme"), c.scheme)
			taken = taken || host && authority && scheme
		}
		if taken {
			exit = to
		}
	}
	if !exit.IsSet() && b.Get("routes").IsSet() {
		b.Errorf("%s has no route for %s, so Zilla would refuse the request", b.Path(), c.authority)
	}
	return exit
}

func fits(pattern foreign.Value, values ...string) bool {
	return !pattern.IsSet() || slices.ContainsFunc(values, func(value string) bool { return match.Match(value, env.Plain(pattern.Text())) })
}
