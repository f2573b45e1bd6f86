package versions

import (
	"cmp"
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/rule"
)

const firstVersion = "1.0.0"

// Drift is how one tool differs from a lockfile.
type Drift struct {
	Tool string `json:"tool"`
	// From is empty for a tool that was added, and To for one that was removed.
	From    string  `json:"from,omitempty"`
	To      string  `json:"to,omitempty"`
	Changes Changes `json:"changes,omitempty"`
	// Needs is the least version that the changes call for, where the declared one is lower.
	Needs string `json:"needs,omitempty"`
}

// Select returns the tools that an entry of filters governs, each with the version that it gives them.
func (s *Settings) Select(r *rule.Rule, tools []*compose.Component) []*compose.Component {
	var selected []*compose.Component
	for _, tool := range compose.Where(tools, r.Selector(ops)) {
		versioned := *tool
		versioned.Version = s.versionOf(tool)
		selected = append(selected, &versioned)
	}
	return selected
}

// HoldsFormer reports whether the lockfile has one of the tools, unchanged, in its former form.
func (l *Lockfile) HoldsFormer(tools []*compose.Component) bool {
	return slices.ContainsFunc(tools, func(tool *compose.Component) bool {
		locked, ok := l.Tools[tool.Name]
		return ok && !locked.holds(tool.Def) && locked.holds(locked.counterpart(tool))
	})
}

// Update returns the lockfile that accepts the tools as they are, and how it differs from old.
// A tool that declares no version is given the next one that its changes call for.
func Update(old *Lockfile, tools []*compose.Component) (*Lockfile, []Drift) {
	updated := &Lockfile{GeneratedFor: old.GeneratedFor, Tools: map[string]Locked{}}
	var drifts []Drift
	isFormer := old.HoldsFormer(tools)
	for _, tool := range tools {
		if _, ok := updated.Tools[tool.Name]; ok {
			continue // two filters share the lockfile
		}
		drift := Drift{Tool: tool.Name, To: cmp.Or(tool.Version, firstVersion)}
		if locked, ok := old.Tools[tool.Name]; ok {
			drift.From, drift.Changes = locked.Version, locked.Changes(locked.counterpart(tool))
			least := next(locked.Version, drift.Changes.Grade())
			drift.To = cmp.Or(tool.Version, least)
			if bump(drift.From, drift.To) < drift.Changes.Grade() {
				drift.Needs = least
			}
		}
		updated.Tools[tool.Name] = lockTool(tool, drift.To)
		// Where only an upgrade has made an operation a tool, the file has not changed.
		upgraded := drift.From == "" && isFormer && tool.Former != nil && tool.Former() == nil
		if !upgraded && (drift.From != drift.To || drift.Changes != nil) {
			drifts = append(drifts, drift)
		}
	}
	for name, locked := range old.Tools {
		if _, ok := updated.Tools[name]; !ok {
			drifts = append(drifts, Drift{Tool: name, From: locked.Version})
		}
	}
	slices.SortFunc(drifts, func(a, b Drift) int { return cmp.Compare(a.Tool, b.Tool) })
	return updated, drifts
}
