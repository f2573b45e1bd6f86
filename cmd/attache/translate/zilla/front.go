package zilla

import (
	"cmp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/native"
)

// hop is a binding, and the route by which it reaches the next. The route is absent for its default exit.
type hop struct {
	binding
	route foreign.Value
}

// front reads how clients reach the entry point, and returns the binding that answers them.
func (t *translator) front(entry binding) binding {
	if entry.role != "mcp server" {
		return entry
	}
	t.use(entry)
	for _, guard := range entry.Get("options").Strict().Get("authorization").Entries() {
		t.useGuard(guard)
		expectBearer(guard.Get("credentials"))
	}
	entry.Get("options").Get("elicitation").Omit("attache relays an upstream's questions as they are")
	entry.Get("options").Get("timeout").Omit("attache's own timeouts apply")
	if http, ok := t.leadingTo(entry, "http server"); ok {
		t.httpServer(http)
		t.listener(http.binding)
	}
	exit := entry.Get("exit")
	if routes := entry.Get("routes").Strict().Items(); len(routes) > 0 {
		for _, route := range routes[1:] {
			route.Refuse("an mcp server leads to one binding; put an mcp proxy behind it")
		}
		exit = routes[0].Get("exit")
		t.require(t.root, routes[0].Get("guarded"))
	}
	next, ok := t.follow(exit.Required())
	if !ok && exit.IsSet() {
		exit.Errorf("%s", t.unknownExit(exit))
	}
	return next
}

// leadingTo returns the first binding of a role that has an exit to target.
func (t *translator) leadingTo(target binding, role string) (hop, bool) {
	leads := func(v foreign.Value) bool {
		next, ok := t.follow(v.Get("exit"))
		return ok && next.Key() == target.Key()
	}
	for _, b := range t.bindings {
		if b.role != role {
			continue
		}
		routes := b.Get("routes").Items()
		if at := slices.IndexFunc(routes, leads); at >= 0 {
			return hop{b, routes[at]}, true
		}
		if leads(b.Value) {
			return hop{b, b.None()}, true
		}
	}
	return hop{}, false
}

// enter takes in one hop, with its guards, and leaves out the binding's other ways.
func (t *translator) enter(h hop) {
	t.use(h.binding)
	for _, route := range h.Get("routes").Items() {
		switch {
		case route.Path() == h.route.Path():
		case route.Get("exit").Text() == h.route.Get("exit").Text() && guardsMore(route, h.route):
			route.Refuse("attache serves one route to the MCP endpoint, the first, which lacks this one's guard; remove one of them")
		default:
			route.Omit("attache serves one route, the first to the MCP endpoint")
		}
	}
	if h.route.Strict().IsSet() {
		h.Get("exit").Omit("attache serves one route, the first to the MCP endpoint")
	}
	t.require(t.root, h.route.Get("guarded"))
}

func (t *translator) httpServer(http hop) {
	t.enter(http)
	for i, when := range http.route.Get("when").Items() {
		if i > 0 {
			when.Omit("attache serves one path, that of the first condition")
			continue
		}
		headers := when.Get("headers")
		headers.Get(":scheme").Skip() // the listener decides it
		headers.Get(":authority").Omit("attache does not route by host")
		if path := headers.Get(":path"); path.IsSet() && strings.TrimRight(path.Text(), "/*") != "" {
			t.endpoint().Set("path", native.Text(path.Pos(), env.Plain(strings.TrimRight(path.Text(), "/*"))))
		}
	}
	options := http.Get("options").Strict()
	options.Get("versions").Omit("the listener speaks HTTP/1.1 and HTTP/2")
	for _, guard := range options.Get("authorization").Entries() {
		t.useGuard(guard)
		credentials := guard.Get("credentials")
		expectBearer(credentials.Get("headers").Get("authorization").Required())
		credentials.Get("cookies").Omit("attache takes tokens only from the Authorization header")
		credentials.Get("query").Omit("attache takes tokens only from the Authorization header")
	}
	if cors := options.Get("access-control").Lenient(); cors.Get("policy").OneOf("same-origin", "cross-origin") == "cross-origin" {
		origins := text(cors.Get("allow").Get("origins"))
		t.endpoint().Set("allowed_origins", cmp.Or(origins, native.Texts(cors.Pos(), "*")))
	}
}

func (t *translator) listener(http binding) {
	tcp, plain := t.leadingTo(http, "tcp server")
	if !plain {
		if tls, secure := t.leadingTo(http, "tls server"); secure {
			t.used[tls.Path()] = true
			tls.Refuse("attache cannot read Zilla's vaults; import the file without it, then set endpoint.tls")
		}
		return
	}
	t.enter(tcp)
	options := tcp.Get("options")
	ports := options.Get("port").Items()
	for _, when := range slices.Backward(tcp.route.Get("when").Items()) {
		if port := when.Get("port"); port.IsSet() {
			ports = port.Items()
		}
	}
	if len(ports) == 0 {
		return
	}
	for _, port := range ports[1:] {
		port.Omit("attache listens on one port")
	}
	host := cmp.Or(options.Get("host").Text(), "127.0.0.1")
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	t.endpoint().Set("listen", native.Text(ports[0].Pos(), env.Plain(host+":"+ports[0].Text())))
}
