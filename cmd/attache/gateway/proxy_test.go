package gateway

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/envoy/egress"
)

func TestAwaitRules(t *testing.T) {
	for name, test := range map[string]struct {
		upAfter, rulesAfter time.Duration
		want                error
	}{
		"Envoy starts late":       {time.Hour, time.Hour, nil},
		"the rules follow it":     {time.Hour, time.Hour + rulesGrace/2, nil},
		"the rules are not there": {0, time.Hour, egress.ErrRulesMissing},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := awaitRules(t.Context(), zap.NewNop(), func() error {
				switch waited := time.Since(began); {
				case waited < test.upAfter:
					return syscall.ECONNREFUSED
				case waited < test.rulesAfter:
					return egress.ErrRulesMissing
				}
				return nil
			})
			if !errors.Is(err, test.want) {
				t.Errorf("%s: got %v, want %v", name, err, test.want)
			}
		})
	}
}
