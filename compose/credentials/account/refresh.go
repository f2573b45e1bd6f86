package account

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/oauthclient"
)

const (
	// lockTime outlasts a refresh and the storing of its tokens.
	lockTime = requestTime + saveTime + 5*time.Second
	// saveTime is how long the store is tried with new tokens, since the old refresh token may be spent.
	saveTime = 5 * time.Second
	// failureTime is how long a failed refresh stands for the next.
	failureTime = 5 * time.Second
	pollEvery   = 50 * time.Millisecond
)

// outcome is how a refresh stands. Its lock holds it, for the other calls and replicas to read.
type outcome string

const (
	refreshing outcome = "refreshing"
	// refused may be the service's way to say that a token has expired, or a fault of the client's
	// settings. So the caller is offered the link, and the account is kept.
	refused outcome = "refused"
	failed  outcome = "failed"
)

func (o outcome) Error() string {
	return "refreshing your token has " + string(o) + "; try again shortly"
}

// current returns the caller's record with a token that works, or nil.
func (a *Account) current(ctx context.Context, caller *compose.Caller) (*record, error) {
	for {
		r, err := a.load(ctx, caller)
		if r == nil {
			return nil, err
		}
		if !r.due() {
			if time.Since(r.Stored) > renewEvery {
				_ = a.update(ctx, caller, func(r *record) *record { return r }) // the next call tries again
			}
			return r, nil
		}
		switch fresh, err := a.refreshOnce(ctx, caller); {
		case err == nil:
			return fresh, nil
		case r.works():
			return r, nil
		case errors.Is(err, refused):
			return nil, nil
		case !errors.Is(err, refreshing):
			return nil, err
		}
		if err := compose.Sleep(ctx, pollEvery); err != nil {
			return nil, err
		}
	}
}

// refreshOnce refreshes unless another call is doing so: many services end a grant whose refresh token is used twice.
func (a *Account) refreshOnce(ctx context.Context, caller *compose.Caller) (*record, error) {
	// A call that is cancelled must not lose the new tokens.
	ctx, store, lock := context.WithoutCancel(ctx), a.env.Store, a.key("lock", caller.ID())
	won, err := store.Claim(ctx, lock, []byte(refreshing), lockTime)
	if err != nil {
		return nil, err
	}
	if !won {
		if stands, _ := store.Get(ctx, lock); stands != nil {
			return nil, outcome(stands)
		}
		return nil, refreshing
	}
	r, err := a.refresh(ctx, caller)
	if err == nil {
		_ = store.Delete(ctx, lock) // or else it expires
		return r, nil
	}
	a.env.Log.Warn("could not refresh an account's token", zap.String("sub", caller.Subject), zap.Error(oauthclient.Explain(err)))
	ended := failed
	if refusal, ok := errors.AsType[*oauthclient.Refusal](err); ok && !refusal.Busy() {
		ended = refused
	}
	_ = store.Set(ctx, lock, []byte(ended), failureTime) // or else the lock expires
	return nil, ended
}

func refreshGrant(token string) url.Values {
	return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}}
}

func (a *Account) refresh(ctx context.Context, caller *compose.Caller) (*record, error) {
	old, err := a.load(ctx, caller) // again, since the lock's last holder may have just finished
	if old == nil || !old.due() {
		return old, err
	}
	answer, failure := a.requestToken(ctx, old.Discovered, refreshGrant(old.RefreshToken))
	refusal, _ := errors.AsType[*oauthclient.Refusal](failure)
	if failure != nil && (refusal == nil || refusal.Busy()) {
		return nil, failure
	}
	revoked := refusal != nil && refusal.Code() == "invalid_grant"
	if revoked {
		failure = nil
	}
	var fresh *record
	apply := func(r *record) *record {
		fresh = r
		switch {
		case r == nil || r.RefreshToken != old.RefreshToken: // it was disconnected or connected again meanwhile
		case revoked:
			fresh = nil
		case failure != nil:
			r.Refused = true
		default:
			r.take(answer)
		}
		return fresh
	}
	for began := time.Now(); ; time.Sleep(pollEvery) {
		if err := a.update(ctx, caller, apply); err == nil || time.Since(began) > saveTime {
			return fresh, cmp.Or(err, failure)
		}
	}
}
