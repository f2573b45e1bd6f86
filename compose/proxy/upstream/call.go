package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// maxRounds bounds the input-required results that one request of a client's may lead to.
	maxRounds = 100
	// retryPause is the wait after a result that asks for nothing but to be called again.
	retryPause = 100 * time.Millisecond
)

// Target is what a component's definition says of how to call it.
type Target struct {
	// Name is the upstream's name for a tool, which may be served under another.
	Name string
	// ReadOnly marks a tool that says it writes nothing.
	ReadOnly bool
	// Mirrored are the arguments that go in headers too.
	Mirrored []mcp.ParamHeader
	// TaskOnly marks a legacy tool that runs only as a task.
	TaskOnly bool
}

// call is one client request on its way through the upstream, over however many rounds.
type call struct {
	*compose.Request
	upstream *Upstream
	terms    compose.Terms
	owner    string
	// detached is set once the client has been given a task to poll.
	detached bool
	// unanswered is set while the upstream may have taken the tools/call, and has given no usable answer.
	unanswered bool

	// progress is what the client was last told, and progressOf the request that said so.
	reporting  sync.Mutex
	progress   float64
	progressOf *inflight
}

// report relays progress. It must only rise, so a later round that starts counting again is dropped until it is ahead.
func (c *call) report(x *inflight, params jsontext.Value) {
	progress, _ := strconv.ParseFloat(string(rawjson.Get(params, "progress")), 64)
	c.reporting.Lock()
	defer c.reporting.Unlock()
	if c.progressOf != nil && c.progressOf != x && progress <= c.progress {
		return
	}
	c.progress, c.progressOf = progress, x
	c.Client.Progress(rawjson.Split(forClient(params)).With(mcp.MetaProgressToken, nil))
}

// Call forwards a call, read, get or completion, and returns its final result.
func (u *Upstream) Call(ctx context.Context, r *compose.Request, target Target) (*compose.Result, error) {
	c := &call{Request: r, upstream: u, terms: r.Client.Terms(), owner: r.Caller.ID()}
	result, err := c.result(ctx, target)
	if err != nil && c.unanswered && !target.ReadOnly {
		err = fmt.Errorf("%w\nSent but not answered, so perhaps written: %s", err, r.Key)
	}
	return result, err
}

func (c *call) result(ctx context.Context, target Target) (*compose.Result, error) {
	result, err := c.run(ctx, target)
	if errors.Is(err, errNotOffered) {
		return &compose.Result{Members: rawjson.Object{{Key: "completion", Value: jsontext.Value(`{"values":[]}`)}}}, nil
	}
	switch failure, _ := errors.AsType[*mcp.Error](err); {
	case failure == nil:
	case failure.Code == mcp.CodeResourceNotFound:
		return nil, c.notFound(failure)
	case failure.Code == mcp.CodeHeaderMismatch:
		// The tool may have changed. It is for the client to call again, so that the filters judge the new one.
		c.upstream.follower.generations[compose.Tool].Add(1)
	}
	if err != nil {
		return nil, err
	}
	members, err := finalResult(c.Op, result)
	if err != nil {
		c.unanswered = c.Op == compose.OpCall
		return nil, c.unavailable(ctx, err)
	}
	final := &compose.Result{Members: members}
	if final.IsError() { // a cause gets the call an id, and the log a reason
		final.Cause = errors.New("the upstream's tool failed: " + firstText(members.Get("content")))
	}
	return final, nil
}

func (c *call) run(ctx context.Context, target Target) (rawjson.Object, error) {
	first := c.request(target)
	for range maxRounds {
		req := *first
		input, err := c.resume(ctx)
		if err != nil {
			return nil, err
		}
		req.params = append(slices.Clip(req.params), input...)

		result, err := c.send(ctx, &req)
		if rawjson.Text(result.Get("resultType")) == mcp.ResultTask {
			return c.followTask(ctx, result.JSON())
		}
		if req.task && result.Get("task") != nil {
			result, err = c.followLegacyTask(ctx, result.Get("task"))
		}
		again, err := c.nextRound(ctx, result, err)
		if !again {
			return result, err
		}
	}
	return nil, c.unavailable(ctx, fmt.Errorf("it asked for input more than %d times", maxRounds))
}

func (c *call) send(ctx context.Context, req *request) (rawjson.Object, error) {
	req.call = c
	result, err := c.upstream.send(ctx, c.Call, c.owner, req)
	return rawjson.Split(result), err
}

func (c *call) unavailable(ctx context.Context, cause error) error {
	return c.upstream.unavailable(ctx, c.Call, c.Op.Method(), cause)
}

// ownParams are the members that attache sets itself. The client's never pass, in any case of
// letters, or an upstream could be made to act on something that the filters did not see.
var ownParams = []string{"name", "uri", "ref", "arguments", "_meta", "inputResponses", "requestState", "task"}

func (c *call) request(target Target) *request {
	req := &request{method: c.Op.Method(), mirrored: target.Mirrored, task: target.TaskOnly, interactive: c.Op != compose.OpComplete}
	key := rawjson.String(cmp.Or(target.Name, c.Key))
	switch {
	case c.Op == compose.OpRead:
		req.params = rawjson.Object{{Key: "uri", Value: key}}
	case c.Op != compose.OpComplete:
		req.params = rawjson.Object{{Key: "name", Value: key}, {Key: "arguments", Value: c.Args}}
	case c.Kind == compose.Prompt:
		req.needs, req.params = "completions", rawjson.Object{{Key: "ref", Value: rawjson.Set([]byte(`{"type":"ref/prompt"}`), key, "name")}}
	default:
		req.needs, req.params = "completions", rawjson.Object{{Key: "ref", Value: rawjson.Set([]byte(`{"type":"ref/resource"}`), key, "uri")}}
	}
	for key, value := range rawjson.Members(c.Params) {
		if key == "_meta" {
			req.meta = withoutHopMeta(value)
		} else if !slices.ContainsFunc(ownParams, func(own string) bool { return strings.EqualFold(own, key) }) {
			req.params = append(req.params, rawjson.Member{Key: key, Value: value})
		}
	}
	return req
}

// capabilities returns what a modern upstream is told of the client, or for a nil call of any client.
func (c *call) capabilities() jsontext.Value {
	if c == nil {
		return anyClient
	}
	declared := rawjson.Split(c.terms.Capabilities).With("tasks", nil) // that is the legacy kind
	extensions := rawjson.Split(declared.Get("extensions")).With(mcp.ExtensionTasks, nil)
	if c.terms.Tasks {
		extensions = extensions.With(mcp.ExtensionTasks, jsontext.Value("{}"))
	}
	if len(extensions) == 0 {
		return declared.With("extensions", nil).JSON()
	}
	return declared.With("extensions", extensions.JSON()).JSON()
}

// notFound returns the modern form of the legacy error for a missing resource.
func (c *call) notFound(failure *mcp.Error) error {
	modern := &mcp.Error{Code: mcp.CodeInvalidParams, Message: failure.Message, Data: failure.Data}
	if c.Op == compose.OpRead && rawjson.Get(modern.Data, "uri") == nil {
		modern.Data = rawjson.Set(modern.Data, rawjson.String(c.Key), "uri")
	}
	return modern
}
