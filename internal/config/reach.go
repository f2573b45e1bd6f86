package config

import (
	"slices"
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
func Request(method string, url Text) Reach {
	return Reach{Method: method, URL: Template{strings.ReplaceAll(url.Value, "$", "$$"), url.Pos}}
}

// Reacher is a block that can tell, without being compiled, what it may use.
type Reacher interface{ Reaches(*Server) []Reach }

// Reaches returns what the blocks, which belong to server, may use.
func (b Blocks) Reaches(server *Server) (all []Reach) {
	for _, block := range b {
		if reacher, ok := block.Value.(Reacher); ok {
			all = append(all, reacher.Reaches(server)...)
		}
	}
	return all
}

// Reaches returns what the work, which belongs to server, may use.
func (w *Work) Reaches(server *Server) (all []Reach) {
	for _, step := range w.AllSteps("") {
		all = append(all, step.Action.Reaches(server)...)
	}
	return all
}

// Reaches returns what the server's own sources, credentials, tools and resources may use in a
// call. Schemas that are fetched from a registry at load are not among that.
func (s *Server) Reaches() []Reach {
	all := slices.Concat(s.Sources, s.Credentials).Reaches(s)
	for _, tool := range s.Tools {
		all = append(all, tool.Reaches(s)...)
	}
	for _, resource := range s.Resources {
		all = append(all, resource.Reaches(s)...)
		if resource.List != nil {
			all = append(all, resource.List.Reaches(s)...)
		}
	}
	return all
}
