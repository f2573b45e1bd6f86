// Package config reads a tool file, and the files that it mounts, into types that remember
// where each value was written. It works offline and compiles nothing.
package config

import (
	"github.com/attache-mcp/attache/internal/secret"
)

// Tree is a tool file with everything that it mounts.
type Tree struct {
	Root *Server
	// Endpoint is the served file's, with defaults filled in. It is never nil.
	Endpoint *Endpoint
	// Secrets holds every env and file value that was put in, by its placeholder.
	Secrets *secret.Set

	loader *loader
	// secretsAt is by server's name. It is nil unless a mount hides its secrets only inside itself.
	secretsAt map[string]*secret.Set
}

// Shrink lets go of what only compiling and describing a tree need, which is most of its memory: each
// server's Tools, and the text of the files. Their names stay in Files.
func (t *Tree) Shrink() {
	t.Root.Walk(func(server *Server) { server.Tools = nil })
	t.loader.schemas.Clear()
	t.loader.mu.Lock()
	defer t.loader.mu.Unlock()
	for path := range t.loader.files {
		t.loader.files[path] = nil
	}
}

// The values of Server.Status.
const (
	StatusApproved   = "approved"
	StatusDraft      = "draft"
	StatusDeprecated = "deprecated"
)

// Server is one file, or the server keys written inline in a mount.
type Server struct {
	Pos          Pos
	Name         Text        `key:"name" doc:"The server's name, unique in the tree. Default: its mount's prefix, else the file's base name."` // the loader fills in the default, in Value only
	Version      Text        `key:"version" doc:"The version that clients are told."`
	Instructions Text        `key:"instructions" doc:"How a model should use this server."`
	Status       Text        `key:"status" enum:"approved,draft,deprecated" doc:"draft is hidden and refused; deprecated is served with a warning. Default: approved."`
	TTL          Duration    `key:"ttl" doc:"How long a client may cache the lists."`
	Timeout      Duration    `key:"timeout" min:"1ms" max:"1h" doc:"Caps every call to this server."`
	Scopes       Map[Text]   `key:"scopes" doc:"Scopes and their descriptions, for the protected-resource metadata."`
	Scope        []Text      `key:"scope" doc:"Scopes that everything here requires."`
	Egress       *Egress     `key:"egress" doc:"The hosts that this server may reach. Mounts do not inherit it."`
	Defaults     Blocks      `kinds:"defaults"`
	Credentials  Blocks      `kinds:"credentials"`
	Tools        []*Tool     `key:"tools" doc:"Declared tools."` // a source may add more
	Resources    []*Resource `key:"resources" doc:"Declared resources and resource templates."`
	Prompts      []*Prompt   `key:"prompts" doc:"Declared prompts."`
	Sources      Blocks      `kinds:"source"`
	Mounts       []*Mount    `key:"mounts" doc:"Other servers, served inside this one."`
	Filters      []*Filter   `key:"filters" doc:"Rules that run in order before a call, and in reverse after it."`
	Extensions   Data        `key:"extensions" doc:"Merged into the capabilities."`
	Endpoint     *Endpoint   `key:"endpoint" doc:"How clients connect. Read only from the file being served."`

	StrictArguments Bool `key:"strict_arguments" doc:"Take the arguments of this server's tools as they are sent, without fitting them to the schema."`
}

// Walk calls visit on s and on every server below it, parents first.
func (s *Server) Walk(visit func(*Server)) {
	visit(s)
	for _, mount := range s.Mounts {
		mount.Server.Walk(visit)
	}
}

// Egress is the hosts that one server may reach.
type Egress struct {
	Pos          Pos
	Hosts        []Text     `key:"hosts" doc:"host (ports 80 and 443), host:port, host:*, *.suffix or *."`
	Requests     []Text     `key:"requests" doc:"The methods and paths to allow, such as GET /orders/*, or declared for those that the server's own keys send. Default: any."` // nil where absent
	AllowPrivate Bool       `key:"allow_private" doc:"Allow loopback, private, link-local and CGNAT addresses."`
	TLS          *EgressTLS `key:"tls" doc:"How upstreams are verified, and a client certificate."`
	ConnectTo    Map[Text]  `key:"connect_to" doc:"For a host:port, the host:port to connect to instead."`
	Proxy        Text       `key:"proxy" doc:"A forward proxy for every request: http://host:port, or with user:password@."`
	// Declared is the entries that "declared" stands for in Requests. Until they are filled in, it allows nothing.
	Declared []Text
}

// EgressTLS is how a server verifies its upstreams and proves itself to them.
type EgressTLS struct {
	Pos        Pos
	CA         File `key:"ca" doc:"A PEM file of authorities. Default: the system's."`
	Cert       File `key:"cert" doc:"A PEM client certificate."`
	Key        File `key:"key" doc:"The certificate's PEM key."`
	MinVersion Text `key:"min_version" enum:"1.0,1.1,1.2,1.3" doc:"The oldest TLS version to accept. Default: 1.2."`
}

// Mount places a server inside another.
type Mount struct {
	Pos        Pos
	File       Path           `key:"file" doc:"The file to mount, in place of server keys written here."`
	Prefix     Text           `key:"prefix" doc:"Put before the mounted names, and into the URIs."`
	Separator  Text           `key:"separator" doc:"Stands between the prefix and a name. Default: _."`
	PrefixWhen Text           `key:"prefix_when" enum:"always,clash" doc:"clash prefixes only the names that are taken. Default: always."`
	URIFormat  Text           `key:"uri_format" doc:"How a URI takes the prefix, such as {prefix}+{uri}."`
	Scope      []Text         `key:"scope" doc:"Scopes that everything mounted requires."`
	Only       []Selector     `key:"only" doc:"Names, globs or annotations to mount."` // nil where absent, empty where written as []
	Except     []Selector     `key:"except" doc:"Names, globs or annotations to leave out."`
	Override   Map[*Override] `key:"override" doc:"Changes to tools, by the mounted server's names."`

	HideSecrets Text `key:"hide_secrets" enum:"everywhere,inside" doc:"inside hides the mounted server's env and file values only in the calls that reach it. Default: everywhere."`
	// Server is never nil: the loader drops a mount whose file it could not read.
	Server *Server
}

// Override changes how a mounted tool is listed and called.
type Override struct {
	Pos         Pos
	Name        Text   `key:"name" doc:"The name to list."`
	Title       Text   `key:"title" doc:"The title to list."`
	Description Text   `key:"description" doc:"The description to list."`
	Annotations Data   `key:"annotations" doc:"The hints to list."`
	Scope       []Text `key:"scope" doc:"Further scopes that the tool requires."`
	Arguments   Shape  `key:"arguments" doc:"Templates that replace arguments, which leave the listed schema."`

	Response *Response `key:"response" doc:"Shapes the tool's result, which it reads as response.body."`
}

// Exposure is true, false or {only, except}. The zero value exposes everything.
type Exposure struct {
	Pos    Pos
	Off    bool
	Only   []Text `key:"only" doc:"Names or globs to expose."` // nil where absent, empty where written as []
	Except []Text `key:"except" doc:"Names or globs to hide."`
}

// Filter is one entry of a filters list, such as `- quota: {…}`.
type Filter struct {
	Pos  Pos
	Kind Text
	// Settings is the mapping under Kind, which the filter decodes itself.
	Settings Raw
}
