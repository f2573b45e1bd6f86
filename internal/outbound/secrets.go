package outbound

import (
	"context"
	"net/http"

	"github.com/attache-mcp/attache/internal/secret"
)

type secretsKey struct{}

// WithSecrets returns the context for a request whose URL may hold one of these secrets.
func WithSecrets(ctx context.Context, secrets *secret.Set) context.Context {
	return context.WithValue(ctx, secretsKey{}, secrets)
}

// Secrets returns what to hide in any record of a request, or nil.
func Secrets(request *http.Request) *secret.Set {
	secrets, _ := request.Context().Value(secretsKey{}).(*secret.Set)
	return secrets
}

// DefaultSecrets gives secrets to each request through next that has none of its own.
func DefaultSecrets(next http.RoundTripper, secrets *secret.Set) http.RoundTripper {
	return defaultSecrets{next, secrets}
}

type defaultSecrets struct {
	next    http.RoundTripper
	secrets *secret.Set
}

func (d defaultSecrets) RoundTrip(request *http.Request) (*http.Response, error) {
	if Secrets(request) == nil {
		request = request.WithContext(WithSecrets(request.Context(), d.secrets))
	}
	return d.next.RoundTrip(request)
}
