package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/cases"
	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/display"
)

type testCommand struct {
	Files []string `arg:"" name:"cases" help:"Files of test cases, or folders to search for *.cases.yaml."`
	JUnit string   `name:"junit" placeholder:"FILE" help:"Also write the results there, as JUnit XML."`
	jsonFlag
}

func (*testCommand) Help() string { return example("attache test shop.cases.yaml --junit report.xml") }

func (c *testCommand) Run(ctx context.Context) error {
	paths, err := cases.Find(c.Files)
	if err != nil {
		return err
	}
	var suites []cases.Suite
	passed, failed := 0, 0
	for _, path := range paths {
		suite := cases.Suite{File: path}
		if suite.Results, err = runCases(ctx, path); err != nil {
			suite.Error, failed = err.Error(), failed+1
		}
		for _, result := range suite.Results {
			if len(result.Failures) == 0 {
				passed++
			} else {
				failed++
			}
		}
		suites = append(suites, suite)
		if !c.JSON {
			printSuite(suite, display.PaletteOf(os.Stdout))
		}
	}
	if err := c.report(suites, passed, failed); err != nil || failed == 0 {
		return err
	}
	return errReported
}

func runCases(ctx context.Context, path string) ([]cases.Result, error) {
	file, problems := cases.Load(path)
	if problems.Failed() {
		return nil, &gateway.LoadError{Problems: problems}
	}
	tree, problems := gateway.Parse(file.Server.Name, true)
	results, err := file.Run(ctx, tree, problems)
	if err == nil {
		printWarnings(problems)
	}
	return results, err
}

func (c *testCommand) report(suites []cases.Suite, passed, failed int) error {
	if c.JUnit != "" {
		report, err := cases.JUnit(suites)
		if err != nil {
			return err
		}
		if err := os.WriteFile(c.JUnit, report, 0o644); err != nil {
			return err
		}
	}
	if c.JSON {
		return printJSON(map[string]any{"passed": passed, "failed": failed, "files": suites})
	}
	fmt.Printf("%d passed, %d failed\n", passed, failed)
	return nil
}

func printSuite(suite cases.Suite, palette display.Palette) {
	if suite.Error != "" {
		fmt.Println(display.Text(suite.Error))
	}
	for _, result := range suite.Results {
		name := display.Line(result.Name, lineWidth)
		if len(result.Failures) == 0 {
			fmt.Println(palette.Paint(display.Green, "ok  "), name)
			continue
		}
		fmt.Printf("%s %s (%s)\n", palette.Paint(display.Red, "FAIL"), name, display.Text(result.At))
		for line := range strings.SplitSeq(display.Text(strings.Join(result.Failures, "\n")), "\n") {
			switch {
			case strings.HasPrefix(line, "-"):
				line = palette.Paint(display.Green, line)
			case strings.HasPrefix(line, "+"):
				line = palette.Paint(display.Red, line)
			}
			fmt.Println("    ", line)
		}
	}
}
