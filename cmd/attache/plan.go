package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/plan"
	"github.com/attache-mcp/attache/internal/display"
)

type planCommand struct {
	Old      string   `arg:"" help:"The file as it was."`
	New      string   `arg:"" help:"The file as it will be."`
	FailOn   []string `enum:"breaking,access,egress" placeholder:"KINDS" help:"Exit 1 on a breaking change, or on access or egress that opens: any of ${enum}."`
	JSON     bool     `xor:"format" help:"Print the plan as JSON."`
	Markdown bool     `xor:"format" help:"Print the plan as Markdown, for a pull request."`
}

func (*planCommand) Help() string {
	return example("git worktree add ../main main", "attache plan ../main/tools.yaml tools.yaml --fail-on breaking,egress")
}

func (c *planCommand) Run(ctx context.Context) error {
	p, err := plan.Compare(ctx, c.Old, c.New)
	if err != nil {
		return err
	}
	switch {
	case c.JSON:
		err = printJSON(p)
	case c.Markdown:
		p.WriteMarkdown(os.Stdout)
	default:
		p.WriteText(os.Stdout, display.PaletteOf(os.Stdout))
	}
	found := map[string]bool{"breaking": p.Breaks(), "access": p.OpensAccess(), "egress": p.OpensEgress()}
	if failed := slices.DeleteFunc(c.FailOn, func(kind string) bool { return !found[kind] }); len(failed) > 0 {
		return fmt.Errorf("the plan fails on: %s", strings.Join(failed, ", "))
	}
	return err
}
