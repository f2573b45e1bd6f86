package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/resources"
	"github.com/attache-mcp/attache/envoy"
)

// printForResources prints what the controller would give the mesh or, for a standalone gateway,
// the bootstrap that its pods' Envoy amounts to.
func (c *envoyCommand) printForResources(ctx context.Context, line *kong.Context) error {
	for _, step := range line.Path {
		if step.Flag != nil && !slices.Contains([]string{"output", "log-level", "log-format"}, step.Flag.Name) {
			return usageError{fmt.Errorf("--%s has no effect on resources, where the ToolGateway says what to print", step.Flag.Name)}
		}
	}
	assembly, problems := resources.Open(ctx, c.File)
	if assembly == nil {
		return &gateway.LoadError{Problems: problems}
	}
	printWarnings(problems)
	render := assembly.PrintMesh
	if assembly.Gateway.Mode() == resources.ModeStandalone {
		render = func(ctx context.Context) ([]byte, error) { return c.bootstrapOf(ctx, assembly) }
	}
	output, err := render(ctx)
	if err != nil {
		return err
	}
	return c.write(output)
}

func (c *envoyCommand) bootstrapOf(ctx context.Context, assembly *resources.Assembly) ([]byte, error) {
	c.Listen = envoy.Address(fmt.Sprint("0.0.0.0:", assembly.Gateway.Ports().HTTP))
	tree, problems := assembly.Files.Parse()
	envoy.CheckPrintable(tree, problems)
	options := c.envoyOptions()
	c.prepareIssuers(ctx, &options, tree, problems)
	if problems.Failed() {
		return nil, &gateway.LoadError{Problems: problems}
	}
	return c.render(options, tree, problems)
}
