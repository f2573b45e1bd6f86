package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/resources"
	"github.com/attache-mcp/attache/envoy/mesh"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/requests"
)

type checkCommand struct {
	fileArgument
	jsonFlag
}

func (*checkCommand) Help() string { return example("attache check tools.yaml") }

func (c *checkCommand) Run(ctx context.Context) error {
	if resources.Detect(c.File) {
		_, problems := resources.Open(ctx, c.File)
		return c.report(problems)
	}
	tree, problems := gateway.Check(ctx, c.File)
	if !c.JSON && !problems.Failed() {
		defer noteClusterHosts(tree)
		defer noteOwnApproval(tree)
		defer noteUnlimited(tree)
	}
	return c.report(problems)
}

func (c *checkCommand) report(problems *config.Problems) error {
	if err := c.print(problems); err != nil || !problems.Failed() {
		return err
	}
	return errReported
}

// noteUnlimited points to egress.requests in one line. It is no warning, since the file is right as it is.
func noteUnlimited(tree *config.Tree) {
	var names []string
	tree.Root.Walk(func(server *config.Server) {
		if server.Egress != nil && !requests.Limited(server.Egress) && !server.HasRemoteSource() {
			names = append(names, server.Name.Value)
		}
	})
	if names != nil {
		fmt.Fprintf(os.Stderr, "note: Envoy allows any method and path on the hosts of %s; `requests: declared` under egress allows only what the tools send\n",
			display.Line(strings.Join(names, ", "), lineWidth))
	}
}

// noteOwnApproval points to by, where no approval has it.
func noteOwnApproval(tree *config.Tree) {
	if found := tree.Endpoint.Approvals; found.ByCaller != (config.Pos{}) && found.ByOthers == (config.Pos{}) {
		fmt.Fprintf(os.Stderr, "note: callers approve their own calls at %s; `by: [{role: lead}]` there asks someone else\n", display.Text(found.ByCaller.String()))
	}
}

// noteClusterHosts explains what Istio would do with the hosts that look like a cluster's. They are
// no warnings, since the file may never be served there.
func noteClusterHosts(tree *config.Tree) {
	hosts := map[string][]string{}
	tree.WalkEgress(func(server *config.Server) {
		for _, rule := range server.Egress.Rules() {
			why := mesh.Explain(rule.Host, "")
			if mesh.NamesService(rule.Host) {
				why = mesh.ServiceTypes
			}
			if why != "" && server.Egress.AllowPrivate.Value && !tree.Unresolved(rule.Entry.Value) {
				hosts[why] = append(hosts[why], tree.Secrets.Hide(rule.Entry.Value))
			}
		}
	})
	for _, why := range slices.Sorted(maps.Keys(hosts)) {
		fmt.Fprintf(os.Stderr, "note: for %s, with `attache envoy --for istio`: %s\n", display.Line(strings.Join(hosts[why], ", "), lineWidth), why)
	}
}

func (c *checkCommand) print(problems *config.Problems) error {
	if !c.JSON {
		for _, problem := range problems.All() {
			fmt.Println(display.Text(problem.String()))
		}
		if !problems.Failed() {
			fmt.Printf("%s: ok\n", c.File)
		}
		return nil
	}
	type entry struct {
		File     string `json:"file"`
		Line     int    `json:"line"`
		Column   int    `json:"column"`
		Severity string `json:"severity"`
		Message  string `json:"message"`
	}
	report := struct {
		OK       bool    `json:"ok"`
		Problems []entry `json:"problems"`
	}{OK: !problems.Failed()}
	for _, problem := range problems.All() {
		severity := "error"
		if problem.Warning {
			severity = "warning"
		}
		report.Problems = append(report.Problems, entry{problem.Pos.File, problem.Pos.Line, problem.Pos.Column, severity, problem.Message})
	}
	return printJSON(report)
}
