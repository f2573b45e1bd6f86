package upstream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// request is something to ask of the upstream, in a form that suits either era.
type request struct {
	method string
	// params and meta lack whatever the era adds.
	params, meta rawjson.Object
	// mirrored are the arguments that a modern upstream wants in headers too.
	mirrored []mcp.ParamHeader
	// needs, where set, is the capability that the request belongs to.
	needs string
	// task is set where a legacy upstream must be asked to run the request as a task.
	task bool
	// taskID is set where the request waits for the end of a legacy task.
	taskID string

	// call is the client's call that the request serves, if it serves one.
	call *call
	// interactive is whether its progress, logs and questions go to that client.
	interactive bool
	// polling requests are not counted against the call, and endless ones have no timeout.
	polling, endless bool
	// acknowledged is called when a subscription has begun.
	acknowledged func()
}

// errNotOffered means that the upstream lacks the capability that a request needs.
var errNotOffered = errors.New("the upstream does not offer that")

// send makes a request for a call, in the session of owner, which is empty for nobody's. It fails
// with the upstream's own *mcp.Error, or with an error that is fit for the client.
func (u *Upstream) send(ctx context.Context, call *compose.Call, owner string, req *request) (jsontext.Value, error) {
	for reopened := false; ; reopened = true {
		auth, err := u.authFor(ctx, call)
		if err != nil {
			return nil, err
		}
		response, err := u.attempt(ctx, auth, owner, req)
		u.forgetIfRefused(auth, err)
		if _, stale := errors.AsType[staleError](err); stale && !reopened {
			continue
		}
		_, suspended := errors.AsType[*suspended](err)
		if err == nil {
			u.health.Report(nil)
		}
		switch {
		case suspended || errors.Is(err, errNotOffered):
			return nil, err
		case err != nil:
			return nil, u.unavailable(ctx, call, req.method, err)
		case response.Error != nil:
			return nil, response.Error
		}
		return response.Result, nil
	}
}

func (u *Upstream) attempt(ctx context.Context, auth auth, owner string, req *request) (mcp.Message, error) {
	x := u.newInflight(ctx, req)
	defer x.close()
	if err := u.awaitCallersRestart(x.ctx, owner); err != nil {
		return mcp.Message{}, err
	}
	s, err := u.sessionFor(x.ctx, auth, owner)
	if transport.Status(err) == http.StatusUnauthorized {
		return mcp.Message{}, staleError{err}
	}
	if err != nil {
		return mcp.Message{}, err
	}
	defer s.release(true)
	undeclared := req.needs != "" && !s.offers(req.needs)
	if undeclared && !s.mayOffer(req.needs) {
		return mcp.Message{}, errNotOffered
	}
	u.follower.awaitSubscribed(x.ctx)
	if req.interactive && !s.revision.Modern() {
		s.prepareToRelay(x.ctx, req.call.terms)
	}
	response, err := s.run(x, auth.header)
	if undeclared && (response.Error != nil && err == nil || isUnknownMethod(transport.Status(err))) {
		return mcp.Message{}, errNotOffered
	}
	return response, err
}

// isUnknownMethod reports whether a status is one with which servers turn away a method that they lack.
func isUnknownMethod(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented
}

// ask makes a request of attache's own in this very session.
func (s *session) ask(ctx context.Context, req *request) (mcp.Message, error) {
	x := s.upstream.newInflight(ctx, req)
	defer x.close()
	return s.run(x, nil)
}

// run sends a request, and ends the session if the answer shows that it is no more.
func (s *session) run(x *inflight, auth http.Header) (mcp.Message, error) {
	x.claim = s.claimFor(x)
	if x.claim != nil {
		defer x.claim.end()
		if err := x.claim.begin(x.ctx); err != nil {
			return mcp.Message{}, err
		}
	}
	wire := s.encode(x.request, x.id, auth)
	wire.Receive = func(message mcp.Message) { s.receive(message, x) }
	if x.call != nil && !x.polling {
		if err := x.call.Budget.BeginRequest(x.ctx); err != nil {
			return mcp.Message{}, err
		}
		defer x.call.Budget.EndRequest()
		wire.Budget = &x.call.Budget
	}

	began := time.Now()
	s.begin(x)
	response, err := s.conn.Call(x.ctx, &wire)
	if err != nil {
		err = cmp.Or(context.Cause(x.ctx), err)
	} else if response.Error == nil && response.Result.Kind() != '{' && x.method != mcp.MethodSubscribe && x.method != mcp.MethodUnsubscribe {
		err = errors.New("its result is not an object")
	}
	if x.method == mcp.MethodCallTool {
		x.call.unanswered = err != nil && wire.MayHaveRun
	}
	s.finish(x, err != nil && wire.MayHaveRun)
	if errors.Is(err, context.DeadlineExceeded) && s.upstream.isStdio() {
		s.upstream.Go(s.replaceIfFrozen)
	}
	if x.call != nil && x.call.Trace != nil {
		s.trace(x.call, &wire, began, err)
	}
	return response, s.checkStale(x, auth, wire.Status, response.Error, err)
}

// retire has later requests open another session, and lets those in flight on this one finish.
func (u *Upstream) retire(s *session) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !s.retired {
		u.sessions.Remove(s.key)
	}
}

func (u *Upstream) nextID() jsontext.Value { return strconv.AppendInt(nil, u.lastID.Add(1), 10) }

// encode puts a request in the session's era.
func (s *session) encode(req *request, id jsontext.Value, auth http.Header) transport.Request {
	modern, terms := s.revision.Modern(), compose.Terms{}
	if req.interactive {
		terms = req.call.terms
	}
	meta := append(make(rawjson.Object, 0, len(req.meta)+5), req.meta...)
	if terms.Progress { // callers' own tokens could collide
		meta = append(meta, rawjson.Member{Key: mcp.MetaProgressToken, Value: id})
	}
	if modern {
		meta = append(meta,
			rawjson.Member{Key: mcp.MetaProtocolVersion, Value: modernVersion},
			rawjson.Member{Key: mcp.MetaClientInfo, Value: clientInfo},
			rawjson.Member{Key: mcp.MetaClientCapabilities, Value: req.call.capabilities()})
		if terms.LogLevel != "" {
			meta = append(meta, rawjson.Member{Key: mcp.MetaLogLevel, Value: rawjson.String(terms.LogLevel)})
		}
	}
	params := slices.Clip(req.params)
	if len(meta) > 0 {
		params = append(params, rawjson.Member{Key: "_meta", Value: meta.JSON()})
	}
	if req.task && !modern {
		params = append(params, rawjson.Member{Key: "task", Value: jsontext.Value("{}")})
	}
	wire := transport.Request{Message: mcp.Message{ID: id, Method: req.method, Params: params.JSON()}, Header: s.header(auth)}
	wire.Resumable = !modern
	if wire.Header != nil {
		req.addHeaders(wire.Header, modern)
	}
	return wire
}

var modernVersion = rawjson.String(string(mcp.Revision20260728))

func (req *request) addHeaders(header http.Header, modern bool) {
	if req.call != nil {
		for name, values := range req.call.TraceContext {
			header[http.CanonicalHeaderKey(name)] = values
		}
	}
	if !modern {
		return
	}
	header["Mcp-Method"] = []string{req.method}
	if member := mcp.NameMember(req.method); member != "" {
		header["Mcp-Name"] = []string{mcp.EncodeHeader(rawjson.Text(req.params.Get(member)))}
	}
	// From the arguments that are sent, which a hook or an override may have changed.
	for _, param := range req.mirrored {
		if text, ok := param.Text(req.params.Get("arguments")); ok {
			header.Set(param.Name, mcp.EncodeHeader(text))
		}
	}
}

func (s *session) trace(c *call, wire *transport.Request, began time.Time, err error) {
	event := compose.Event{
		Kind: compose.EventRequest, Path: c.Path + c.Key, Time: began, Took: time.Since(began), Err: err,
		Method: http.MethodPost, Status: wire.Status, Sent: wire.Sent, Received: wire.Received,
	}
	if u := s.upstream; u.isStdio() {
		event.Method, event.URL = "STDIO", u.Command.Args[0]
	} else {
		event.URL = u.URL.String()
	}
	c.Trace(event)
}
