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

// Chart is a flowchart. Its text is Mermaid's, with numbers for ids, so that names appear only in labels.
type Chart struct {
	strings.Builder
	Nodes []Node
	Edges []Edge

	secrets *secret.Set
}

// Node is a server, a host, a tool or a step.
type Node struct {
	Shape Shape
	Lines []string
}

// Edge is an arrow between two of a chart's Nodes.
type Edge struct {
	From, To int
	Dotted   bool
	Label    string
}

// Shape is what Mermaid writes around a label.
type Shape string

// The shapes of a node.
const (
	Box     Shape = `["%s"]`
	Rounded Shape = `(["%s"])`
	Stacked Shape = `[["%s"]]`
)

func (c *Chart) node(shape Shape, lines ...string) int {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	var escaped []string
	for i, line := range lines {
		lines[i] = c.secrets.Hide(line)
		escaped = append(escaped, display.Mermaid(lines[i]))
	}
	c.Nodes = append(c.Nodes, Node{shape, lines})
	fmt.Fprintf(c, "  n%d"+string(shape)+"\n", len(c.Nodes), strings.Join(escaped, "<br>"))
	return len(c.Nodes) - 1
}

func (c *Chart) edge(edge Edge) {
	arrow := map[bool]string{false: "-->", true: "-.->"}[edge.Dotted]
	edge.Label = c.secrets.Hide(edge.Label)
	if edge.Label != "" {
		arrow += `|"` + display.Mermaid(edge.Label) + `"|`
	}
	c.Edges = append(c.Edges, edge)
	fmt.Fprintf(c, "  n%d %s n%d\n", edge.From+1, arrow, edge.To+1)
}

// Mounts draws each server, with its filters and the hosts that it may reach.
func Mounts(tree *config.Tree) *Chart {
	c := &Chart{secrets: tree.Secrets}
	c.WriteString("flowchart LR\n")
	c.server(tree.Root)
	return c
}

func (c *Chart) server(server *config.Server) int {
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
	id := c.node(Box, server.Name.Value, strings.Join(holds, ", "), labelled("filters", strings.Join(filters, ", ")))
	for _, rule := range server.Egress.Rules() {
		c.edge(Edge{From: id, To: c.node(Rounded, rule.Entry.Value), Dotted: true})
	}
	for _, mount := range server.Mounts {
		c.edge(Edge{From: id, To: c.server(mount.Server), Label: mount.Prefix.Value})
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
func Steps(ctx context.Context, loaded *gateway.Loaded, name string) (*Chart, error) {
	server, tool, err := find(loaded, name)
	if err != nil {
		return nil, err
	}
	planner := steps.NewPlanner(loaded.Options.EnvOf(server), nil, nil)
	owner := steps.Owner{Name: tool.Name.Value, IsTool: true}
	plan, _ := planner.Compile(ctx, owner, template.Scope{Roots: template.Args | template.Caller}, &tool.Work)
	edges := plan.Edges()

	c := &Chart{secrets: loaded.Secrets}
	c.WriteString("flowchart TD\n")
	start, ids := c.node(Rounded, name), map[string]int{}
	for _, step := range tool.AllSteps("") {
		ids[step.Name.Value] = c.step(step, server)
		if !slices.ContainsFunc(edges, func(edge steps.Edge) bool { return edge.To == step.Name.Value }) {
			c.edge(Edge{From: start, To: ids[step.Name.Value]})
		}
	}
	for _, edge := range edges {
		c.edge(Edge{From: ids[edge.From], To: ids[edge.To], Dotted: !edge.Needed})
	}
	return c, nil
}

func (c *Chart) step(step *config.Step, server *config.Server) int {
	shape, does := Box, step.Action[0].Key
	if reaches := step.Action.Reaches(server); len(reaches) > 0 {
		does = reaches[0].String()
	}
	var each string
	if step.ForEach.IsSet() {
		shape, each = Stacked, strings.Trim(string(step.ForEach.JSON()), `"`)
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
