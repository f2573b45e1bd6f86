package config

import "slices"

// Source is a block that gives a server tools, resources or prompts besides those that it declares.
type Source interface{ Describe() SourceInfo }

// SourceInfo is what the commands need to know of a source without compiling it.
type SourceInfo struct {
	// Label is how a graph names it, such as "an MCP upstream".
	Label string
	// Purpose is how /api/egress labels the server's requests.
	Purpose string
	// Remote is set where only the other side knows what the source lists.
	Remote bool
	// GRPC is set where its requests are gRPC calls, for which Envoy needs routes of their own.
	GRPC bool
	// Shareable is set where its results are the same for every caller, but for what its outline and
	// components note in PerCaller. Without it no cache shares them.
	Shareable bool
}

// Completer is a source that adds to its server, or to itself, once the server's keys are decoded.
type Completer interface {
	Complete(in *Document, server *Server)
}

// DescribeSources describes each of the server's sources.
func (s *Server) DescribeSources() (all []SourceInfo) {
	for _, block := range s.Sources {
		if source, ok := block.Value.(Source); ok {
			all = append(all, source.Describe())
		}
	}
	return all
}

// HasRemoteSource reports whether the server itself lists anything that is not known at load.
func (s *Server) HasRemoteSource() bool {
	for _, source := range s.DescribeSources() {
		if source.Remote {
			return true
		}
	}
	return false
}

// CallsGRPC reports whether the server itself makes gRPC calls.
func (s *Server) CallsGRPC() bool {
	return slices.ContainsFunc(s.DescribeSources(), func(source SourceInfo) bool { return source.GRPC })
}

// Any reports whether holds is true of s or of a server below it.
func (s *Server) Any(holds func(*Server) bool) (found bool) {
	s.Walk(func(server *Server) { found = found || holds(server) })
	return found
}
