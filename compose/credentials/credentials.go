// Package credentials works out the headers that a server adds to its upstream requests.
// Whether a request may carry them is for its sender to decide.
package credentials

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// placeholder stands in for a credential wherever secrets are hidden.
const placeholder = "${credentials}"

// MissingError means that the caller has no credential for this server's upstream.
type MissingError struct {
	// Message is for the caller: the file's own words, where it has them.
	Message string
}

func (e *MissingError) Error() string { return e.Message }

// Credentials is one server's credentials block. It is safe for concurrent use, and nil stands
// for a server that has none.
type Credentials struct {
	headers   []header
	perCaller bool
	// noun is what errors call one of headers.
	noun string
	// Where there is a source, its answer is fixed, kept by the source, or fetched and then cached.
	fixed  *Grant
	stored StoredSource
	source *service
	cache  *cache
}

type header struct {
	name  string
	value *template.Text
}

// New compiles the credentials of env.Server, and reports to env.Problems. It fetches nothing.
func New(ctx context.Context, env *compose.Env) *Credentials {
	if env.Server.Credentials == nil {
		return nil
	}
	file, c := SettingsOf(env.Server), &Credentials{fixed: &Grant{}, noun: "header"}
	scope := template.Scope{Roots: template.Caller | template.Token, Reads: &template.Reads{}}
	var authorization string
	if settings := config.Find[SourceSettings](file.Sources); settings != nil {
		scope.Roots, authorization = scope.Roots|template.Result, settings.Authorization()
		source := settings.Compile(ctx, env)
		c.fixed, c.stored = source.Fixed, source.Stored
		if c.fixed == nil && c.stored == nil {
			c.source = &service{source, env, file.Sources[0].Key}
		}
	}

	for _, entry := range file.Headers {
		rest.CheckHeaderName(env.Problems, entry.Key)
		if value := template.CompileText(env, scope, entry.Value); value != nil {
			rest.CheckHeaderValue(env.Problems, entry, value)
			c.headers = append(c.headers, header{http.CanonicalHeaderKey(entry.Key.Value), value})
		}
	}
	if len(file.Headers) == 0 && authorization != "" {
		c.headers = []header{{"Authorization", template.CompileText(env, scope, config.Template{Source: authorization, Pos: file.Pos})}}
	} else if len(c.headers) > 0 && scope.Roots&^scope.Reads.Roots&template.Result != 0 {
		env.Problems.Errorf(file.Pos, "no header reads result, so the source's answer would never be sent: "+
			`expected a header such as authorization: "%s"`, cmp.Or(authorization, "Bearer ${result.token}"))
	}

	c.perCaller = scope.Reads.Roots&(template.Principal|template.Request) != 0 || c.stored != nil || c.source != nil && c.source.PerCaller
	if c.source != nil {
		// A lookup starts from the server's defaults, and a token is only as good as the way to its issuer.
		key := "credentials " + config.Fingerprint(env.Name(), file, env.Server.Defaults, env.Server.Egress)
		c.cache, _ = lease.Hold(env.Lease, key, func() (*cache, error) { return newCache(c.addHealth(env)), nil })
	}
	return c
}

// AsVariables returns credentials from the same source whose Headers are a child's environment
// variables, which are worked out for each caller.
func (c *Credentials) AsVariables(env *compose.Env, variables config.Map[config.Template]) *Credentials {
	child := *cmp.Or(c, &Credentials{fixed: &Grant{}})
	child.headers, child.noun, child.perCaller = nil, "variable", true
	scope := template.Scope{Roots: template.Principal, Reads: &template.Reads{}}
	if len(SettingsOf(env.Server).Sources) > 0 {
		scope.Roots |= template.Result
	}
	for _, variable := range variables {
		child.headers = append(child.headers, header{variable.Key.Value, template.CompileText(env, scope, variable.Value)})
	}
	if scope.Reads.Roots&template.Result == 0 {
		child.fixed, child.stored, child.source = &Grant{}, nil, nil
	}
	return &child
}

// Stored returns the source, if it is one that keeps its own answers.
func (c *Credentials) Stored() StoredSource {
	if c == nil {
		return nil
	}
	return c.stored
}

// PerCaller reports whether two callers may get different headers.
func (c *Credentials) PerCaller() bool { return c != nil && c.perCaller }

// Identity returns who the upstream takes a caller for. Callers with the same one may share an
// upstream session or list. It is empty where everyone is the same, and holds no secret.
func (c *Credentials) Identity(caller *compose.Caller) string {
	switch {
	case !c.PerCaller() || isAnonymous(caller):
		return ""
	case caller.ID() == "":
		return digest(caller)
	}
	return caller.ID()
}

// Headers returns the headers for a caller, which may be nil, fetching a token if need be. It adds
// what is secret in them to the call that ctx carries. It may fail with a *MissingError.
func (c *Credentials) Headers(ctx context.Context, call *compose.Call) (http.Header, error) {
	if c == nil {
		return nil, nil
	}
	given, err := c.grant(ctx, call)
	if err != nil {
		return nil, err
	}
	headers, err := c.render(ctx, call, given.Answer)
	for _, secret := range secretsIn(headers, given) {
		call.Secrets.Add(secret, placeholder)
	}
	return headers, err
}

func (c *Credentials) grant(ctx context.Context, call *compose.Call) (*Grant, error) {
	switch {
	case c.stored != nil:
		answer, err := c.stored.Answer(ctx, call)
		return &Grant{Answer: answer, Texts: appendTexts(nil, answer)}, err
	case c.source == nil:
		return c.fixed, nil
	case c.source.PerCaller && isAnonymous(call.Caller):
		return nil, c.source.Missing
	}
	return c.cache.get(ctx, c.key(call.Caller), call, c.source)
}

// Forget drops the token behind headers that an upstream has refused, unless it has been replaced
// already. It reports whether Headers may now give others.
func (c *Credentials) Forget(caller *compose.Caller, refused http.Header) bool {
	if c == nil || c.source == nil && c.stored == nil {
		return false
	}
	isRefused := func(answer jsontext.Value) bool {
		current, err := c.render(context.Background(), &compose.Call{Caller: caller}, answer)
		for _, h := range c.headers {
			if h.value.Reads().Roots&(template.Result|template.Call) == template.Result && current.Get(h.name) != refused.Get(h.name) {
				return err != nil
			}
		}
		return true
	}
	if c.stored != nil {
		return c.stored.Forget(caller, isRefused)
	}
	c.cache.forget(c.key(caller), func(cached *Grant) bool { return isRefused(cached.Answer) })
	return true
}

func (c *Credentials) key(caller *compose.Caller) string {
	if !c.source.PerCaller {
		return ""
	}
	return digest(caller)
}

func (c *Credentials) render(ctx context.Context, call *compose.Call, answer jsontext.Value) (http.Header, error) {
	vars := template.Vars{Request: &compose.Request{Call: call}, Result: answer}
	headers := make(http.Header, len(c.headers))
	for _, h := range c.headers {
		switch value, complete, err := h.value.EvalOptional(ctx, &vars); {
		case errors.Is(err, template.ErrMissing):
			return nil, fmt.Errorf("credentials: %s %s reads a value that is not there", c.noun, h.name)
		case err != nil: // its message could quote the source's answer
			return nil, fmt.Errorf("credentials: %s %s could not be evaluated", c.noun, h.name)
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("credentials: %s %s would hold a control character", c.noun, h.name)
		case complete:
			headers[h.name] = []string{value}
		}
	}
	return headers, nil
}

// secretsIn returns the Authorization header's credential, and each string of the source's answer
// that went into a header. The rest of an answer, such as "Bearer", is too common to hide.
func secretsIn(headers http.Header, given *Grant) []string {
	var secrets []string
	scheme, credential, ok := strings.Cut(headers.Get("Authorization"), " ")
	if !ok {
		scheme, credential = "", scheme
	}
	for _, text := range given.Texts {
		for _, values := range headers {
			if strings.Contains(values[0], text) && !strings.EqualFold(text, scheme) {
				secrets = append(secrets, text)
			}
		}
	}
	return append(secrets, credential, given.Password)
}

func isAnonymous(caller *compose.Caller) bool {
	return caller == nil || caller.ID() == "" && caller.Token == ""
}

// digest covers everything of a caller's that a source can read, so that no two are given one
// answer unless the source could not have told them apart.
func digest(caller *compose.Caller) string {
	sum := sha256.Sum256(rawjson.Array(rawjson.String(caller.Issuer), rawjson.String(caller.Token), caller.Principal()))
	return hex.EncodeToString(sum[:])
}
