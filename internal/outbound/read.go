package outbound

import (
	"context"
	"net/http"
)

type readKey struct{}

// AsRead returns the context for a request that changes nothing, whatever its method.
func AsRead(ctx context.Context) context.Context { return context.WithValue(ctx, readKey{}, true) }

// IsRead reports whether a request changes nothing, so that sending it again does no harm.
func IsRead(request *http.Request) bool {
	return IsSafeMethod(request.Method) || request.Context().Value(readKey{}) != nil
}

// IsSafeMethod reports whether an HTTP method only reads.
func IsSafeMethod(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return true
	}
	return false
}
