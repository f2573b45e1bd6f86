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
	// JWKS is where the keys of a governed call are: in a "file" or at a "url".
	JWKS string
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
	{name: "governed", title: "With a JWT, RBAC, a quota, CEL and audit", servers: versions, Tools: 10, Catalog: "small", JWKS: "file"},
	{name: "governed-url", title: "The same, with the keys at a URL", servers: alone, Tools: 10, Catalog: "small", JWKS: "url"},
	{name: "cached", title: "1 KB, from the cache", servers: alone, Tools: 10, Catalog: "small", Cached: true},
	{name: "code", title: "1 KB, called from run_code", servers: alone, Tools: 10, Catalog: "small", Code: true},
	{name: "console", title: "1 KB, with the console on", servers: alone, Tools: 10, Catalog: "small", Console: true},
	{name: "many", title: "1 KB, among 10,000 tools", servers: versions, Tools: 10_000, Catalog: "small"},
	{name: "github", title: "1 KB, among GitHub's 1,234 operations", servers: alone, Tools: 1, Catalog: "small", GitHub: true},
	{name: "github-declared", title: "The same, with `egress.requests: declared`", servers: alone, Tools: 1, Catalog: "small", GitHub: true, Declared: true},
	{name: "proxied", title: "1 KB, proxied", servers: versions, Catalog: "small", Proxied: true},
	{name: "grpc", title: "1 KB, from gRPC", servers: alone, Catalog: "small", GRPC: true},
	{name: "grpc-structured", title: "The same, with an output schema", servers: alone, Catalog: "small", GRPC: true, Structured: true},
	{name: "large", title: "A 100 KB reply, passed through", servers: everyone, Tools: 10, Catalog: "large"},
	{name: "proxied-large", title: "100 KB, proxied", servers: alone, Catalog: "large", Proxied: true},
	{name: "pruned", title: "100 KB, pruned by an output schema", servers: []*server{attache, sdk}, Tools: 10, Catalog: "large", Pruned: true},
	{name: "list", title: "A list of 500 tools", servers: everyone, Tools: 500, Listed: 500},
	{name: "list-rbac", title: "500 of 600 tools, by RBAC", servers: alone, Tools: 600, Listed: 500},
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
	{"1 KB call, against the floor", "small/attache", "small/floor", 1.15},
	{"1 KB call, against the SDK server", "small/attache", "small/sdk", 1},
	{"1 KB call, against Toolbox", "small/attache", "small/toolbox", 1},
	{"1 KB call, against FastMCP", "small/attache", "small/fastmcp", 1},
	{"Governed call, against the plain one", "governed/attache", "small/attache", 1.3},
	{"The same, with the keys at a URL", "governed-url/attache", "small/attache", 1.3},
	{"Cache hit, against the plain call", "cached/attache", "small/attache", 1},
	{"Call with the console on, against off", "console/attache", "small/attache", 1.03},
	{"100 KB reply, against the floor", "large/attache", "large/floor", 1.25},
	{"100 KB reply, against the SDK server", "large/attache", "large/sdk", 1.0 / 3},
	{"100 KB pruned, against the SDK server", "pruned/attache", "pruned/sdk", 0.5},
	{"List, against the floor", "list/attache", "list/floor", 1.15},
	{"List, against the SDK server", "list/attache", "list/sdk", 0.1},
	{"List by RBAC, against the floor", "list-rbac/attache", "list/floor", 1.15},
	{"List by RBAC, against the SDK server", "list-rbac/attache", "list/sdk", 0.1},
	{"Proxied 1 KB call, against REST", "proxied/attache", "small/attache", 1.3},
	{"Proxied 100 KB call, against REST", "proxied-large/attache", "large/attache", 1.3},
	{"gRPC 1 KB call, against REST", "grpc/attache", "small/attache", 1.3},
	{"The same, with an output schema", "grpc-structured/attache", "small/attache", 1.3},
	{"Call among 10,000 tools, against 10", "many/attache", "small/attache", 1.1},
	{"Call held to GitHub's methods and paths, against one that is not", "github-declared/attache", "github/attache", 1.05},
	{"1 KB call, against the first release", "small/attache", "small/release", 1.05},
	{"Governed call, against the first release", "governed/attache", "governed/release", 1.05},
	{"Proxied call, against the first release", "proxied/attache", "proxied/release", 1.05},
	{"100 KB reply, against the first release", "large/attache", "large/release", 1.05},
	{"List, against the first release", "list/attache", "list/release", 1.05},
}
