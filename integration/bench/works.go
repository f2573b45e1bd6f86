package main

import (
	"regexp"
	"slices"
)

// connections is how many requests are in flight.
const connections = 32

// work is one kind of request, and the servers that answer it.
type work struct {
	name, title string
	servers     []*server

	// Tools is how many the servers declare, and Listed how many the caller sees, where the request is for the list.
	Tools, Listed int
	// Catalog is the backend's document that a call fetches.
	Catalog string
	// Pruned tools have an output schema, and Proxied ones belong to another MCP server.
	Pruned, Proxied bool
	// Cached tools are read-only and behind a cache, so that every call but the first is a hit.
	Cached bool
	// Console has the console keep each call.
	Console bool
	// GRPC tools call a gRPC method, and Structured ones also return its reply as structured content.
	GRPC, Structured bool
	// Code has the call made by run_code.
	Code bool
	// Keys is where the keys of a governed call are: in a "file", at a "url", or attache's own for "sign_in".
	Keys string
	// Redis keeps a governed call's quota.
	Redis bool
	// Lone calls come on one connection, TLS ones over TLS, and Legacy ones in a session of revision 2025-11-25.
	Lone, TLS, Legacy bool
	// Varied tools differ from one another, and stand beside a small mounted file.
	Varied bool
	// Listings is how many callers search in turn, each among other tools, and Upstreams how many servers are mounted.
	Listings, Upstreams int
	// GitHub adds GitHub's operations to the tools, and Declared has Envoy hold the server to them all.
	GitHub, Declared bool
}

var (
	everyone = []*server{attache, release, floor, sdk, toolbox, fastMCP, bridge}
	alone    = []*server{attache}
	versions = []*server{attache, release}
)

var works = []*work{
	{name: "small", title: "A validated call, 1 KB reply", servers: everyone, Tools: 10, Catalog: "small"},
	{name: "lone", title: "The same, on one connection", servers: []*server{attache, release, sdk}, Tools: 10, Catalog: "small", Lone: true},
	{name: "tls", title: "1 KB, over TLS", servers: alone, Tools: 10, Catalog: "small", TLS: true},
	{name: "legacy", title: "1 KB, in a legacy session", servers: alone, Tools: 10, Catalog: "small", Legacy: true},
	{name: "governed", title: "With a JWT, RBAC, a quota, CEL and audit", servers: versions, Tools: 10, Catalog: "small", Keys: "file"},
	{name: "governed-url", title: "The same, with the keys at a URL", servers: alone, Tools: 10, Catalog: "small", Keys: "url"},
	{name: "governed-sign-in", title: "The same, with a token from `sign_in`", servers: alone, Tools: 10, Catalog: "small", Keys: "sign_in"},
	{name: "governed-redis", title: "The same, with the keys in a file and the quota in Redis", servers: alone, Tools: 10, Catalog: "small", Keys: "file", Redis: true},
	{name: "cached", title: "1 KB, from the cache", servers: alone, Tools: 10, Catalog: "small", Cached: true},
	{name: "code", title: "1 KB, called from run_code", servers: alone, Tools: 10, Catalog: "small", Code: true},
	{name: "console", title: "1 KB, with the console on", servers: alone, Tools: 10, Catalog: "small", Console: true},
	{name: "many", title: "1 KB, among 10,000 tools", servers: alone, Tools: 10_000, Varied: true, Catalog: "small"},
	{name: "github", title: "1 KB, among GitHub's 1,234 operations", servers: alone, Tools: 1, Catalog: "small", GitHub: true},
	{name: "github-declared", title: "The same, with `egress.requests: declared`", servers: alone, Tools: 1, Catalog: "small", GitHub: true, Declared: true},
	{name: "proxied", title: "1 KB, proxied", servers: []*server{attache, release, forge}, Catalog: "small", Proxied: true},
	{name: "grpc", title: "1 KB, from gRPC", servers: alone, Catalog: "small", GRPC: true},
	{name: "grpc-structured", title: "The same, with an output schema", servers: alone, Catalog: "small", GRPC: true, Structured: true},
	{name: "large", title: "A 100 KB reply, passed through", servers: everyone, Tools: 10, Catalog: "large"},
	{name: "proxied-large", title: "100 KB, proxied", servers: alone, Catalog: "large", Proxied: true},
	{name: "pruned", title: "100 KB, pruned by an output schema", servers: []*server{attache, sdk}, Tools: 10, Catalog: "large", Pruned: true},
	{name: "list", title: "A list of 500 tools", servers: everyone, Tools: 500, Listed: 500},
	{name: "list-rbac", title: "500 of 600 tools, by RBAC", servers: alone, Tools: 600, Listed: 500},
	{name: "search-30", title: "A search of 1,000 tools, with 30 distinct listings", servers: versions, Tools: 1000, Varied: true, Listings: 30},
	{name: "search-40", title: "The same, with 40", servers: versions, Tools: 1000, Varied: true, Listings: 40},
}

// needs reports whether a server must run for the wanted cases. The floor replays attache's reply.
func (w *work) needs(s *server, wanted *regexp.Regexp) bool {
	return wanted.MatchString(w.name+"/"+s.name) || s == attache && slices.Contains(w.servers, floor) && w.needs(floor, wanted)
}

// target bounds the ratio of two cases' CPU for a call.
type target struct {
	title       string
	of, against string
	most        float64
}

var targets = []target{
	{"1 KB call, against the floor", "small/attache", "small/floor", 1.1},
	{"1 KB call, against the SDK server", "small/attache", "small/sdk", 0.6},
	{"1 KB call, against Toolbox", "small/attache", "small/toolbox", 1},
	{"1 KB call, against FastMCP", "small/attache", "small/fastmcp", 1},
	{"Governed call, against the plain one", "governed/attache", "small/attache", 1.25},
	{"The same, with the keys at a URL", "governed-url/attache", "small/attache", 1.25},
	{"The same, with `sign_in`", "governed-sign-in/attache", "small/attache", 1.25},
	{"Cache hit, against the plain call", "cached/attache", "small/attache", 1},
	{"Call with the console on, against off", "console/attache", "small/attache", 1.03},
	{"100 KB reply, against the floor", "large/attache", "large/floor", 1.25},
	{"100 KB reply, against the SDK server", "large/attache", "large/sdk", 1.0 / 3},
	{"100 KB pruned, against the SDK server", "pruned/attache", "pruned/sdk", 0.5},
	{"List, against the floor", "list/attache", "list/floor", 1.05},
	{"List, against the SDK server", "list/attache", "list/sdk", 0.1},
	{"List by RBAC, against the floor", "list-rbac/attache", "list/floor", 1.15},
	{"List by RBAC, against the SDK server", "list-rbac/attache", "list/sdk", 0.1},
	{"Proxied 1 KB call, against REST", "proxied/attache", "small/attache", 1.3},
	{"Proxied 1 KB call, against ContextForge", "proxied/attache", "proxied/contextforge", 1},
	{"Proxied 100 KB call, against REST", "proxied-large/attache", "large/attache", 1.3},
	{"gRPC 1 KB call, against REST", "grpc/attache", "small/attache", 1.3},
	{"The same, with an output schema", "grpc-structured/attache", "small/attache", 1.3},
	{"Call among 10,000 tools, against 10", "many/attache", "small/attache", 1.1},
	{"Call held to GitHub's methods and paths, against one that is not", "github-declared/attache", "github/attache", 1.05},
	{"Search with 40 distinct listings, against 30", "search-40/attache", "search-30/attache", 2},
	{"1 KB call, against the first release", "small/attache", "small/release", 1.05},
	{"Governed call, against the first release", "governed/attache", "governed/release", 1.05},
	{"Proxied call, against the first release", "proxied/attache", "proxied/release", 1.05},
	{"100 KB reply, against the first release", "large/attache", "large/release", 1.05},
	{"List, against the first release", "list/attache", "list/release", 1.05},
}
