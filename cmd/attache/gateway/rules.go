package gateway

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
)

const rulesKind health.Kind = "rules"

// parseFirst is parse, but returns only once Envoy has the file's rules, the file has an error or ctx
// has ended. A pod's containers, its file and its rules arrive in any order, and exiting would speed none of them.
func (g *gateway) parseFirst(ctx context.Context) (tree *config.Tree, problems *config.Problems, compiled func()) {
	const pause, logEvery = 100 * time.Millisecond, 100
	for attempt := 0; ; attempt++ {
		if attempt == 0 || g.watcher.changed() {
			tree, problems, compiled = g.parse()
			compiled() // so as to notice a change during the wait
		}
		if problems.Failed() {
			return tree, problems, compiled
		}
		err := g.checkRules(ctx, tree)
		if err == nil || compose.Sleep(ctx, pause) != nil {
			return tree, problems, compiled
		}
		if attempt%logEvery == 0 {
			g.Log.Warn("waiting for Envoy", zap.Error(err))
		}
		g.healthStats.reportChanges(ctx)
	}
}

// checkRules asks whether Envoy has a file's egress rules, and reports its answer, if it gives one.
func (g *gateway) checkRules(ctx context.Context, tree *config.Tree) error {
	ctx, cancel := context.WithTimeout(ctx, applyTime)
	defer cancel()
	err := g.proxy.Holds(ctx, tree)
	if err == nil || errors.Is(err, egress.ErrRulesMissing) {
		g.rules.Report(err)
	}
	return err
}
