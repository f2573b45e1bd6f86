// Package egress sends upstream requests through Envoy's egress listener, which alone decides
// whether each may go.
package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/requests"
)

const (
	userAgent = "attache"
	// maxResends bounds the closed connections that one read may meet.
	maxResends = 5
)

// Client is the processor's side of one egress listener. It is safe for concurrent use.
type Client struct {
	connections connections
	inventory   *inventory
	// takesNames is whether Envoy's configuration knows an envoy.NamedID, as the first release's does not.
	takesNames atomic.Bool
}

// New returns a client of the egress listener at address. It connects on first use.
func New(address envoy.Address) *Client {
	return &Client{connections: connections{address: address}, inventory: newInventory()}
}

// Close ends every connection, and the requests on them.
func (c *Client) Close() { c.connections.close() }

// Inventory serves the hosts that requests have gone to, for /api/egress.
func (c *Client) Inventory() http.Handler { return c.inventory }

// Reached returns what Inventory serves.
func (c *Client) Reached() []Reached { return c.inventory.report().Endpoints }

// Transport returns the RoundTripper that sends requests under one server's rules. It follows no
// redirects, decompresses nothing and never sends a write twice. Unless the request's context has
// ended, it fails with an *outbound.Error.
func (c *Client) Transport(server *config.Server) http.RoundTripper {
	t := &transport{client: c, server: server, id: []string{envoy.ServerID(server)}, purpose: purpose(server), callsGRPC: server.CallsGRPC()}
	if server.Egress != nil { // one without rules must not be given those of another with its name
		t.namedID = []string{envoy.NamedID(server)}
	}
	if proxy := server.Egress.ForwardProxy(); proxy != nil && proxy.Authorization != "" {
		t.proxyAuthorization = []string{proxy.Authorization}
	}
	return outbound.Translating(t)
}

// ErrRulesMissing is Holds' verdict on an Envoy that answers, but has other rules than the file's.
var ErrRulesMissing = errors.New("the egress rules are not in Envoy's configuration")

// Holds checks that Envoy has the egress rules of every server in a tree. It contacts no upstream.
func (c *Client) Holds(ctx context.Context, tree *config.Tree) error {
	var servers []*config.Server
	tree.WalkEgress(func(server *config.Server) {
		if server.Egress != nil {
			servers = append(servers, server)
		}
	})
	var missing []string
	var held *config.Server
	for _, server := range servers {
		known, err := c.knows(ctx, envoy.ServerID(server))
		switch {
		case err != nil:
			return err
		case known:
			held = server
		default:
			missing = append(missing, strconv.Quote(server.Name.Value))
		}
	}
	if held != nil {
		known, err := c.knows(ctx, envoy.NamedID(held))
		if err != nil {
			return err
		}
		c.takesNames.Store(known)
	}
	if missing != nil {
		return rulesMissing(missing...)
	}
	return nil
}

func rulesMissing(quotedNames ...string) error {
	return fmt.Errorf("server %s: %w; give Envoy what `attache envoy` prints for this file (a server without a name takes its file's)", strings.Join(quotedNames, ", "), ErrRulesMissing)
}

// knows asks whether Envoy has rules for an id.
func (c *Client) knows(ctx context.Context, id string) (bool, error) {
	probe := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "http", Host: "attache.invalid", Path: "/"}}
	response, _, err := c.connections.send(ctx, probe, http.Header{serverHeader: {id}, probeHeader: {"1"}})
	if err != nil {
		return false, fmt.Errorf("no answer from Envoy's egress listener at %s: %w", c.connections.address, err)
	}
	response.Body.Close()
	return response.StatusCode == http.StatusNoContent, nil
}

var (
	serverHeader             = http.CanonicalHeaderKey(envoy.ServerHeader)
	probeHeader              = http.CanonicalHeaderKey(envoy.ProbeHeader)
	grpcHeader               = http.CanonicalHeaderKey(envoy.GRPCHeader)
	localHeader              = http.CanonicalHeaderKey(envoy.LocalHeader)
	connectTimeHeader        = http.CanonicalHeaderKey(envoy.ConnectTimeHeader)
	proxyAuthorizationHeader = http.CanonicalHeaderKey(envoy.ProxyAuthorizationHeader)

	defaultUserAgent = []string{userAgent}
)

type transport struct {
	client             *Client
	server             *config.Server
	id, namedID        []string
	purpose            string
	proxyAuthorization []string
	callsGRPC          bool
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	response, sent, err := t.send(request)

	var fault *outbound.Error
	switch {
	case err == nil && response.Header[localHeader] == nil:
		response.Request, response.Body = request, &body{response.Body, request}
	case err == nil:
		response.Body.Close()
		fault = localFault(response.StatusCode, response.Header.Get(localHeader), t.server.Egress)
		if fault.Fault == outbound.FaultDenied && requests.Limited(t.server.Egress) && t.server.Egress.Allows(request.URL) {
			fault = requests.Fault(request)
		}
	case ctx.Err() != nil:
	case sent:
		fault = &outbound.Error{Fault: outbound.FaultReset}
	default:
		fault = &outbound.Error{Fault: outbound.FaultConnect, Detail: "the request did not reach Envoy's egress listener"}
	}
	if sent {
		t.client.inventory.record(t, request, fault)
	}
	if sent && (fault == nil || !fault.Refused()) {
		outbound.CountTraffic(request)
	}
	switch {
	case fault != nil:
		fault.Host = request.URL.Host
		return nil, fault
	case err != nil:
		return nil, context.Cause(ctx)
	}
	return response, nil
}

// send sends a read again if it met a kept connection that the upstream had just closed, as curl
// and net/http do. Each such failure uses up one connection.
func (t *transport) send(request *http.Request) (response *http.Response, sent bool, err error) {
	ctx, header := request.Context(), t.header(request)
	for resends := 0; ; resends++ {
		response, sent, err = t.sendWithID(request, header)
		if err != nil || resends == maxResends || !lostKeptConnection(response) || !outbound.IsRead(request) {
			return response, sent, err
		}
		request = request.WithContext(ctx) // a copy, since the caller's must keep its body
		if !rewind(request) {
			return response, sent, nil
		}
		response.Body.Close()
	}
}

// sendWithID uses the form of id that Envoy last knew. If its configuration has since been replaced
// by one that knows only the other, nothing has reached the upstream, so the request goes again.
func (t *transport) sendWithID(request *http.Request, header http.Header) (response *http.Response, sent bool, err error) {
	ctx, named := request.Context(), t.namedID != nil && t.client.takesNames.Load()
	id, other := t.id, t.namedID
	if named {
		id, other = other, id
	}
	header[serverHeader] = id
	response, sent, err = t.client.connections.send(ctx, request, header)
	if err != nil || other == nil || !unknownServer(response) {
		return response, sent, err
	}
	request, header = request.WithContext(ctx), header.Clone()
	if !rewind(request) {
		return response, sent, nil
	}
	response.Body.Close()
	header[serverHeader] = other
	response, sent, err = t.client.connections.send(ctx, request, header)
	if err == nil && !unknownServer(response) {
		t.client.takesNames.Store(!named)
	}
	return response, sent, err
}

func unknownServer(response *http.Response) bool {
	return response.StatusCode == envoy.StatusUnknownServer && response.Header[localHeader] != nil
}

// body reports a response that breaks off as the upstream's fault. HTTP/2's own error would speak
// of the stream from Envoy, which neither a caller nor an operator knows of.
type body struct {
	io.ReadCloser
	request *http.Request
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && b.request.Context().Err() == nil {
		err = &outbound.Error{Fault: outbound.FaultReset, Host: b.request.URL.Host, Detail: "the body was cut short"}
	}
	return n, err
}

// header returns the request's headers as Envoy takes them, but for the server's id.
func (t *transport) header(request *http.Request) http.Header {
	header := make(http.Header, len(request.Header)+2)
	header["User-Agent"] = defaultUserAgent
	for name, values := range request.Header {
		// Of two ids Envoy would believe the first, so no spelling of ours may come from outside.
		name = http.CanonicalHeaderKey(name)
		if !strings.HasPrefix(name, "X-Attache-") {
			header[name] = values
		}
	}
	if t.callsGRPC && header.Get("Content-Type") == "application/grpc" {
		header[grpcHeader] = header["Content-Type"]
		delete(header, "Content-Type")
	}
	if t.proxyAuthorization != nil {
		header[proxyAuthorizationHeader] = t.proxyAuthorization
	}
	return header
}
