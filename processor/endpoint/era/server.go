package era

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var (
	emptyObject    = jsontext.Value(`{}`)
	listChanges    = jsontext.Value(`{"listChanged":true}`)
	resultComplete = rawjson.String(mcp.ResultComplete)
)

// Server describes one snapshot's server to clients of every revision.
type Server struct {
	outline *compose.Outline

	serverInfo, resultMeta           jsontext.Value
	capabilities, legacyCapabilities jsontext.Value
	legacyDefs                       map[mcp.Revision]*memo[jsontext.Value]
	paramHeaders                     memo[[]mcp.ParamHeader]
}

// NewServer reports version for an outline that has none.
func NewServer(outline *compose.Outline, version string) *Server {
	s := &Server{outline: outline, legacyDefs: map[mcp.Revision]*memo[jsontext.Value]{}}
	s.serverInfo = rawjson.Object{
		{Key: "name", Value: rawjson.String(cmp.Or(s.outline.Name, "attache"))},
		{Key: "version", Value: rawjson.String(cmp.Or(s.outline.Version, version, "0.0.0"))},
	}.JSON()
	s.resultMeta = rawjson.Object{{Key: mcp.MetaServerInfo, Value: s.serverInfo}}.JSON()

	extensions := s.outline.Extensions
	makesTasks := s.outline.Open[compose.Tool] ||
		slices.ContainsFunc(s.outline.Declared[compose.Tool], func(tool *compose.Component) bool { return tool.Task })
	if makesTasks && extensions.Get(mcp.ExtensionTasks) == nil {
		extensions = extensions.With(mcp.ExtensionTasks, emptyObject)
	}
	s.capabilities = s.describe(extensions)
	s.legacyCapabilities = s.describe(extensions.With(mcp.ExtensionTasks, nil))

	for _, revision := range mcp.Revisions {
		s.legacyDefs[revision] = &memo[jsontext.Value]{}
	}
	return s
}

// Offers reports whether the capabilities name the kind.
func (s *Server) Offers(kind compose.Kind) bool {
	if kind.HasURI() {
		return s.outline.Has(compose.Resource) || s.outline.Has(compose.Template)
	}
	return kind == compose.Tool || s.outline.Has(kind)
}

func (s *Server) describe(extensions rawjson.Object) jsontext.Value {
	capabilities := rawjson.Object{{Key: "tools", Value: listChanges}, {Key: "logging", Value: emptyObject}}
	if s.Offers(compose.Resource) {
		capabilities = capabilities.With("resources", jsontext.Value(`{"listChanged":true,"subscribe":true}`))
	}
	if s.Offers(compose.Prompt) {
		capabilities = capabilities.With("prompts", listChanges)
	}
	if s.outline.Has(compose.Prompt) || s.outline.Has(compose.Template) {
		capabilities = capabilities.With("completions", emptyObject)
	}
	if len(extensions) > 0 {
		capabilities = capabilities.With("extensions", extensions.JSON())
	}
	return capabilities.JSON()
}

// InitializeResult answers a legacy client's initialize.
func (s *Server) InitializeResult(revision mcp.Revision, instructions string) rawjson.Object {
	return rawjson.Object{
		{Key: "protocolVersion", Value: rawjson.String(string(revision))},
		{Key: "capabilities", Value: s.legacyCapabilities},
		{Key: "serverInfo", Value: s.serverInfo},
		{Key: "instructions", Value: mcp.OptionalString(instructions)},
	}
}

// DiscoverResult answers a modern client's server/discover.
func (s *Server) DiscoverResult(instructions string) rawjson.Object {
	return rawjson.Object{
		{Key: "supportedVersions", Value: supportedVersions},
		{Key: "capabilities", Value: s.capabilities},
		{Key: "instructions", Value: mcp.OptionalString(instructions)},
	}
}

// Definitions returns a listing's components as a revision lists them.
func (s *Server) Definitions(listing *compose.Listing, revision mcp.Revision) []jsontext.Value {
	if encoded, ok := listing.Encodings.Load(revision); ok {
		defs, _ := encoded.([]jsontext.Value)
		return defs
	}
	defs := make([]jsontext.Value, len(listing.Components))
	known := s.legacyDefs[revision]
	adapt := func(c *compose.Component) jsontext.Value { return legacyDefinition(c, revision) }
	for i, component := range listing.Components {
		defs[i] = component.Def
		if !revision.Modern() {
			defs[i] = known.get(component, adapt)
		}
	}
	listing.Encodings.Store(revision, defs)
	return defs
}

// ModernResult adds resultType and serverInfo, the latter in place of any upstream's.
func (s *Server) ModernResult(result rawjson.Object) rawjson.Object {
	out := append(make(rawjson.Object, 0, len(result)+2), result...)
	if out.Get("resultType") == nil {
		out = append(out, rawjson.Member{Key: "resultType", Value: resultComplete})
	}
	if at := slices.IndexFunc(out, func(m rawjson.Member) bool { return m.Key == "_meta" }); at >= 0 {
		out[at].Value = rawjson.Set(out[at].Value, s.serverInfo, mcp.MetaServerInfo)
		return out
	}
	return append(out, rawjson.Member{Key: "_meta", Value: s.resultMeta})
}
