// Package versions holds each tool to the contract that a lockfile records for it.
package versions

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

// Settings is the filter's own keys.
type Settings struct {
	Lockfile      config.Path             `key:"lockfile,required" doc:"The file that attache lock writes."`
	BlockUnlocked config.Bool             `key:"block_unlocked" doc:"Treat a tool that is not in the lockfile as a violation."`
	Declared      config.Map[config.Text] `key:"declared" doc:"Versions by tool name, in place of any that the tools declare."`
}

// maxProxied bounds the verdicts kept on tools that upstreams list.
const maxProxied = 10_000

var ops = []compose.Op{compose.OpCall}

type gate struct {
	*rule.Rule
	*Settings
	lockfile *Lockfile
	// declared holds the verdicts made at load, and proxied the latest on each other name.
	declared map[string]verdict
	proxied  *lru.Cache[string, verdict]
}

// verdict is why one definition breaks the lockfile, if it does.
type verdict struct {
	definition jsontext.Value
	reason     string
}

// Describe is for rule.Describe.
func (s *Settings) Describe() rule.Info {
	return rule.Info{Lockfile: s.Lockfile, Rest: s.BlockUnlocked.Value}
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	g := &gate{Rule: r, Settings: s, declared: map[string]verdict{}}
	g.proxied, _ = lru.New[string, verdict](maxProxied) // it fails only for a size below one
	for _, entry := range s.Declared {
		r.Globs([]config.Text{entry.Key}, rule.Kinds{compose.Tool: true})
		checkVersion(entry.Value, r.Env.Problems)
	}
	file := r.Env.Tree.ReadFile(s.Lockfile)
	if file.Data == nil {
		r.Env.Problems.Warnf(s.Lockfile.Pos, "run `attache lock` to write the lockfile")
	}
	g.lockfile = Parse(file, r.Env.Problems)
	if g.lockfile != nil {
		g.judgeDeclared()
	}
	hides := g.reason
	return rule.Behavior{Ops: ops, Hides: func(*compose.Caller) func(*compose.Component) string { return hides }}
}

// judgeDeclared lets `attache check` tell of what would otherwise just vanish from the list.
func (g *gate) judgeDeclared() {
	selects := g.Selector(ops)
	for _, tool := range g.Outline.Declared[compose.Tool] {
		reason := g.judge(tool)
		g.declared[tool.Name] = verdict{tool.Def, reason}
		if reason != "" && selects(tool) {
			g.Env.Problems.Warnf(cmp.Or(tool.Pos, g.Pos), "tool %q breaks %s%s: %s", tool.Name, g.Lockfile.Name, g.consequence(), reason)
		}
	}
}

func (g *gate) consequence() string {
	if g.Warns() {
		return ""
	}
	return ", and so is hidden"
}

func (g *gate) reason(tool *compose.Component) string {
	if tool.Connects { // it is attache's own, and no lockfile has it
		return ""
	}
	known, ok := g.declared[tool.Name]
	if !ok || !bytes.Equal(known.definition, tool.Def) {
		known, ok = g.proxied.Get(tool.Name)
	}
	if ok && bytes.Equal(known.definition, tool.Def) {
		return known.reason
	}
	reason := g.judge(tool)
	g.proxied.Add(tool.Name, verdict{tool.Def, reason})
	if reason != "" {
		g.Env.Log.Warn("a tool breaks the lockfile"+g.consequence(), zap.String("tool", tool.Name), zap.String("reason", reason))
	}
	return reason
}

func (g *gate) judge(tool *compose.Component) string {
	if g.lockfile == nil { // offline, its path may lack an env value
		return "the lockfile could not be read"
	}
	locked, ok := g.lockfile.Tools[tool.Name]
	if !ok {
		if g.BlockUnlocked.Value {
			return "it is not in the lockfile"
		}
		return ""
	}
	changes := locked.Changes(locked.counterpart(tool))
	if bump(locked.Version, cmp.Or(g.versionOf(tool), locked.Version)) >= changes.Grade() {
		return ""
	}
	return fmt.Sprintf("%.200s, a %s change from %s that needs version %s or a new lock",
		changes[0].What, changes.Grade(), locked.Version, next(locked.Version, changes.Grade()))
}

// versionOf returns the version that the file gives a tool, if any.
func (s *Settings) versionOf(tool *compose.Component) string {
	declared, _ := s.Declared.Get(tool.Name)
	if _, ok := parseSemver(tool.Version); !ok {
		return declared.Value
	}
	return cmp.Or(declared.Value, tool.Version)
}
