package main

import (
	"context"
	"fmt"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/graph"
)

type graphCommand struct {
	fileArgument
	Tool string `arg:"" optional:"" help:"Draw this tool's steps, in place of the mounts."`
}

func (*graphCommand) Help() string { return example("attache graph shop.yaml order_summary") }

func (c *graphCommand) Run(ctx context.Context) error {
	tree, problems := gateway.Parse(c.File, true)
	return gateway.Offline(ctx, tree, problems, nil, func(loaded *gateway.Loaded) (err error) {
		chart := graph.Mounts(tree)
		if c.Tool != "" {
			chart, err = graph.Steps(ctx, loaded, c.Tool)
		}
		if err == nil {
			fmt.Print(chart)
		}
		return err
	})
}
