package outbound

import (
	"context"
	"net/http"
)

type callIDKey struct{}

// WithCallID returns the context for a request that is made for a client's call.
func WithCallID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, callIDKey{}, id)
}

// CallID returns the call that a request is made for, or "" for one that attache makes for itself.
func CallID(request *http.Request) string {
	id, _ := request.Context().Value(callIDKey{}).(string)
	return id
}
