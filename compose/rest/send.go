package rest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/outbound"
)

// message is a request with its templates filled in.
type message struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// trusted is whether its host may have the server's credentials.
	trusted bool
	// rpc is set where the request stands for a call in another protocol.
	rpc *RPC
}

// exchange is one use of a Call: its requests, retries and redirects.
type exchange struct {
	*Call
	r   *compose.Request
	use *Use
}

// fetch sends a message until it has an ok response or may try no more.
func (x exchange) fetch(ctx context.Context, m *message, vars *template.Vars) (*Response, error) {
	for attempt, note := 1, ""; ; attempt++ {
		if attempt > 1 {
			note = fmt.Sprintf(" (after %d attempts)", attempt)
		}
		response, err := x.attempt(ctx, m)
		if attempt >= x.retry.attempts || ctx.Err() != nil || !x.retry.covers(m.effect(), response, err) {
			return x.judge(ctx, vars, response, err, note)
		}
		wait := x.retry.wait(attempt, response)
		if deadline, bounded := ctx.Deadline(); bounded && wait >= time.Until(deadline) {
			note += fmt.Sprintf(" (the next attempt, in %s, would be past the call's timeout)", wait.Round(time.Millisecond))
			return x.judge(ctx, vars, response, err, note)
		}
		if x.r.Trace != nil {
			if err == nil {
				err = errors.New(response.statusLine())
			}
			x.r.Trace(compose.Event{Kind: compose.EventRetry, Path: x.r.Path + x.use.Step, Time: time.Now(), Took: wait, Err: err})
		}
		if err := x.client.env.Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

func (x exchange) judge(ctx context.Context, vars *template.Vars, response *Response, err error, note string) (*Response, error) {
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, note)
	}
	switch passed, err := x.isOK(ctx, vars, response); {
	case passed:
		return response, nil
	case err != nil:
		// The usual cause is an error page where JSON was expected, which says more than the expression does.
		note += fmt.Sprintf(", on which ok failed (%v)", err)
	case response.Status/100 == 2:
		note += ", but not ok"
	}
	return nil, newStatusError(response, &x.r.Secrets, note)
}

func (c *Call) isOK(ctx context.Context, vars *template.Vars, response *Response) (bool, error) {
	if c.ok == nil {
		return response.Status/100 == 2, nil
	}
	answered := *vars
	answered.Response = response.Members()
	return c.ok.Eval(ctx, &answered)
}

// attempt sends a message and follows its redirects.
func (x exchange) attempt(ctx context.Context, m *message) (*Response, error) {
	for hops := 0; ; hops++ {
		response, err := x.authorized(ctx, m)
		if err != nil || !x.followRedirects || !isRedirect(response) {
			return response, err
		}
		if hops == maxRedirects {
			return nil, fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		if m, err = m.redirected(response); err != nil {
			return nil, err
		}
	}
}

// authorized sends a message with the server's credentials, where its host may have them. A 401
// means that nothing was done, so with a fresh token even a write may go once more.
func (x exchange) authorized(ctx context.Context, m *message) (*Response, error) {
	credentials := x.client.credentials
	if credentials == nil || !m.trusted {
		return x.roundTrip(ctx, m, nil)
	}
	for renewed := false; ; renewed = true {
		headers, err := credentials.Headers(ctx, x.r.Call)
		if err != nil {
			return nil, err
		}
		response, err := x.roundTrip(ctx, m, headers)
		if err != nil || response.Status != http.StatusUnauthorized || !credentials.Forget(x.r.Caller, headers) || renewed {
			return response, err
		}
	}
}

// roundTrip makes one request, on the call's budget and within the timeout.
func (x exchange) roundTrip(ctx context.Context, m *message, credentials http.Header) (response *Response, err error) {
	if err := x.r.Budget.BeginRequest(ctx); err != nil {
		return nil, err
	}
	defer x.r.Budget.EndRequest()
	began := time.Now()
	if x.r.Trace != nil {
		defer func() { x.trace(m, began, response, err) }()
	}
	if deadline, bounded := ctx.Deadline(); !bounded || deadline.Sub(began) > x.timeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, x.timeout, x.timedOut)
		defer cancel()
	}

	ctx = outbound.WithSecrets(outbound.WithCallID(ctx, x.r.ID), &x.r.Secrets)
	answer, err := x.client.env.Transport.RoundTrip(m.request(ctx, credentials, x.r.TraceContext))
	if err != nil {
		err = causeOf(ctx, m, err)
		x.reportHealth(m.url, nil, err)
		if egress, ok := errors.AsType[*outbound.Error](err); !isSafe(m.effect()) && (!ok || egress.Fault == outbound.FaultReset) {
			x.use.MayHaveWritten = true
		}
		return nil, err
	}
	defer answer.Body.Close()
	x.reportHealth(m.url, answer, nil)
	read := readBody
	if x.use.Unread && answer.StatusCode/100 == 2 {
		read = readAsText
	}
	if x.parser != nil {
		read = x.parser.read
	}
	body, err := read(answer, &x.r.Budget)
	if err != nil {
		x.use.MayHaveWritten = x.use.MayHaveWritten || !isSafe(m.effect())
		return nil, fmt.Errorf("reading an %s: %w", StatusLine(answer.StatusCode), causeOf(ctx, m, err))
	}
	return &Response{Status: answer.StatusCode, Code: m.rpc.codeOf(answer, body), Header: answer.Header, Body: body, from: m.url}, nil
}

// causeOf returns why a request failed. Whatever has no better name is a broken connection, after
// which the upstream may have acted.
func causeOf(ctx context.Context, m *message, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	_, isEgress := errors.AsType[*outbound.Error](err)
	_, isLimit := errors.AsType[*compose.LimitError](err)
	if isEgress || isLimit || errors.Is(err, compose.ErrOverloaded) || errors.Is(err, outbound.ErrEncoding) || errors.Is(err, outbound.ErrMalformed) {
		return err
	}
	return &outbound.Error{Fault: outbound.FaultReset, Host: m.url.Host, Detail: err.Error()}
}

func (x exchange) trace(m *message, began time.Time, response *Response, err error) {
	event := compose.Event{
		Kind: compose.EventRequest, Path: x.r.Path + x.use.Step, Time: began, Took: time.Since(began), Err: err,
		Method: m.method, URL: m.url.String(), Sent: m.body,
	}
	if response != nil {
		event.Status = response.Status
	}
	if response != nil && !x.r.OmitBodies {
		event.Received = []byte(textOf(response.Body.JSON))
	}
	x.r.Trace(event)
}

// request returns the message for a transport, which may keep it. A header of the message's own
// wins over a credential, and that over the trace context.
func (m *message) request(ctx context.Context, credentials, trace http.Header) *http.Request {
	header := make(http.Header, len(m.header)+len(credentials)+len(trace)+1)
	header["User-Agent"] = userAgent
	for _, lesser := range [...]http.Header{trace, credentials} {
		for name, values := range lesser {
			header[http.CanonicalHeaderKey(name)] = values
		}
	}
	maps.Copy(header, m.header)
	request := http.Request{Method: m.method, URL: m.url, Host: m.url.Host, Header: header}
	if len(m.body) > 0 {
		request.ContentLength = int64(len(m.body))
		request.Body = io.NopCloser(bytes.NewReader(m.body))
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(m.body)), nil }
	}
	return request.WithContext(m.rpc.mark(ctx))
}

// userAgent replaces Go's, which some APIs block. Others refuse a request that has none.
var userAgent = []string{"attache"}
