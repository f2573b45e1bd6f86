package config

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Reach is one thing outside itself that a block uses: a request, a tool or a program.
type Reach struct {
	// Method and URL are a request's. URL is a template, which is appended to Base where it is a path.
	Method    string
	Base, URL Template
	// Tool is a tool of the same server.
	Tool Text
	// Command is a program and its arguments.
	Command []string
	// After, in the request for a further page, is the request for the first.
	After *Reach

	// Server.Reaches sets By to whose it is, such as `tool "refund"`, and Arguments to a tool's input schema.
	By        string
	Arguments *Schema
}

// String returns the reach as the file gives it, such as "GET /orders/${args.id}" or "tool refund".
func (r Reach) String() string {
	switch {
	case r.Tool.IsSet():
		return "tool " + r.Tool.Value
	case r.Command != nil:
		return "run " + strings.Join(r.Command, " ")
	}
	return r.Method + " " + r.URL.Source
}

// Request returns the Reach of a request to a URL that is plain text.
func Request(method string, address Text) Reach {
	return Reach{Method: method, URL: Template{EscapeTemplate(address.Value), address.Pos}}
}

// VersionURL returns where the registry serves the schema.
func (r *Registry) VersionURL() Text {
	path := "/subjects/" + url.PathEscape(r.Subject.Value) + "/versions/" + url.PathEscape(r.Version.Or("latest"))
	return Text{strings.TrimSuffix(r.URL.Value, "/") + path, r.URL.Pos}
}

// SchemaRequests returns the requests that fetch those of the schemas that a registry holds. Any may be nil.
func SchemaRequests(schemas ...*Schema) (all []Reach) {
	for _, schema := range schemas {
		if schema != nil && schema.Registry != nil {
			all = append(all, Request(http.MethodGet, schema.Registry.VersionURL()))
		}
	}
	return all
}

// Reacher is a block that can tell, without being compiled, what it may use.
type Reacher interface{ Reaches(*Server) []Reach }

// Reaches returns what the blocks, which belong to server, may use.
func (b Blocks) Reaches(server *Server) (all []Reach) {
	for _, block := range b {
		if reacher, ok := block.Value.(Reacher); ok {
			all = extend(all, reacher.Reaches(server))
		}
	}
	return all
}

// extend is append, without a copy in the usual case of a single list.
func extend(all, more []Reach) []Reach {
	if all == nil {
		return slices.Clip(more)
	}
	return append(all, more...)
}

// Reaches returns what the work, which belongs to server, may use.
func (w *Work) Reaches(server *Server) (all []Reach) {
	for _, step := range w.AllSteps("") {
		all = extend(all, step.Action.Reaches(server))
	}
	return all
}

// Reaches returns what the server's own sources, credentials, tools and resources may use, at load or in a call.
func (s *Server) Reaches() (all []Reach) {
	add := func(by string, arguments *Schema, reaches ...[]Reach) {
		for _, reach := range slices.Concat(reaches...) {
			reach.By, reach.Arguments = by, arguments
			all = append(all, reach)
		}
	}
	for _, block := range slices.Concat(s.Sources, s.Credentials) {
		add(block.Key, nil, Blocks{block}.Reaches(s))
	}
	for _, tool := range s.Tools {
		add("tool "+strconv.Quote(tool.Name.Value), tool.InputSchema, tool.Reaches(s), SchemaRequests(tool.InputSchema, tool.OutputSchema))
	}
	for _, resource := range s.Resources {
		by := "resource " + strconv.Quote(resource.Name.Value)
		add(by, nil, resource.Reaches(s), SchemaRequests(resource.OutputSchema))
		if resource.List != nil {
			add(by, nil, resource.List.Reaches(s))
		}
	}
	return all
}
