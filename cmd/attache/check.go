package main

import (
	"context"
	"fmt"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
)

type checkCommand struct {
	fileArgument
	jsonFlag
}

func (*checkCommand) Help() string { return example("attache check tools.yaml") }

func (c *checkCommand) Run(ctx context.Context) error {
	_, problems := gateway.Check(ctx, c.File)
	if err := c.print(problems); err != nil || !problems.Failed() {
		return err
	}
	return errReported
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
