package compose

import "context"

type checkedAsKey struct{}

// CheckAs returns the context for health checks, of which some act for a caller.
func CheckAs(ctx context.Context, caller *Caller) context.Context {
	return context.WithValue(ctx, checkedAsKey{}, caller)
}

// CheckedAs returns the caller that a health check acts for, who by default is anonymous.
func CheckedAs(ctx context.Context) *Caller {
	if caller, ok := ctx.Value(checkedAsKey{}).(*Caller); ok {
		return caller
	}
	return &Caller{}
}
