package upstream

import (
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

// The keys of a call's memory.
const (
	// pendingKey holds the round that waits for the client's answers.
	pendingKey = "upstream.pending"
	// answerKey, before a question's key, holds the answer for when a legacy upstream asks it again.
	answerKey = "upstream.answer."
)

const (
	// maxRounds bounds the input-required results that one request of a client's may lead to.
	maxRounds = 100
	// retryPause is the wait after a result that asks for nothing but to be called again.
	retryPause = 100 * time.Millisecond
	// codeURLRequired is how 2025-11-25 has a user visit a page before a call is made again.
	codeURLRequired = -32042
)

// Target is what a component's definition says of how to call it.
type Target struct {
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

	// progress is what the client was last told, and progressOf the request that said so.
	reporting  sync.Mutex
	progress   float64
	progressOf *inflight
}

// report relays progress. It must only rise, so a later round that starts counting again goes unheard until it is ahead.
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

// round is a pause in a call, as it is remembered while the client finds its answers.
type round struct {
	questions rawjson.Object
	// state is a modern upstream's requestState.
	state jsontext.Value
	// kind says what the answers are for.
	kind string
}

const (
	roundRetry  = "retry"  // a modern upstream takes them with the next request
	roundReplay = "replay" // a legacy upstream will ask again when the call runs again
	roundVisit  = "visit"  // they only say whether the user has been to a page
)

func (r round) json() jsontext.Value {
	return rawjson.Object{
		{Key: "kind", Value: rawjson.String(r.kind)}, {Key: "questions", Value: r.questions.JSON()}, {Key: "state", Value: r.state},
	}.JSON()
}

// Call forwards a call, read, get or completion, and returns its final result.
func (u *Upstream) Call(ctx context.Context, r *compose.Request, target Target) (*compose.Result, error) {
	c := &call{Request: r, upstream: u, terms: r.Client.Terms(), owner: r.Caller.ID()}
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
		u.follower.generations[compose.Tool].Add(1)
	}
	if err != nil {
		return nil, err
	}
	members, err := finalResult(r.Op, result)
	if err != nil {
		return nil, u.unavailable(ctx, r.Op.Method(), err)
	}
	return &compose.Result{Members: members}, nil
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
		if resultType := rawjson.Text(result.Get("resultType")); resultType == mcp.ResultTask {
			return c.followTask(ctx, result.JSON())
		} else if resultType == mcp.ResultInputRequired && c.Op != compose.OpComplete {
			if err := c.pause(ctx, result); err != nil {
				return nil, err
			}
			continue
		}
		if req.task && result.Get("task") != nil {
			result, err = c.followLegacyTask(ctx, result.Get("task"))
		}
		if over, ok := errors.AsType[*suspended](err); ok {
			c.Remember(pendingKey, round{kind: roundReplay, questions: over.question}.json())
			return nil, over.input
		}
		failure, ok := errors.AsType[*mcp.Error](err)
		if !ok || failure.Code != codeURLRequired || !c.terms.Revision.Modern() {
			return result, err
		}
		if err := c.pauseForVisit(failure); err != nil {
			return nil, err
		}
	}
	return nil, c.unavailable(ctx, fmt.Errorf("it asked for input more than %d times", maxRounds))
}

func (c *call) send(ctx context.Context, req *request) (rawjson.Object, error) {
	req.call = c
	result, err := c.upstream.send(ctx, c.Caller, c.owner, req)
	return rawjson.Split(result), err
}

func (c *call) unavailable(ctx context.Context, cause error) error {
	return c.upstream.unavailable(ctx, c.Op.Method(), cause)
}

// pause notes what a modern upstream's input-required result asks for.
func (c *call) pause(ctx context.Context, result rawjson.Object) error {
	next := round{kind: roundRetry, questions: rawjson.Split(result.Get("inputRequests"))}
	if state := result.Get("requestState"); state.Kind() == '"' {
		next.state = state
	}
	if err := checkQuestions(next.questions); err != nil {
		return c.unavailable(ctx, err)
	}
	c.Remember(pendingKey, next.json())
	if len(next.questions) == 0 {
		return compose.Sleep(ctx, retryPause)
	}
	return nil
}

// pauseForVisit turns a legacy error that names pages to visit into the questions that replaced it.
func (c *call) pauseForVisit(failure *mcp.Error) error {
	next := round{kind: roundVisit}
	for i, params := range rawjson.Elements(rawjson.Get(failure.Data, "elicitations")) {
		next.questions = append(next.questions, rawjson.Member{Key: fmt.Sprint("visit-", i+1), Value: rawjson.Object{
			{Key: "method", Value: rawjson.String(mcp.MethodElicit)}, {Key: "params", Value: forClient(params)},
		}.JSON()})
	}
	if len(next.questions) == 0 {
		return &mcp.Error{Code: mcp.CodeInternal, Message: failure.Message}
	}
	c.Remember(pendingKey, next.json())
	return nil
}

// resume gets the answers that the call waits for, if any, and returns what they add to its params.
// Until it has them all, the upstream is not troubled.
func (c *call) resume(ctx context.Context) (rawjson.Object, error) {
	pending := c.Recall(pendingKey)
	if pending == nil {
		return nil, nil
	}
	var answers rawjson.Object
	questions := rawjson.Split(rawjson.Get(pending, "questions"))
	if len(questions) > 0 {
		var err error
		if answers, err = c.ask(ctx, questions); err != nil {
			return nil, err
		}
	}
	c.Remember(pendingKey, nil)

	var input rawjson.Object
	switch rawjson.Text(pending, "kind") {
	case roundRetry:
		if input = input.With("requestState", rawjson.Get(pending, "state")); len(answers) > 0 {
			input = input.With("inputResponses", answers.JSON())
		}
	case roundReplay:
		for _, answer := range answers {
			c.Remember(answerKey+answer.Key, answer.Value)
		}
	case roundVisit:
		if slices.ContainsFunc(answers, func(answer rawjson.Member) bool { return rawjson.Text(answer.Value, "action") != "accept" }) {
			return nil, errors.New("the upstream needs the user to visit a page, and they declined")
		}
	}
	return input, nil
}

// ownParams are the members that attache sets itself. The client's never pass, in any case of
// letters, or an upstream could be made to act on something that the filters did not see.
var ownParams = []string{"name", "uri", "ref", "arguments", "_meta", "inputResponses", "requestState", "task"}

func (c *call) request(target Target) *request {
	req := &request{method: c.Op.Method(), mirrored: target.Mirrored, task: target.TaskOnly, interactive: c.Op != compose.OpComplete}
	key := rawjson.String(c.Key)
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
