package credentials

import (
	"cmp"
	"context"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is a server's credentials key.
var Kinds = []config.Kind{config.KindOf[Settings](config.AsCredentials, "credentials", "What is added to this server's upstream requests.")}

// Settings is the keys under credentials.
type Settings struct {
	Pos     config.Pos                  `definition:"Credentials"`
	Headers config.Map[config.Template] `key:"headers" doc:"Header templates, which read the source's answer as result."`
	Sources config.Blocks               `kinds:"credential source"`
}

// SourceSettings is the keys of one kind of credential source: a config.Kind whose place is
// InCredentials. It should also be a config.Reacher if it makes requests, and a config.Checked if
// it has checks.
type SourceSettings interface {
	// Authorization returns the template of the Authorization header that is sent where the file
	// gives no headers. It is empty for a source that cannot do without them.
	Authorization() string
	// Compile reports to env.Problems, and fetches nothing.
	Compile(ctx context.Context, env *compose.Env) Source
}

// SettingsOf returns a server's credentials, which are empty where it has none.
func SettingsOf(server *config.Server) *Settings {
	return cmp.Or(config.Find[*Settings](server.Credentials), &Settings{})
}

// Reaches implements config.Reacher.
func (s *Settings) Reaches(server *config.Server) []config.Reach { return s.Sources.Reaches(server) }

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	c.AtMostOne(c.Keys(config.InCredentials, s.Sources)...)
	onlyForChild := c.UsesCredentials && c.FirstRequest == config.Pos{}
	if onlyForChild && len(s.Headers) > 0 {
		c.Errorf(s.Headers[0].Key.Pos, "headers has no effect: this server makes no HTTP request, and its child reads result in env")
	}
	c.Blocks(s.Sources)
	if onlyForChild || len(s.Headers) > 0 || len(s.Sources) > 0 && hasOwnHeader(s.Sources[len(s.Sources)-1]) {
		return
	}
	keys, exempt := []string{"headers"}, []string{}
	for _, kind := range c.KindsIn(config.InCredentials) {
		keys = append(keys, kind.Key)
		if hasOwnHeader(kind) {
			exempt = append(exempt, kind.Key)
		}
	}
	if !c.Attempted(s.Pos, keys...) {
		c.Errorf(s.Pos, "credentials needs headers, unless it has %s", config.OrList(exempt))
	}
}

func hasOwnHeader(block config.Block) bool {
	source, ok := block.Value.(SourceSettings)
	return ok && source.Authorization() != ""
}
