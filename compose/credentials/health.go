package credentials

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/oauthclient"
)

// addHealth lists the source, which is checked by fetching a credential.
func (c *Credentials) addHealth(env *compose.Env) *health.Part {
	return env.Health.Add(health.Credentials, env.Name(), func(ctx context.Context) error {
		_, err := c.Headers(ctx, &compose.Call{Caller: compose.CheckedAs(ctx)})
		if _, missing := errors.AsType[*MissingError](err); missing {
			return fmt.Errorf("it acts for each caller, whom --as and --token give: %w", err)
		}
		if _, refused := errors.AsType[*oauthclient.Refusal](err); refused {
			c.cache.health.Report(oauthclient.Explain(err)) // here, the caller is the one to try it with
		}
		return err
	})
}

// report records how a fetch went. That one caller has no credential, or is refused one, is no fault of the source's.
func (c *cache) report(from *service, r *compose.Request, err error) {
	if _, missing := errors.AsType[*MissingError](err); missing {
		return
	}
	explained := oauthclient.Explain(err)
	refusal, refused := errors.AsType[*oauthclient.Refusal](err)
	if !refused || !from.PerCaller || !refusal.RejectsGrant() {
		c.health.Report(explained, &r.Secrets)
	}
	if refused {
		from.env.Log.Warn("a credential was refused", zap.String("call_id", r.ID), zap.String("reason", fmt.Sprintf("%.1000s", r.Secrets.Hide(explained.Error()))))
	}
}
