package config

import "strings"

// Reach is one thing outside itself that a block uses: a request, a tool or a program.
type Reach struct {
	// Method and URL are a request's. URL is a template, which is appended to Base where it is a path.
	Method    string
	Base, URL Template
	// Tool is a tool of the same server.
	Tool string
	// Command is a program and its arguments.
	Command []string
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
