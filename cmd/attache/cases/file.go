// Package cases runs and records test cases: requests against a tool file, with its upstreams mocked.
package cases

import (
	"cmp"
	"encoding/base64"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/secret"
)

// File is a file of test cases.
type File struct {
	Server config.Path `key:"server,required"`
	Cases  []*Case     `key:"cases,required"`

	secrets *secret.Set
}

// Case is one request, the upstream requests that it must make, and what it must return.
type Case struct {
	Pos       config.Pos
	Name      config.Text `key:"name,required"`
	Toolset   config.Text `key:"toolset"`
	As        config.Data `key:"as"`
	Call      config.Text `key:"call"`
	Read      config.Text `key:"read"`
	Get       config.Text `key:"get"`
	List      config.Text `key:"list" enum:"tools,resources,templates,prompts"`
	Arguments config.Data `key:"arguments"`
	Approve   config.Bool `key:"approve"`
	Approver  config.Data `key:"approver"`
	Connected config.Bool `key:"connected"`
	Now       config.Text `key:"now"`
	Upstream  []*Mock     `key:"upstream"`
	Expect    *Expect     `key:"expect,required"`
}

// Mock is one upstream request and its answer, or one call of a proxied tool and its result.
type Mock struct {
	Pos      config.Pos
	Request  *Request    `key:"request"`
	Response *Response   `key:"response"`
	Fault    config.Text `key:"fault" enum:"connect,dns,tls,reset,timeout"`
	Tool     *ToolCall   `key:"tool"`
	Result   config.Data `key:"result"`
}

// ToolCall is a call as it reaches a server's upstream.
type ToolCall struct {
	Server    config.Text `key:"server,required"`
	Name      config.Text `key:"name,required"`
	Arguments config.Data `key:"arguments"`
	// Given is what the source rewrites to Arguments.
	Given config.Data `key:"given"`
}

// Request is what a mock matches.
type Request struct {
	Method  config.Text             `key:"method"`
	URL     config.Text             `key:"url,required"`
	Headers config.Map[config.Text] `key:"headers"`
	Body    config.Data             `key:"body"`
}

// Response is what a mock answers.
type Response struct {
	Status  config.Int                `key:"status" min:"200" max:"599"`
	Headers config.Map[[]config.Text] `key:"headers"`
	Body    config.Data               `key:"body"`
	Base64  config.Text               `key:"base64"`
}

// Expect is what a case must return.
type Expect struct {
	Pos   config.Pos
	Value config.Data   `key:"value"`
	Text  config.Text   `key:"text"`
	Error config.Text   `key:"error"`
	Names []config.Text `key:"names"`
}

// Load reads a file of cases. It must not be run if there is an error among the problems.
func Load(path string) (*File, *config.Problems) {
	file := &File{}
	secrets, problems := config.LoadCompanion(path, file)
	file.secrets = secrets
	if problems.Failed() {
		return file, problems // the checks below would only repeat what could not be read
	}
	if len(file.Cases) == 0 {
		problems.Errorf(file.Server.Pos, "the file has no cases")
	}
	for _, c := range file.Cases {
		c.check(problems)
	}
	return file, problems
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func (c *Case) time() (time.Time, error) { return time.Parse(time.RFC3339, c.Now.Or(defaultNow)) }

func (c *Case) check(problems *config.Problems) {
	if count(c.Call.IsSet(), c.Read.IsSet(), c.Get.IsSet(), c.List.IsSet()) != 1 {
		problems.Errorf(c.Pos, "a case needs exactly one of call, read, get and list")
	}
	for key, value := range map[string]config.Data{"as": c.As, "approver": c.Approver, "arguments": c.Arguments} {
		if value.IsSet() && value.Kind != config.Object {
			problems.Errorf(value.Pos, "%s: expected a mapping", key)
		}
	}
	if c.Arguments.IsSet() && (c.Read.IsSet() || c.List.IsSet()) {
		problems.Errorf(c.Arguments.Pos, "arguments has no effect on a read or a list")
	}
	if _, err := c.time(); err != nil {
		problems.Errorf(c.Now.Pos, "now: expected a time such as %s", defaultNow)
	}
	if (c.Approve.IsSet() || c.Approver.IsSet()) && c.List.IsSet() {
		problems.Errorf(cmp.Or(c.Approve.Pos, c.Approver.Pos), "approve has no effect on a list")
	}
	switch e, result := c.Expect, c.Expect.Value.IsSet() || c.Expect.Text.IsSet(); {
	case count(result, e.Error.IsSet(), e.Names != nil) != 1:
		problems.Errorf(e.Pos, "expect needs value or text, or else error, or else names")
	case e.Names != nil && !c.List.IsSet() || result && c.List.IsSet():
		problems.Errorf(e.Pos, "names is what a list returns, and value or text what the others do")
	}
	for _, mock := range c.Upstream {
		mock.check(problems)
	}
}

func (m *Mock) check(problems *config.Problems) {
	switch {
	case m.Request != nil && m.Tool == nil && !m.Result.IsSet():
		m.checkRequest(problems)
	case m.Tool == nil || m.Request != nil || m.Response != nil || m.Fault.IsSet() || !m.Result.IsSet():
		problems.Errorf(m.Pos, "a mock needs a request, with its response or fault, or else a proxied tool and its result")
	case rawjson.Get(m.Result.JSON(), "content").Kind() != '[':
		problems.Errorf(m.Result.Pos, "result: expected an MCP result, such as {content: [{type: text, text: done}]}")
	case m.Tool.Given.IsSet() && m.Tool.Arguments.Kind != config.Object:
		problems.Errorf(m.Tool.Given.Pos, "given needs the arguments that it is rewritten to")
	default:
		m.Request = m.Tool.asRequest()
	}
}

func (m *Mock) checkRequest(problems *config.Problems) {
	if target := m.Request.URL; target.Value == "" || target.Value[0] == '/' {
		problems.Errorf(target.Pos, "url: expected a whole URL, with its scheme and host")
	}
	if m.Response == nil {
		return
	}
	if m.Fault.IsSet() {
		problems.Errorf(m.Fault.Pos, "a mock has a response or a fault, not both")
	}
	if encoded := m.Response.Base64; encoded.IsSet() {
		if _, err := base64.StdEncoding.DecodeString(encoded.Value); err != nil || m.Response.Body.IsSet() {
			problems.Errorf(encoded.Pos, "base64: expected a binary body in base64, in place of body")
		}
	}
}
