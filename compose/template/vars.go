package template

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Vars holds the values of the roots. Its JSON must be valid. Evaluating only reads it, and it is
// cheap to copy.
type Vars struct {
	// Request gives args, principal and call. Where it is nil, the caller is anonymous.
	Request *compose.Request
	// Args, where set, stands in for the request's.
	Args     jsontext.Value
	Params   jsontext.Value
	Steps    StepValues
	Item     jsontext.Value
	Index    int
	Response rawjson.Object
	Result   jsontext.Value
	Approval rawjson.Object

	Tool, Server string
}

// StepValue is what one step exposes.
type StepValue struct {
	Name  string
	Value rawjson.Object
}

// StepValues is the steps root. A step with a nil Value is absent.
type StepValues []StepValue

// Get returns what the named step exposes, or nil.
func (s StepValues) Get(name string) rawjson.Object {
	for i := range s {
		if s[i].Name == name {
			return s[i].Value
		}
	}
	return nil
}

// JSON returns the steps as one object.
func (s StepValues) JSON() jsontext.Value {
	out := []byte{'{'}
	for _, step := range s {
		if step.Value != nil {
			out = append(step.Value.AppendMembers(append(rawjson.AppendKey(out, step.Name), '{')), '}')
		}
	}
	return append(out, '}')
}

var (
	anonymous   compose.Caller
	emptyObject = jsontext.Value("{}")
	null        = jsontext.Value("null")
)

func or(value, fallback jsontext.Value) jsontext.Value {
	if len(value) == 0 {
		return fallback
	}
	return value
}

func (v *Vars) call() *compose.Call {
	if v.Request == nil {
		return nil
	}
	return v.Request.Call
}

// isLarge reports whether a caller has made an expression costly by what they sent or fetched.
func (v *Vars) isLarge() bool {
	return max(len(v.Request.Args), len(v.Args), len(v.Result)) >= compose.LargeInput
}

func (v *Vars) caller() *compose.Caller {
	if call := v.call(); call != nil && call.Caller != nil {
		return call.Caller
	}
	return &anonymous
}

func (v *Vars) now() time.Time {
	if call := v.call(); call != nil {
		return call.Clock.Now()
	}
	return new(compose.Clock).Now()
}

func (v *Vars) args() jsontext.Value {
	if v.Args == nil && v.Request != nil {
		return or(v.Request.Args, emptyObject)
	}
	return or(v.Args, emptyObject)
}

// idAt returns call.id for the tool that a step at path calls. Each such tool has an id of its own,
// or two refunds in one workflow would share an idempotency key. The first four groups of the UUID
// stay: they find the call in the logs, and are random enough. The last depends on the path alone, so
// that a recorded case can repeat it.
func idAt(id, path string) string {
	if path == "" {
		return id
	}
	sum := sha256.Sum256([]byte(path))
	return id[:strings.LastIndexByte(id, '-')+1] + hex.EncodeToString(sum[:6])
}

// root returns one root as e may see it: whole, or else as members that need not be joined to be read.
func (v *Vars) root(ctx context.Context, root Roots, e *expression) (whole jsontext.Value, members rawjson.Object, err error) {
	switch root {
	case Args:
		whole = v.args()
	case Params:
		whole = or(v.Params, emptyObject)
	case Steps:
		whole = v.Steps.JSON()
	case Item:
		whole = or(v.Item, null)
	case Index:
		whole = strconv.AppendInt(nil, int64(v.Index), 10)
	case Response:
		members = v.Response
	case Approval:
		members = v.Approval
	case Result:
		whole = or(v.Result, null)
	case Principal:
		whole = v.caller().Principal()
		if token := v.caller().Token; e.token && token != "" {
			whole = rawjson.Set(whole, rawjson.String(token), "token")
		}
	case Call:
		if call := v.call(); call != nil {
			members = rawjson.Object{{Key: "id", Value: rawjson.String(idAt(call.ID, v.Request.Path))}}
		}
	case Request:
		members = rawjson.Object{{Key: "headers", Value: v.caller().Headers.JSON()}}
	case Tool:
		whole = rawjson.String(v.Tool)
	case Server:
		whole = rawjson.String(v.Server)
	case Now:
		whole = rawjson.String(v.now().Format(time.RFC3339Nano))
	case MCP:
		members, err = v.mcp(ctx, e.labels)
	}
	return whole, members, err
}

// MCP returns the mcp root, the document that rules written for sbproxy read. The caller's flow
// labels may cost a trip to the store, so mcp.session is left out unless session is set.
func (v *Vars) MCP(ctx context.Context, session bool) (jsontext.Value, error) {
	members, err := v.mcp(ctx, session)
	if err != nil {
		return nil, err
	}
	return members.JSON(), nil
}

func (v *Vars) mcp(ctx context.Context, session bool) (rawjson.Object, error) {
	caller := v.caller()
	claim := func(name string) jsontext.Value { return rawjson.String(rawjson.Text(caller.Claims, name)) }
	members := rawjson.Object{
		{Key: "tool", Value: rawjson.Object{{Key: "name", Value: rawjson.String(v.Tool)}}.JSON()},
		{Key: "server", Value: rawjson.String(v.Server)},
		{Key: "tenant", Value: claim("tenant_id")},
		{Key: "arguments", Value: v.args()},
		{Key: "result", Value: or(v.Result, null)},
		{Key: "principal", Value: rawjson.Object{
			{Key: "sub", Value: rawjson.String(caller.Subject)},
			{Key: "team", Value: claim("team")},
			{Key: "project", Value: claim("project")},
			{Key: "user", Value: claim("user")},
		}.JSON()},
	}
	if !session {
		return members, nil
	}
	var labels compose.Labels
	if v.Request != nil {
		var err error
		if labels, err = v.Request.Labels(ctx); err != nil {
			return nil, fmt.Errorf("reading the caller's flow labels: %w", err)
		}
	}
	integrity := "trusted"
	if labels.Tainted {
		integrity = "tainted"
	}
	return members.With("session", rawjson.Object{
		{Key: "id", Value: rawjson.String(caller.Session)},
		{Key: "integrity", Value: rawjson.String(integrity)},
		{Key: "sensitive_touched", Value: strconv.AppendBool(nil, labels.Sensitive)},
	}.JSON()), nil
}
