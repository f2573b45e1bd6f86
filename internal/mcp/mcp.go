// Package mcp holds the wire forms of the Model Context Protocol, on raw JSON.
package mcp

// Revision is a version of the protocol. Revisions are dates, so they compare as strings.
type Revision string

// The revisions that attache serves.
const (
	Revision20241105 Revision = "2024-11-05"
	Revision20250326 Revision = "2025-03-26"
	Revision20250618 Revision = "2025-06-18"
	Revision20251125 Revision = "2025-11-25"
	Revision20260728 Revision = "2026-07-28"
)

// Revisions lists the served revisions, newest first.
var Revisions = []Revision{Revision20260728, Revision20251125, Revision20250618, Revision20250326, Revision20241105}

// Modern reports whether the revision is of the stateless era, which has no initialize.
func (r Revision) Modern() bool { return r >= Revision20260728 }

// The extensions that attache itself takes part in.
const (
	ExtensionTasks = "io.modelcontextprotocol/tasks"
	ExtensionApps  = "io.modelcontextprotocol/ui"
)
