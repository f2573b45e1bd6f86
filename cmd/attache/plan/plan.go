// Package plan says what a change to a tool file does: to its tools, to who may use them, to
// where they can reach and to a model's context.
package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/versions"
)

// Plan is the difference between two files.
type Plan struct {
	Tools     []Tool   `json:"tools"`
	Resources []Tool   `json:"resources"`
	Prompts   []Tool   `json:"prompts"`
	Access    []Access `json:"access"`
	// Rules is the changes to what is checked on each call, whose effect only a call can show.
	Rules  []Change `json:"rules"`
	Egress []Change `json:"egress"`
	Tokens struct {
		Before int `json:"before"`
		After  int `json:"after"`
	} `json:"tokens"`
	// Unknown says what the plan could not see.
	Unknown []string `json:"unknown"`
}

// The things that can happen to a tool.
const (
	Added   = "added"
	Removed = "removed"
	Changed = "changed"
)

// Tool is one tool, resource or prompt that differs.
type Tool struct {
	Name    string           `json:"name"`
	Action  string           `json:"action"`
	Grade   versions.Grade   `json:"grade"`
	Changes versions.Changes `json:"changes"`
}

// Change is one difference in a server's rules.
type Change struct {
	// Server is empty for the served file itself.
	Server string `json:"server"`
	What   string `json:"what"`
	// Opens is set where the change allows, or may allow, something that was refused.
	Opens bool `json:"opens"`
}

// Compare returns the plan that leads from one file to another. It works offline.
func Compare(ctx context.Context, oldPath, newPath string) (*Plan, error) {
	var p *Plan
	err := open(ctx, oldPath, func(before *side) error {
		return open(ctx, newPath, func(after *side) (err error) {
			p, err = compare(ctx, before, after)
			return err
		})
	})
	return p, err
}

func compare(ctx context.Context, before, after *side) (p *Plan, err error) {
	p = &Plan{
		Tools:     compareComponents(before, after, compose.Tool),
		Resources: slices.Concat(compareComponents(before, after, compose.Resource), compareComponents(before, after, compose.Template)),
		Prompts:   compareComponents(before, after, compose.Prompt),
		Rules:     compareRules(before, after),
		Egress:    compareEgress(before, after),
	}
	if p.Access, err = compareAccess(ctx, before, after); err != nil {
		return nil, err
	}
	p.Tokens.Before, p.Tokens.After = trial.Tokens(before.listed...), trial.Tokens(after.listed...)
	for _, server := range after.unlocked {
		p.Unknown = append(p.Unknown, fmt.Sprintf("No lockfile has the tools that %s proxies: add a versions filter and run attache lock.", server))
	}
	p.hide(func(text string) string { return after.Secrets.Hide(before.Secrets.Hide(text)) })
	return p, nil
}

func (p *Plan) hide(hide func(string) string) {
	for _, tool := range p.Tools {
		for i := range tool.Changes {
			tool.Changes[i].What = hide(tool.Changes[i].What)
		}
	}
	for i := range p.Access {
		p.Access[i].Who = hide(p.Access[i].Who)
	}
	for _, changes := range [][]Change{p.Rules, p.Egress} {
		for i := range changes {
			changes[i].What = hide(changes[i].What)
		}
	}
}

// Breaks reports whether a client that worked may stop working.
func (p *Plan) Breaks() bool {
	return slices.ContainsFunc(slices.Concat(p.Tools, p.Resources, p.Prompts), func(tool Tool) bool { return tool.Grade == versions.Major })
}

// OpensAccess reports whether anyone gains, or may gain, the use of something.
func (p *Plan) OpensAccess() bool {
	return slices.ContainsFunc(p.Access, func(access Access) bool { return len(access.Gains) > 0 }) || opens(p.Rules)
}

// OpensEgress reports whether a server can reach something that it could not.
func (p *Plan) OpensEgress() bool { return opens(p.Egress) }

func opens(changes []Change) bool {
	return slices.ContainsFunc(changes, func(change Change) bool { return change.Opens })
}
