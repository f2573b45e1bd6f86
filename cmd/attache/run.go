package main

import (
	"context"
	"fmt"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/envoy/launch"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/logging"
)

type runCommand struct {
	fileArgument
	listenerFlags
	statusFlags
	envoyFlag
	Console bool `help:"Serve the web console with no sign-in. The listener must be on loopback."`
	Workers int  `placeholder:"N" help:"Envoy's worker threads. Default: one for each CPU."`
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
	options := c.gatewayOptions(c.File, log)
	options.LocalConsole = c.Console
	return gateway.Run(ctx, options, own, func(origin, path string) {
		fmt.Println("serving MCP at", origin+path)
		if c.Console {
			fmt.Println("the console is at", origin+config.PagesPath)
		}
	})
}
