//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// lostAfter is when an operation that has not ended counts as lost.
const lostAfter = time.Minute

// caller is one user, of one era, who does one operation at a time and never tries again.
type caller struct {
	harness.Client
	// coder is the same user at the toolset in code mode.
	coder     harness.Client
	upstreams *upstreams
	outage    *outage
	name      string
	random    *rand.Rand
	// count is the id of the current request. Callers use the same ids, so only marks tell their replies apart.
	count int

	done            map[string]int
	writes, audited []string
}

func newCaller(t *testing.T, s *soak, index int) *caller {
	c := &caller{upstreams: s.upstreams, outage: &s.outage, name: fmt.Sprint("caller", index), random: rand.New(rand.NewPCG(1, uint64(index))), done: map[string]int{}}
	client := s.As(s.upstreams.token(c.name))
	client.Capabilities = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	client.Transport = &http.Transport{MaxIdleConnsPerHost: 4}
	c.Client = client.In(t, harness.Eras[index%2])
	client.URL += "/coding"
	c.coder = client.In(t, c.Revision)
	return c
}

var operations = map[string]func(*caller, context.Context) error{
	"read":     func(c *caller, ctx context.Context) error { return c.call(ctx, "read", c.signed()) },
	"large":    func(c *caller, ctx context.Context) error { return c.call(ctx, "large", c.signed()+padding+c.signed()) },
	"script":   func(c *caller, ctx context.Context) error { return c.call(ctx, "script", c.signed()) },
	"modern":   func(c *caller, ctx context.Context) error { return c.call(ctx, "modern_echo", c.mark()) },
	"legacy":   func(c *caller, ctx context.Context) error { return c.call(ctx, "legacy_echo", c.mark()) },
	"write":    func(c *caller, ctx context.Context) error { return c.wrote(c.call(ctx, "write", c.signed())) },
	"workflow": func(c *caller, ctx context.Context) error { return c.wrote(c.call(ctx, "workflow", c.signed())) },
	"approve":  func(c *caller, ctx context.Context) error { return c.wrote(c.call(ctx, "guarded", c.signed())) },
	"task":     func(c *caller, ctx context.Context) error { return c.wrote(c.call(ctx, "job", c.signed())) },
	"code":     (*caller).code,
	"decline":  (*caller).decline,
	"cancel":   (*caller).cancel,
	"resource": (*caller).resource,
	"list":     (*caller).list,
}

// errNoStore is a refusal, after which nothing may have been written.
var errNoStore = errors.New("refused for want of the store")

// What the operations may do while Redis is down. The others must pass as ever.
var (
	mayBeRefused = []string{"write", "task", "code"}
	// These pass an answer or a cancellation between the replicas.
	areLeftOut = []string{"approve", "decline", "cancel"}
)

func (c *caller) work(running context.Context, t *testing.T) {
	names := slices.Sorted(maps.Keys(operations))
	for tick := time.Tick(pace); running.Err() == nil; <-tick {
		c.count++
		c.do(t, names[c.random.IntN(len(names))])
	}
}

func (c *caller) do(t *testing.T, name string) {
	if slices.Contains(areLeftOut, name) {
		if !c.outage.TryRLock() {
			return
		}
		defer c.outage.RUnlock()
	}
	ctx, cancel := context.WithTimeout(t.Context(), lostAfter)
	defer cancel()
	inOutage := c.outage.watch()
	switch err := operations[name](c, ctx); {
	case err == nil:
		c.done[name]++
	case errors.Is(err, errNoStore) && inOutage() && slices.Contains(mayBeRefused, name):
		c.done["refused in the failover"]++
	default:
		t.Errorf("%s: %s, %s, in %s: %v", time.Now().Format(time.TimeOnly), name, c.mark(), c.Revision, err)
	}
}

func (c *caller) id() string     { return strconv.Itoa(c.count) }
func (c *caller) mark() string   { return c.name + "x" + c.id() }
func (c *caller) signed() string { return c.name + "/" + c.mark() }

// params asks for progress on every other call, which turns a workflow's reply into a stream.
func (c *caller) params(tool string) string {
	meta := []string{`{}`, `{"progressToken":1}`}[c.count%2]
	return fmt.Sprintf(`{"name":%q,"arguments":{"mark":%q},"_meta":%s}`, tool, c.mark(), meta)
}

// call accepts whatever it is asked, and follows a task to its end.
func (c *caller) call(ctx context.Context, tool, want string) error {
	reply, err := c.Converse(ctx, c.id(), c.params(tool), `{"action":"accept"}`)
	if task := reply.Get("result", "taskId"); task != "" {
		for unknown := false; err == nil && (unknown || reply.Get("result", "status") == `"working"`); {
			time.Sleep(pace / 2)
			inOutage := c.outage.watch()
			reply, err = c.Try(c.NewRequest(ctx, c.id(), mcp.MethodGetTask, `{"taskId":`+task+`}`))
			unknown = isAboutTheStore(reply) && inOutage()
		}
		if result := rawjson.Get(reply.Body, "result", "result"); result != nil {
			reply.Body = rawjson.Set(reply.Body, result, "result")
		}
	}
	return c.check(reply, err, !reply.IsError() && reply.Text() == want)
}

// check wants a result with the request's id, and notes that the audit log must have the request.
func (c *caller) check(reply harness.Reply, err error, right bool) error {
	if err != nil {
		return err
	}
	if isAboutTheStore(reply) && reply.Get("id") == c.id() {
		return fmt.Errorf("%w: %s", errNoStore, reply)
	}
	if !right || reply.Get("id") != c.id() || reply.Get("result") == "" {
		return fmt.Errorf("%s answered %.400s", reply.Header.Get(harness.ReplicaHeader), reply)
	}
	c.audited = append(c.audited, c.mark())
	return nil
}

func (c *caller) wrote(err error) error {
	if err == nil {
		c.writes = append(c.writes, c.mark())
	}
	return err
}

func (c *caller) code(ctx context.Context) error {
	source := fmt.Sprintf(`const mark = %q; return [await tools.read({mark}), await tools.write({mark})].join(" ")`, c.mark())
	reply, err := c.coder.Try(c.coder.NewRequest(ctx, c.id(), mcp.MethodCallTool, callOf("run_code", fmt.Sprintf(`{"code":%q}`, source))))
	return c.wrote(c.check(reply, err, !reply.IsError() && reply.Text() == c.signed()+" "+c.signed()))
}

func (c *caller) decline(ctx context.Context) error {
	reply, err := c.Converse(ctx, c.id(), c.params("guarded"), `{"action":"decline"}`)
	return c.check(reply, err, reply.IsError() && strings.Contains(reply.Text(), "approv"))
}

func (c *caller) resource(ctx context.Context) error {
	reply, err := c.Try(c.NewRequest(ctx, c.id(), mcp.MethodReadResource, `{"uri":"note://`+c.mark()+`"}`))
	return c.check(reply, err, reply.Text() == c.signed())
}

func (c *caller) list(ctx context.Context) error {
	reply, err := c.Try(c.NewRequest(ctx, c.id(), mcp.MethodListTools, ""))
	tools := reply.Get("result", "tools")
	if err == nil && (reply.Get("id") != c.id() || strings.Count(tools, `"reload_`) != 1 || strings.Count(tools, `_echo"`) != 2) {
		return fmt.Errorf("got %s", reply)
	}
	return err
}

// cancel gives up on a call that has reached the upstream, whose request must then end.
func (c *caller) cancel(ctx context.Context) error {
	arrived, ended := make(chan context.Context, 1), make(chan error, 1)
	c.upstreams.held.Store(c.mark(), arrived)
	calling, leave := context.WithCancel(ctx)
	defer leave()
	request := c.NewRequest(calling, c.id(), mcp.MethodCallTool, c.params("hold"))
	go func() {
		reply, err := c.Try(request)
		if len(reply.Body) > 0 {
			err = fmt.Errorf("a call that is cancelled gets no reply, and this one got %s", reply)
		}
		ended <- err
	}()
	var upstream context.Context
	select {
	case upstream = <-arrived:
	case err := <-ended:
		return errors.Join(errors.New("the call never reached the upstream"), err)
	}
	if c.Revision == harness.Modern {
		leave()
	} else if reply, err := c.Cancel(ctx, c.id()); reply.Status != http.StatusAccepted {
		return errors.Join(fmt.Errorf("the cancellation got %s", reply), err)
	}
	select {
	case <-upstream.Done():
	case <-time.After(20 * time.Second): // sooner than the call's own timeout
		return errors.New("the upstream's request goes on")
	}
	if err := <-ended; !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// listen keeps an idle stream open, opening another when a replica that stops ends or refuses it.
func (c *caller) listen(running context.Context, t *testing.T) {
	changes := 0
	for ; running.Err() == nil; time.Sleep(pace) {
		request := c.NewRequest(running, `"listen"`, mcp.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
		if c.Revision != harness.Modern {
			request = c.NewPost(running, "")
			request.Method = http.MethodGet
		}
		reply, err := c.Stream(request, func(message jsontext.Value) error {
			if rawjson.Text(message, "method") == mcp.NotifyToolsChanged {
				changes++
			}
			return nil
		})
		if running.Err() == nil && (err != nil || reply.Status != http.StatusOK && reply.Header.Get("Retry-After") == "") {
			t.Errorf("%s's stream ended with %s: %v", c.name, reply, err)
		}
	}
	if changes == 0 {
		t.Errorf("%s was told of no reload", c.name)
	}
}
