// Package graph draws a file's mounts, or a tool's steps, as a Mermaid flowchart.
package graph

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/secret"
)

// chart is a flowchart being written. Its ids are numbers, so that names appear only in labels.
type chart struct {
	strings.Builder
	secrets *secret.Set
	nodes   int
}

// The shapes of a node, around its label.
const (
	box     = `["%s"]`
	rounded = `(["%s"])`
	stacked = `[["%s"]]`
)

func (c *chart) node(shape string, lines ...string) string {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	for i, line := range lines {
		lines[i] = display.Mermaid(c.secrets.Hide(line))
	}
	c.nodes++
	fmt.Fprintf(c, "  n%d"+shape+"\n", c.nodes, strings.Join(lines, "<br>"))
	return fmt.Sprint("n", c.nodes)
}

func (c *chart) edge(from, arrow, label, to string) {
	if label != "" {
		arrow += `|"` + display.Mermaid(c.secrets.Hide(label)) + `"|`
	}
	fmt.Fprintf(c, "  %s %s %s\n", from, arrow, to)
}

// Mounts draws each server, with its filters and the hosts that it may reach.
func Mounts(tree *config.Tree) string {
	c := &chart{secrets: tree.Secrets}
	c.WriteString("flowchart LR\n")
	c.server(tree.Root)
	return c.String()
}

func (c *chart) server(server *config.Server) string {
	var holds, filters []string
	for kind, n := range [...]int{compose.Tool: len(server.Tools), compose.Resource: len(server.Resources), compose.Prompt: len(server.Prompts)} {
		if n == 1 {
			holds = append(holds, fmt.Sprint("1 ", compose.Kind(kind)))
		} else if n > 1 {
			holds = append(holds, fmt.Sprintf("%d %ss", n, compose.Kind(kind)))
		}
	}
	for _, source := range server.DescribeSources() {
		if source.Label != "" {
			holds = append(holds, source.Label)
		}
	}
	for _, filter := range server.Filters {
		filters = append(filters, filter.Kind.Value)
	}
	id := c.node(box, server.Name.Value, strings.Join(holds, ", "), labelled("filters", strings.Join(filters, ", ")))
	for _, rule := range server.Egress.Rules() {
		c.edge(id, "-.->", "", c.node(rounded, rule.Entry.Value))
	}
	for _, mount := range server.Mounts {
		c.edge(id, "-->", mount.Prefix.Value, c.server(mount.Server))
	}
	return id
}

func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + " " + text
}

// Steps draws a declared tool, given its listed name. A solid arrow is a step that must succeed
// first, and a dotted one a step that is only read.
func Steps(ctx context.Context, loaded *gateway.Loaded, name string) (string, error) {
	server, tool, err := find(loaded, name)
	if err != nil {
		return "", err
	}
	planner := steps.NewPlanner(loaded.Options.EnvOf(server), nil, nil)
	owner := steps.Owner{Name: tool.Name.Value, IsTool: true, Scope: template.Scope{Roots: template.Args | template.Caller}}
	edges := planner.Compile(ctx, owner, &tool.Work).Edges()

	c := &chart{secrets: loaded.Secrets}
	c.WriteString("flowchart TD\n")
	start, ids := c.node(rounded, name), map[string]string{}
	for _, step := range tool.AllSteps("") {
		ids[step.Name.Value] = c.step(step, server)
		if !slices.ContainsFunc(edges, func(edge steps.Edge) bool { return edge.To == step.Name.Value }) {
			c.edge(start, "-->", "", ids[step.Name.Value])
		}
	}
	for _, edge := range edges {
		c.edge(ids[edge.From], map[bool]string{true: "-->", false: "-.->"}[edge.Needed], "", ids[edge.To])
	}
	return c.String(), nil
}

func (c *chart) step(step *config.Step, server *config.Server) string {
	shape, does := box, step.Action[0].Key
	if reaches := step.Action.Reaches(server); len(reaches) > 0 {
		does = reaches[0].String()
	}
	var each string
	if step.ForEach.IsSet() {
		shape, each = stacked, strings.Trim(string(step.ForEach.JSON()), `"`)
	}
	return c.node(shape, step.Name.Value, does, labelled("for each of", each), labelled("if", step.Condition.Source))
}

func find(loaded *gateway.Loaded, name string) (owner *config.Server, tool *config.Tool, err error) {
	var names []string
	for _, listed := range loaded.Server.Outline().Declared[compose.Tool] {
		names = append(names, listed.Name)
		if listed.Name != name {
			continue
		}
		loaded.Tree.Root.Walk(func(server *config.Server) {
			at := slices.IndexFunc(server.Tools, func(t *config.Tool) bool { return t.Name.Value == listed.OriginName })
			if server.Name.Value == listed.Origin && at >= 0 {
				owner, tool = server, server.Tools[at]
			}
		})
	}
	if tool == nil {
		return nil, nil, fmt.Errorf("the file declares no tool %q%s", name, config.Suggest(name, names))
	}
	return owner, tool, nil
}
