// Package account is the credential source that acts with each caller's own account at a service. They
// connect it once, on the pages of package processor/accounts, and it is kept encrypted in the store.
package account

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/oauthclient"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/seal"
)

// Filter names this source in refusals and in the audit log.
const Filter = "account"

const (
	// standInToken is everyone's where a command works offline.
	standInToken = "token-of-the-account"
	maxKeyBytes  = 8 << 10
)

// Account is one server's use of its callers' accounts. It is safe for concurrent use.
type Account struct {
	env      *compose.Env
	settings *Settings
	keys     *seal.Keys
	// terms is what a token was given for. Under other terms it is not found, and so never sent elsewhere.
	terms string
	// client is that of a declared token endpoint.
	client *oauthclient.Client
	health *health.Part
}

// Mistake is a failure that is the user's to put right. It is whole sentences, for a page.
type Mistake string

func (m Mistake) Error() string { return string(m) }

func newAccount(env *compose.Env, s *Settings) *Account {
	a := &Account{env: env, settings: s, keys: seal.New(config.Values(env.Tree.Endpoint.State.Key)...)}
	service := s.TokenURL.Value
	if s.discovers() {
		service = upstreamURL(env.Server).Value
	}
	terms := append([]string{env.Name(), service, s.ClientID.Value, s.Resource.Value}, slices.Sorted(slices.Values(a.Scopes()))...)
	a.terms = string(rawjson.Strings(terms))
	a.client = newClient(s.TokenURL.Value, s.ClientID.Value, s.ClientSecret.Value)
	key := "account " + config.Fingerprint(a.terms, s, env.Server.Egress)
	a.health, _ = lease.Hold(env.Lease, key, func() (*health.Part, error) { return env.Health.Add(health.Credentials, env.Name(), a.check), nil })
	return a
}

// Of returns the account behind a server's credentials, or nil, for which Gate and Offer do nothing.
func Of(creds *credentials.Credentials) *Account {
	a, _ := creds.Stored().(*Account)
	return a
}

// Server implements compose.Account.
func (a *Account) Server() string { return a.env.Name() }

// Asks returns what the user types, or "" where the account is connected by OAuth.
func (a *Account) Asks() string { return a.settings.Ask.Value }

// Scopes returns those that the file asks for.
func (a *Account) Scopes() []string { return config.Values(a.settings.Scopes) }

// Answer implements credentials.StoredSource.
func (a *Account) Answer(ctx context.Context, call *compose.Call) (jsontext.Value, error) {
	if token, standsIn := a.standIn(call.Caller); standsIn && token != "" {
		return answerOf(token), nil
	} else if standsIn || !a.canConnect(call.Caller) {
		return nil, a.missing(call.Caller)
	}
	r, err := a.current(ctx, call.Caller)
	switch {
	case err != nil:
		return nil, fmt.Errorf("credentials.account: %w", err)
	case r == nil:
		return nil, a.missing(call.Caller)
	}
	return r.Answer, nil
}

// standIn returns the token that a command uses in place of the store's, which is empty for none.
func (a *Account) standIn(caller *compose.Caller) (token string, standsIn bool) {
	if caller.Accounts == nil {
		return standInToken, a.env.Offline
	}
	return caller.Accounts[a.Server()], true
}

func answerOf(token string) jsontext.Value {
	return rawjson.Object{{Key: "token", Value: rawjson.String(token)}, {Key: "access_token", Value: rawjson.String(token)}}.JSON()
}

// Forget implements credentials.StoredSource. A token that can be refreshed is, and any other is taken to be revoked.
func (a *Account) Forget(caller *compose.Caller, refused func(jsontext.Value) bool) bool {
	if _, standsIn := a.standIn(caller); standsIn {
		return false
	}
	err := a.update(context.Background(), caller, func(r *record) *record {
		switch {
		case r == nil || !refused(r.Answer):
		case r.RefreshToken == "":
			return nil
		default:
			r.Expiry, r.Due = time.Unix(1, 0), time.Unix(1, 0)
		}
		return r
	})
	if err != nil {
		a.env.Log.Warn("could not drop a token that the upstream refused", zap.Error(err))
	}
	return err == nil
}

// Connected returns when the caller connected their account, or the zero time.
func (a *Account) Connected(ctx context.Context, caller *compose.Caller) (time.Time, error) {
	r, err := a.load(ctx, caller)
	if r == nil || r.Refused && !r.works() {
		return time.Time{}, err
	}
	return r.Connected, nil
}

// SaveKey connects the account with what the caller typed.
func (a *Account) SaveKey(ctx context.Context, caller *compose.Caller, key string) error {
	key = strings.TrimSpace(key)
	switch {
	case key == "":
		return Mistake("Nothing was entered.")
	case len(key) > maxKeyBytes || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl):
		return Mistake("That cannot be a key: it must be one line of text, of at most 8 KiB.")
	}
	return a.connect(ctx, caller, &record{Answer: answerOf(key)})
}

func (a *Account) connect(ctx context.Context, caller *compose.Caller, fresh *record) error {
	fresh.Connected = time.Now()
	return a.update(ctx, caller, func(*record) *record { return fresh })
}

// Disconnect forgets the caller's tokens.
func (a *Account) Disconnect(ctx context.Context, caller *compose.Caller) error {
	return a.update(ctx, caller, func(*record) *record { return nil })
}

// check tries the service with no account.
func (a *Account) check(ctx context.Context) error {
	switch {
	case a.Asks() != "":
		return errors.New("each caller types their own key, so there is nothing to try")
	case a.settings.discovers():
		_, err := a.discover(ctx)
		a.report(err)
		return nil
	}
	_, err := a.post(ctx, nil, refreshGrant("none"))
	if refusal, ok := errors.AsType[*oauthclient.Refusal](err); ok && refusal.Code() != "" && !refusal.RejectsClient() && !refusal.Busy() {
		err = nil // it took the client, and refused only the token
	}
	a.report(err)
	return nil
}

func (a *Account) report(err error) { a.health.Report(oauthclient.Explain(err)) }
