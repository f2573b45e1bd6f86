package proxy

import (
	"net/http"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is the upstream source.
var Kinds = []config.Kind{config.KindOf[Settings](config.InServer, "upstream", "Another MCP server to proxy.")}

// Settings is the keys under upstream.
type Settings struct {
	Pos          config.Pos                  `definition:"Upstream"`
	URL          config.Text                 `key:"url" doc:"The server's Streamable HTTP or HTTP+SSE URL."`
	Command      []config.Text               `key:"command" doc:"A program and its arguments, spoken to over stdio."`
	Env          config.Map[config.Variable] `key:"env" doc:"The command's environment, besides PATH and HOME. If it reads principal or result, each caller gets a child."`
	MaxChildren  config.Int                  `key:"max_children" min:"1" max:"1024" doc:"How many callers may have a child at once. Default: 32."`
	Dir          config.Path                 `key:"dir" doc:"The command's folder. Default: this file's."`
	Stderr       config.Text                 `key:"stderr" enum:"log,ignore" doc:"What becomes of the command's standard error."`
	Protocol     config.Text                 `key:"protocol" doc:"auto, or a revision such as 2025-11-25."`
	Tools        config.Exposure             `key:"tools" doc:"Which tools to expose."`
	Prompts      config.Exposure             `key:"prompts" doc:"Which prompts to expose."`
	Resources    config.Bool                 `key:"resources" doc:"Whether to expose resources."`
	Instructions config.Bool                 `key:"instructions" doc:"Whether to pass on the upstream's instructions. Default: false."`
	Scopes       config.Map[[]config.Text]   `key:"scopes" doc:"Scopes that tools require, by name."`
	ListTTL      config.Duration             `key:"list_ttl" doc:"How long the upstream's lists are cached."`
	IdleTimeout  config.Duration             `key:"idle_timeout" min:"1ms" doc:"An unused session or child ends after this."`
	Timeout      config.Duration             `key:"timeout" min:"1ms" max:"1h" doc:"The limit for one request."`
}

func settingsOf(server *config.Server) *Settings { return config.Find[*Settings](server.Sources) }

// callerVariables returns the part of env that differs by caller.
func (s *Settings) callerVariables() (templates config.Map[config.Template]) {
	for _, variable := range s.Env {
		if value := variable.Value.Template; value.IsSet() {
			templates = append(templates, config.Entry[config.Template]{Key: variable.Key, Value: value})
		}
	}
	return templates
}

// Describe implements config.Source.
func (*Settings) Describe() config.SourceInfo {
	return config.SourceInfo{Label: "an MCP upstream", Purpose: "mcp_upstream", Remote: true, Shareable: true}
}

// Complete fills in the default of dir.
func (s *Settings) Complete(in *config.Document, _ *config.Server) {
	if !s.Dir.IsSet() {
		s.Dir = in.Folder()
	}
}

// Reaches implements config.Reacher.
func (s *Settings) Reaches(*config.Server) (all []config.Reach) {
	if s.Command != nil {
		return []config.Reach{{Command: config.Values(s.Command)}}
	}
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		all = append(all, config.Request(method, s.URL))
	}
	return all
}

var (
	protocolForm = config.NewForm(`^(auto|\d{4}-\d\d-\d\d)$`, "auto, or a revision such as 2025-11-25")
	envNameForm  = config.NewForm(`^[^=\x00]+$`, "a variable's name")
)

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	command := config.ListKey("command", s.Command, s.Pos)
	c.ExactlyOne(s.Pos, "upstream", config.Key("url", s.URL.Pos), command)
	c.Needs(s.Pos, command, config.ListKey("env", s.Env, s.Pos), config.Key("dir", s.Dir.Pos), config.Key("stderr", s.Stderr.Pos))
	if s.Command != nil && (len(s.Command) == 0 || s.Command[0].Value == "") && !c.Attempted(s.Pos, "command") {
		c.Errorf(command.Pos(), "command: expected a program and its arguments")
	}
	c.Requests(s.URL.Pos)
	c.WebURL("url", s.URL)
	c.Matches("protocol", protocolForm, s.Protocol)
	for _, variable := range s.Env {
		c.Matches("env", envNameForm, variable.Key)
		c.UsesCredentials = c.UsesCredentials || strings.Contains(variable.Value.Template.Source, "result")
	}
	if s.MaxChildren.IsSet() && s.callerVariables() == nil {
		c.Errorf(s.MaxChildren.Pos, "max_children has no effect unless env reads principal or result: one child serves every caller")
	}
	for _, scopes := range s.Scopes {
		c.Scopes(scopes.Value)
	}
}
