package signin

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/state"
)

type hangingStore struct{ state.Store }

func (hangingStore) Get(context.Context, string) ([]byte, error) {
	time.Sleep(time.Minute)
	return nil, state.ErrUnavailable
}

func TestNotEveryRequestWaitsForAStoreThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endpoint := &config.Endpoint{PublicURL: config.Text{Value: "https://tools.test/mcp"}, Auth: &config.Auth{SignIn: &config.SignIn{}}}
		caller := &compose.Caller{Claims: []byte(`{"iss": "https://tools.test", "sid": "a"}`)}
		var endings Endings
		began := time.Now()
		for range 10 {
			if endings.HasEnded(t.Context(), endpoint, hangingStore{}, caller) {
				t.Error("the token was refused")
			}
		}
		if waited := time.Since(began); waited != time.Minute {
			t.Errorf("the requests waited %s in all, want one wait", waited)
		}
	})
}
