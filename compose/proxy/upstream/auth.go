package upstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/secret"
)

// auth is what a caller presents upstream.
type auth struct {
	caller   *compose.Caller
	header   http.Header
	identity string
	// secrets hides those in header.
	secrets *secret.Set
}

// Identity returns who a caller is upstream, which changes with their credential. It is empty
// where everyone is the same. Callers with one identity may share their lists.
func (u *Upstream) Identity(ctx context.Context, caller *compose.Caller) (string, error) {
	identity, _, err := u.identify(ctx, caller)
	return identity, err
}

// identify also returns the secrets in that credential.
func (u *Upstream) identify(ctx context.Context, caller *compose.Caller) (string, *secret.Set, error) {
	if !u.Credentials.PerCaller() {
		return "", u.Secrets, nil
	}
	// Outside the call, so that a header which holds its id does not make each call someone new.
	call := u.sideCall(caller)
	header, err := u.credentialHeaders(ctx, call)
	if err != nil {
		return "", nil, err
	}
	digest := sha256.New()
	_ = header.Write(digest) // a hash takes everything
	return string(digest.Sum([]byte(u.Credentials.Identity(caller)))), &call.Secrets, nil
}

func (u *Upstream) authFor(ctx context.Context, call *compose.Call) (auth, error) {
	header, err := u.credentialHeaders(ctx, call)
	if err != nil {
		return auth{}, err
	}
	identity, secrets, err := u.identify(ctx, call.Caller)
	return auth{call.Caller, header, identity, secrets}, err
}

// credentialHeaders logs a failure, which would otherwise show only as an empty list.
func (u *Upstream) credentialHeaders(ctx context.Context, call *compose.Call) (http.Header, error) {
	header, err := u.Credentials.Headers(ctx, call)
	if _, missing := errors.AsType[*credentials.MissingError](err); err != nil && !missing && !errors.Is(ctx.Err(), context.Canceled) {
		u.Log.Warn("the upstream's credentials are unavailable", zap.String("reason", call.Secrets.Hide(err.Error())))
	}
	return header, err
}

func (u *Upstream) forgetIfRefused(auth auth, err error) {
	if transport.Status(err) == http.StatusUnauthorized {
		u.Credentials.Forget(auth.caller, auth.header)
	}
}
