package rest

import (
	"cmp"
	"context"
	"errors"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// shape is a query or a body: what each layer says of it, to be merged.
type shape []shapeLayer

type shapeLayer struct {
	value *template.JSON
	// keep, where set, holds the only properties that this layer may send.
	keep  *schema.Schema
	layer layer
}

type compileFunc = func(*compose.Env, template.Scope, config.Shape) *template.JSON

// compileShape compiles each layer's source. A schema prunes the call's own, or else all the arguments.
func (c *Client) compileShape(ctx context.Context, scope template.Scope, sources []config.Shape, keep *config.Schema, compile compileFunc) shape {
	kept, ownScope := schema.Compile(ctx, c.env, keep), scope
	if keep != nil && !sources[inCall].IsSet() {
		scope.ArgsRead.Add(template.ArgsRead{Names: kept.Names(), All: len(kept.Properties()) == 0})
		ownScope.ArgsRead = nil
		sources[inCall].Data = config.Data{Kind: config.String, Text: "${args}", Pos: keep.Pos}
		if scope.Roots&template.Params != 0 {
			sources[inCall].Text = "${params}"
		}
	}
	var s shape
	for i, source := range sources {
		for _, later := range sources[i+1:] {
			source.Data = without(source.Data, later.Data)
		}
		switch {
		case !source.IsSet():
		case layer(i) == inCall:
			s = append(s, shapeLayer{value: compile(c.env, ownScope, source), keep: kept, layer: inCall})
		default:
			s = append(s, shapeLayer{value: compile(c.env, scope, source), layer: layer(i)})
		}
	}
	return s
}

// without returns data less what a later layer is known to replace, which need not then be evaluated.
func without(data, later config.Data) config.Data {
	if data.Kind != config.Object || later.Kind != config.Object {
		if later.Kind == config.Absent || later.Kind == config.Object || later.Kind == config.String && data.Kind == config.Object {
			return data
		}
		return config.Data{}
	}
	members := data.Members
	data.Members = nil
	for _, member := range members {
		over, _ := later.Members.Get(member.Key.Value)
		member.Value = without(member.Value, over)
		if member.Value.IsSet() {
			data.Members = append(data.Members, member)
		}
	}
	return data
}

// eval merges the layers from one on. It returns nil where none gives a value.
func (s shape) eval(ctx context.Context, vars *template.Vars, from layer, escape template.Escape) (merged jsontext.Value, err error) {
	for _, part := range s {
		if part.layer < from {
			continue
		}
		value, err := part.value.EvalEscaped(ctx, vars, escape)
		if err != nil {
			return nil, err
		}
		if value != nil {
			merged = merge(merged, part.keep.Prune(value))
		}
	}
	return merged, nil
}

func merge(under, over jsontext.Value) jsontext.Value {
	if under.Kind() != '{' || over.Kind() != '{' {
		return over
	}
	members := rawjson.Split(under)
	known := len(members)
	for key, value := range rawjson.Members(over) {
		if at := slices.IndexFunc(members[:known], func(m rawjson.Member) bool { return m.Key == key }); at >= 0 {
			members[at].Value = merge(members[at].Value, value)
		} else {
			members = append(members, rawjson.Member{Key: key, Value: value})
		}
	}
	return members.JSON()
}

var errNotObject = errors.New("expected an object")

// checkFields reports a query, form or multipart that can never be an object.
func (c *Client) checkFields(key string, source config.Shape) {
	if source.IsSet() && source.Kind != config.Object && (source.Kind != config.String || !strings.HasPrefix(source.Text, "${")) {
		c.env.Problems.Errorf(source.Pos, "%s: expected a map, or a placeholder that gives one", key)
	}
}

func (c *Client) compileQuery(ctx context.Context, scope template.Scope, layers layers) shape {
	sources := make([]config.Shape, len(layers))
	for i, block := range layers {
		c.checkFields("query", block.Query)
		sources[i] = block.Query
	}
	keep, _ := latest(layers, func(h *HTTP) *config.Schema { return h.QuerySchema })
	return c.compileShape(ctx, scope, sources, keep, template.CompileJSON)
}

// addQuery adds the query's pairs to a URL. A key that the URL has already is left as it is, so
// that a link to the next page is not given the first page's values again, unless a layer after
// the URL's own gives that key.
func (c *Call) addQuery(ctx context.Context, vars *template.Vars, from layer, target *url.URL) error {
	value, err := c.query.eval(ctx, vars, from, nil)
	if err != nil || value == nil {
		return err
	}
	if value.Kind() != '{' {
		return errNotObject
	}
	pairs, err := encodePairs(value, &vars.Request.Budget)
	if err != nil {
		return err
	}
	if target.RawQuery == "" {
		target.RawQuery = string(pairs)
		return nil
	}
	later, err := c.query.eval(ctx, vars, max(from, c.target.layer+1), nil)
	if err != nil {
		return err
	}
	added, _ := url.ParseQuery(string(pairs)) // they have just been encoded
	kept := pairsWithout(target.RawQuery, func(key string) bool {
		name, _, _ := strings.Cut(key, "[")
		return rawjson.Get(later, key) != nil || added.Has(key) && rawjson.Get(later, name) != nil
	})
	target.RawQuery = strings.Join(kept, "&")
	target.RawQuery = strings.Join(append(kept, pairsWithout(string(pairs), target.Query().Has)...), "&")
	return nil
}

// pairsWithout splits a query into its pairs, less those whose key is to be dropped.
func pairsWithout(query string, drop func(key string) bool) []string {
	return slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		escaped, _, _ := strings.Cut(pair, "=")
		key, _ := url.QueryUnescape(escaped) // a malformed key matches none
		return pair == "" || drop(key)
	})
}

// payload is a request's body.
type payload struct {
	// key is the one that gives it: body, body_base64, form or multipart.
	key string
	shape
	// isFile holds the fields of a multipart that are written as files.
	isFile map[string]bool
}

func (p *payload) hasFields() bool { return p.key == "form" || p.key == "multipart" }

func payloadOf(block *HTTP) (key string, source config.Shape) {
	switch {
	case block.Form.IsSet():
		return "form", block.Form
	case block.Multipart.IsSet():
		return "multipart", block.Multipart
	case block.BodyBase64.IsSet():
		return "body_base64", block.BodyBase64
	case block.Body.IsSet():
		return "body", block.Body
	}
	return "", source
}

func (c *Client) compilePayload(ctx context.Context, scope template.Scope, layers layers) payload {
	p, sources := payload{key: "body"}, make([]config.Shape, len(layers))
	var keep *config.Schema
	// A read inherits no body: the poll that follows a POST does not send that again.
	method, from := latest(layers, func(h *HTTP) config.Text { return h.Method })
	from = max(from, inCall)
	if method.Or(http.MethodGet) != http.MethodGet && method.Value != http.MethodHead {
		from = inDefaults
	}
	for i := from; int(i) < len(layers); i++ {
		if layers[i].BodySchema != nil {
			keep = layers[i].BodySchema
		}
		key, source := payloadOf(layers[i])
		if key == "" {
			continue
		}
		if key != p.key {
			clear(sources)
			p = payload{key: key, isFile: map[string]bool{}}
		}
		sources[i] = source
		c.checkPayload(&p, source)
		for _, member := range source.Members {
			if key == "multipart" {
				p.isFile[member.Key.Value] = c.isFile(member.Value)
			}
		}
	}
	if keep != nil && p.key == "body_base64" {
		c.env.Problems.Errorf(keep.Pos, "body_schema has no effect on body_base64")
	}
	p.shape = c.compileShape(ctx, scope, sources, keep, template.CompileBody)
	if p.shape != nil && !method.IsSet() && !c.env.Problems.Failed() {
		c.env.Problems.Warnf(cmp.Or(sources[len(sources)-1].Pos, sources[inCall].Pos), "this %s is sent with GET, the default method; did you mean method: POST?", p.key)
	}
	return p
}

func (c *Client) checkPayload(p *payload, source config.Shape) {
	switch {
	case p.hasFields():
		c.checkFields(p.key, source)
	case p.key == "body_base64" && source.Kind != config.String:
		c.env.Problems.Errorf(source.Pos, "body_base64: expected a string in base64, or a placeholder that gives one")
	}
}

var fileKeys = []string{"filename", "content_type", "content", "base64"}

// isFile reports whether a multipart field is written as a file, or as a list of files. Only the
// tool file decides that: an object that a caller sends is data, whatever its keys.
func (c *Client) isFile(data config.Data) bool {
	if data.Kind == config.Array {
		files := slices.DeleteFunc(slices.Clone(data.Items), func(item config.Data) bool { return !c.isFile(item) })
		return len(files) > 0 && len(files) == len(data.Items)
	}
	_, hasText := data.Members.Get("content")
	_, hasBytes := data.Members.Get("base64")
	_, hasName := data.Members.Get("filename")
	if !hasBytes && (!hasText || !hasName) {
		return false
	}
	for _, member := range data.Members {
		if key := member.Key; !slices.Contains(fileKeys, key.Value) {
			c.env.Problems.Errorf(key.Pos, "unknown key %q in a file: expected %s%s", key.Value, strings.Join(fileKeys, ", "), config.Suggest(key.Value, fileKeys))
		}
	}
	if hasText && hasBytes {
		c.env.Problems.Errorf(data.Pos, "a file takes content or base64, not both")
	}
	return true
}

// addTo gives a message its body, and the content type that goes with it.
func (p *payload) addTo(ctx context.Context, vars *template.Vars, from layer, m *message) error {
	var escape template.Escape
	if p.key == "body" {
		escape = template.EscapeFor(m.header.Get("Content-Type"))
	}
	value, err := p.eval(ctx, vars, from, escape)
	if err != nil || value == nil {
		return err
	}
	if p.hasFields() && value.Kind() != '{' {
		return errNotObject
	}
	contentType, mediaType := jsonType, jsonType
	if given := m.header.Get("Content-Type"); given != "" {
		contentType = given
		mediaType, _, _ = mime.ParseMediaType(given) // a malformed type is just another type
	}
	if p.key == "form" && mediaType != formType {
		contentType, mediaType = formType, formType
	}
	switch budget := &vars.Request.Budget; {
	case p.key == "multipart":
		m.body, contentType, err = encodeMultipart(value, p.isFile, budget)
	case p.key == "body_base64":
		contentType = cmp.Or(m.header.Get("Content-Type"), bytesType)
		if m.body, err = decodeBase64(value); err == nil {
			err = budget.Take(len(m.body))
		}
	case mediaType == formType && value.Kind() == '{':
		m.body, err = encodePairs(value, budget)
	case isJSON(mediaType):
		m.body, err = value, budget.Take(len(value))
	default:
		m.body, err = []byte(textOf(value)), budget.Take(len(value))
	}
	m.header.Set("Content-Type", contentType)
	return err
}
