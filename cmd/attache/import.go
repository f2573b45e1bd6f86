package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/translate"
)

type importCommand struct {
	File   string `arg:"" help:"An sbproxy or Zilla file, an OpenAPI document, or a client's mcpServers file."`
	Output string `short:"o" type:"path" placeholder:"FILE" help:"Write a new file, with paths relative to it. Printed paths are absolute."`
}

func (*importCommand) Help() string {
	return example("attache import sb.yml -o tools.yaml", "attache import openapi.json > tools.yaml")
}

func (c *importCommand) Run(ctx context.Context) error {
	dir := ""
	if c.Output != "" {
		dir = filepath.Dir(c.Output)
	}
	text, problems := translate.Import(c.File, dir)
	if !problems.Failed() {
		// Only compiling finds a bad expression, script or schema, and here its place is still in the original.
		_, problems = gateway.Check(ctx, c.File)
	}
	if problems.Failed() {
		return &gateway.LoadError{Problems: problems}
	}
	printWarnings(problems)
	if c.Output == "" {
		_, err := os.Stdout.Write(text)
		return err
	}
	// The original may hold tokens, and a slip must not overwrite it.
	file, err := os.OpenFile(c.Output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
