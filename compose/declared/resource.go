package declared

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"mime"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

type resource struct {
	name, server, mimeType string
	// uri is nil where the URI has no captures.
	uri    *uriTemplate
	values completions
	output *schema.Schema
	// work is nil where the content is a file's.
	work   *work
	file   rest.Body
	isHTTP bool
}

func (c *compiler) resource(ctx context.Context, source *config.Resource) (compose.Entry, *resourceList) {
	r := &resource{
		name: source.Name.Value, server: c.env.Name(), mimeType: source.MIMEType.Value, values: completions{},
		output: schema.Compile(ctx, c.env, source.OutputSchema), isHTTP: source.Action != nil,
	}
	kind, scope := compose.Resource, template.Scope{Roots: template.Params | template.Caller, Whole: &template.Reads{}}
	if strings.ContainsAny(source.URI.Value, "{}") && !c.env.Tree.Unresolved(source.URI.Value) {
		var err error
		if r.uri, err = parseURITemplate(source.URI.Value); err != nil {
			c.env.Problems.Errorf(source.URI.Pos, "uri: %v", err)
			return compose.Entry{Component: &compose.Component{Kind: kind, URI: source.URI.Value, Pos: source.Pos}}, nil
		}
		kind, scope.Params = compose.Template, r.uri.names()
	}
	for _, entry := range source.Values {
		if name := entry.Key; r.uri != nil && !slices.Contains(scope.Params, name.Value) {
			c.env.Problems.Errorf(name.Pos, "values: %q is not a capture of the uri%s", name.Value, config.Suggest(name.Value, scope.Params))
		}
		r.values[entry.Key.Value] = config.Values(entry.Value)
	}
	if source.File.IsSet() {
		c.loadFile(r, source)
	} else {
		r.work, _ = c.work(ctx, steps.Owner{Name: r.name, TextOnly: source.Response == nil && r.output == nil}, scope, &source.Work, longestCall)
	}

	def := rawjson.Object{{Key: kind.KeyMember(), Value: rawjson.String(source.URI.Value)}}
	if r.mimeType != "" {
		def = def.With("mimeType", rawjson.String(r.mimeType))
	}
	component := c.component(kind, cmp.Or(source.URI.Pos, source.Pos), &source.Listed, def)
	component.URI = source.URI.Value
	component.Digest = config.Fingerprint(source.Work, source.File.Data, r.mimeType, r.output.JSON())
	if source.Action != nil || source.Steps != nil {
		component.Digest = config.Fingerprint(component.Digest, c.env.Server.Defaults)
	}
	if r.work != nil {
		r.work.describe(component, scope.Whole)
	}
	entry := compose.Entry{Component: component, Handle: r.handle}
	if r.uri == nil {
		return entry, nil
	}
	component.Matches = r.uri.matches
	return entry, c.resourceList(ctx, component, source.List)
}

func (c *compiler) loadFile(r *resource, source *config.Resource) {
	if source.Response != nil || source.Timeout.IsSet() {
		c.env.Problems.Errorf(source.File.Pos, "a file is served as it is, so response and timeout have no effect")
	}
	contentType := cmp.Or(r.mimeType, mime.TypeByExtension(filepath.Ext(source.File.Path)))
	r.file = rest.Verbatim(source.File.Data, contentType)
	r.mimeType = cmp.Or(r.mimeType, r.file.MediaType)
	if r.output == nil || source.File.Data == nil {
		return
	}
	pruned, err := conform(r.output, rest.NewBody(bytes.Clone(source.File.Data), contentType))
	if err != nil {
		c.env.Problems.Errorf(source.File.Pos, "%v", err)
	}
	r.file = rest.Body{JSON: pruned}
}

func (r *resource) handle(ctx context.Context, request *compose.Request) (*compose.Result, error) {
	if request.Op == compose.OpComplete {
		return r.values.complete(request), nil
	}
	body := r.file
	if r.work != nil {
		var err error
		if body, err = r.fetch(ctx, request); err != nil {
			return nil, err
		}
	}
	key, content, fallbackType := "text", body.JSON, "text/plain"
	switch {
	case body.Binary:
		key, fallbackType = "blob", "application/octet-stream"
	case content.Kind() != '"':
		content, fallbackType = rawjson.AppendString(nil, content), "application/json"
	}
	contents := rawjson.Object{
		{Key: "uri", Value: rawjson.String(request.Key)},
		{Key: "mimeType", Value: rawjson.String(cmp.Or(r.mimeType, body.MediaType, fallbackType))},
		{Key: key, Value: content},
	}
	encoded := contents.AppendMembers(append(make([]byte, 0, contents.Size()+2), "[{"...))
	return &compose.Result{Members: rawjson.Object{{Key: "contents", Value: append(encoded, "}]"...)}}}, nil
}

func (r *resource) fetch(ctx context.Context, request *compose.Request) (rest.Body, error) {
	vars := &template.Vars{Request: request, Tool: r.name, Server: r.server}
	if r.uri != nil {
		vars.Params = r.uri.match(request.Key)
	}
	v, err := r.work.do(ctx, vars)
	if err == nil && r.output != nil {
		v.JSON, err = conform(r.output, v.Body)
	}
	if status, ok := errors.AsType[*rest.StatusError](err); ok && r.isHTTP && r.uri != nil && status.Response.Status == http.StatusNotFound {
		return rest.Body{}, compose.ErrNotFound
	}
	if err != nil {
		return rest.Body{}, v.run.Explain(err)
	}
	// YAML and JSON can hold bytes only as base64.
	if v.step == nil && v.JSON.Kind() == '"' && rest.IsBinary(r.mimeType) {
		if data, err := base64.StdEncoding.DecodeString(rawjson.Text(v.JSON)); err == nil {
			return rest.Verbatim(data, r.mimeType), nil
		}
	}
	return v.Body, nil
}
