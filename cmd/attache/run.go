package main

import (
	"context"
	"fmt"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/envoy/launch"
	"github.com/attache-mcp/attache/internal/logging"
)

type runCommand struct {
	fileArgument
	listenerFlags
	statusFlags
	envoyFlag
	Workers int `placeholder:"N" help:"Envoy's worker threads. Default: one for each CPU."`
}

func (*runCommand) Help() string {
	return "It reloads when the files change, and on SIGHUP.\n\n" + example("attache run tools.yaml --listen 127.0.0.1:8080")
}

func (c *runCommand) Run(ctx context.Context, log *logging.Log) error {
	binary, err := launch.Find(c.Envoy)
	if err != nil {
		return err
	}
	own := launch.Options{Binary: binary, Options: c.envoyOptions(), Workers: c.Workers}
	return gateway.Run(ctx, c.gatewayOptions(c.File, log), own, func(url string) { fmt.Println("serving MCP at", url) })
}
