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
)

// auth is what a caller presents upstream.
type auth struct {
	caller   *compose.Caller
	header   http.Header
	identity string
}

// Identity returns who a caller is upstream, which changes with their credential. It is empty
// where everyone is the same. Callers with one identity may share their lists.
func (u *Upstream) Identity(ctx context.Context, caller *compose.Caller) (string, error) {
	if !u.Credentials.PerCaller() {
		return "", nil
	}
	// Outside the call, so that a header which holds its id does not make each call someone new.
	header, err := u.credentialHeaders(ctx, u.sideCall(caller))
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	_ = header.Write(digest) // a hash takes everything
	return string(digest.Sum([]byte(u.Credentials.Identity(caller)))), nil
}

func (u *Upstream) authFor(ctx context.Context, call *compose.Call) (auth, error) {
	if u.isStdio() {
		return auth{}, nil
	}
	header, err := u.credentialHeaders(ctx, call)
	if err != nil {
		return auth{}, err
	}
	identity, err := u.Identity(ctx, call.Caller)
	return auth{call.Caller, header, identity}, err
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
