// Package approval asks a person before a tool runs: the one behind the client, or someone else.
package approval

import (
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

// Settings is the filter's own keys.
type Settings struct {
	Message config.Template  `key:"message" doc:"The question. Default: the tool's name and its arguments."`
	By      []rule.Principal `key:"by" doc:"Who may approve, other than the caller. Default: the caller alone."`
	Within  config.Duration  `key:"within" min:"1s" max:"168h" doc:"How long there is to approve and to make the call. Default: 1h, or 5m for a question in the client."`
	Notify  *Notify          `key:"notify" doc:"Tells someone of each pending approval."`
}

// Notify is what is sent once for each pending approval.
type Notify struct {
	HTTP *rest.HTTP `key:"http,required" doc:"The request, whose templates may read approval.url. Default: a POST with text and url, and a timeout of 5s."`
}

// notification is the default body. Chat services show its text, so that has none of the caller's arguments.
var notification = [][2]string{
	{"text", "${approval.caller} asks for approval to use ${tool}: ${approval.url}"},
	{"id", "${approval.id}"}, {"url", "${approval.url}"}, {"caller", "${approval.caller}"},
	{"server", "${server}"}, {"tool", "${tool}"}, {"expires_at", "${approval.expires_at}"},
}

// Describe is for rule.Describe.
func (s *Settings) Describe() rule.Info {
	if s.Notify == nil {
		return rule.Info{}
	}
	return rule.Info{Reaches: rule.ServiceReaches(s.Notify.HTTP)}
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	s.check(r)
	a := &approval{
		Rule: r, message: r.Text(s.Message, rule.BeforeCall), by: approvals.SelectorsOf(s.By), within: s.Within,
		store: approvals.NewStore(r.Env.Store, r.Env.Tree.Endpoint),
	}
	if s.Notify != nil {
		a.notify = r.Service(s.Notify.HTTP, rule.BeforeCall|template.Approval, notification)
	}
	return rule.Behavior{Ops: []compose.Op{compose.OpCall}, Stages: compose.Stages{Gate: a.gate, Release: a.release}, AppliesWhenUnsure: true}
}

func (s *Settings) check(r *rule.Rule) {
	endpoint, problems := r.Env.Tree.Endpoint, r.Env.Problems
	keyed, stored := len(endpoint.State.Key) > 0, endpoint.State.Redis.IsSet() || endpoint.State.File.IsSet()
	switch {
	case s.By == nil && s.Notify != nil && endpoint.SignIn() == nil:
		r.Errorf(s.Notify.HTTP.Pos, "notify has no effect: without by or endpoint.auth.sign_in, no approval is left pending")
	case s.By == nil && keyed && !stored:
		problems.Warnf(r.Pos, "with state.key but no state.redis, an approval can be used again on another replica or after a restart")
	case s.By == nil:
	case len(s.By) == 0:
		r.Errorf(r.Pos, "by is empty, so nobody could approve: name someone, such as [{role: lead}]")
	case endpoint.Auth == nil:
		r.Errorf(r.Pos, "by needs endpoint.auth, to tell an approver from the caller")
	case strings.HasPrefix(endpoint.Path.Value+"/", config.PagesPath):
		r.Errorf(r.Pos, "by has its pages under %s, so endpoint.path cannot be there", config.PagesPath)
	default:
		r.Principals(s.By)
		if !endpoint.PublicURL.IsSet() {
			problems.Warnf(r.Pos, "without endpoint.public_url, the link to an approval is only a path")
		}
		if !keyed || !stored {
			problems.Warnf(r.Pos, "a restart loses every pending approval, unless endpoint.state has a key, and redis or file")
		}
	}
}
