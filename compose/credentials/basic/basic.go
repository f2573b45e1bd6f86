// Package basic is the credential source for HTTP Basic authorization.
package basic

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Kinds is the basic credential source.
var Kinds = []config.Kind{config.KindOf[Settings](config.InCredentials, "basic", "HTTP Basic authorization.")}

// Settings is the keys under basic.
type Settings struct {
	Pos      config.Pos  `definition:"Basic"`
	Username config.Text `key:"username,required" doc:"The user name."`
	Password config.Text `key:"password" doc:"The password."`
}

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	if c.Known(s.Username) && strings.Contains(s.Username.Value, ":") {
		c.Errorf(s.Username.Pos, "username: Basic authorization allows no colon in it")
	}
}

// Authorization implements credentials.SourceSettings.
func (*Settings) Authorization() string { return "Basic ${result.encoded}" }

// Compile implements credentials.SourceSettings.
func (s *Settings) Compile(context.Context, *compose.Env) credentials.Source {
	username, password := s.Username.Value, s.Password.Value
	encoded := base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
	return credentials.Source{Fixed: &credentials.Grant{Texts: []string{encoded}, Password: password, Answer: rawjson.Object{
		{Key: "username", Value: rawjson.String(username)},
		{Key: "password", Value: rawjson.String(password)},
		{Key: "encoded", Value: rawjson.String(encoded)},
	}.JSON()}}
}
