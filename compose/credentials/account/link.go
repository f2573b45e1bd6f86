package account

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/internal/seal"
)

const (
	// LinkParameter is the part of a link that says whom it is for, and tells nobody else who that is.
	LinkParameter = "for"
	// connectTime is how long a call waits for an account.
	connectTime = 5 * time.Minute
)

// PageURL is where a user connects the account.
func (a *Account) PageURL() string { return a.env.Tree.Endpoint.PageURL("accounts/" + a.Server()) }

// IsLinkFor reports whether a link was made for the caller. It gives no access, so its age does not matter.
func (a *Account) IsLinkFor(caller *compose.Caller, parameter string) bool {
	_, err := a.keys.Open(parameter, "account link", a.Server(), caller.ID())
	return !errors.Is(err, seal.ErrInvalid)
}

// canConnect reports whether a browser can sign in as the caller.
func (a *Account) canConnect(caller *compose.Caller) bool {
	return caller.Subject != "" && caller.Issuer == a.env.Tree.Endpoint.SignIn().Issuer.Value
}

// missingError is a credentials.MissingError that the user may be able to put right during the call.
type missingError struct {
	*credentials.MissingError
	account *Account
	// link is nil where no page would help.
	link *compose.Link
}

func (e *missingError) Unwrap() error { return e.MissingError }

func (a *Account) missing(caller *compose.Caller) error {
	e := &missingError{account: a, MissingError: &credentials.MissingError{}}
	switch {
	case caller.Accounts != nil && !a.env.Offline:
		e.Message = fmt.Sprintf("%s acts with the caller's own account, and a command reads none from the store: give --account %[1]s=TOKEN", a.Server())
	case !a.canConnect(caller):
		e.Message = a.Server() + " acts with the caller's own account, which only a user who signs in can connect"
	default:
		e.link = &compose.Link{
			Key: "account-" + a.Server(), Message: "Connect your " + a.Server() + " account.", Within: connectTime,
			URL: a.PageURL() + "?" + LinkParameter + "=" + a.keys.Seal(nil, time.Now(), "account link", a.Server(), caller.ID()),
			Done: func(ctx context.Context) (bool, error) {
				r, _ := a.load(ctx, caller) // the store may be back in time
				return r != nil && r.works(), nil
			},
		}
		e.Message = (&compose.LinkError{Message: e.link.Message, URL: e.link.URL}).Error()
	}
	return e
}

// Remedy implements compose.Remediable.
func (e *missingError) Remedy(ctx context.Context, r *compose.Request) error {
	if e.link != nil {
		err := r.FollowLink(ctx, *e.link)
		if _, undone := errors.AsType[*compose.LinkError](err); !undone {
			return err
		}
	}
	return &compose.Refusal{Server: e.account.Server(), Filter: Filter, Reason: e.Message}
}

// require returns once the caller has an account, which it asks them to connect if need be.
func (a *Account) require(ctx context.Context, r *compose.Request) error {
	_, err := a.Answer(ctx, r.Call)
	if missing, ok := errors.AsType[*missingError](err); ok {
		return missing.Remedy(ctx, r)
	}
	return err
}
