// Package issuer reads what an issuer of tokens publishes: its metadata and its keys.
package issuer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/internal/outbound"
)

const (
	// Timeout bounds one request to an issuer.
	Timeout = 5 * time.Second
	// MaxDocument bounds one of its answers, in bytes.
	MaxDocument = 1 << 20
)

// DiscoverKeys returns the URL of an issuer's key set, from its OpenID configuration or else its
// OAuth metadata (RFC 8414).
func DiscoverKeys(ctx context.Context, transport http.RoundTripper, issuer string) (string, error) {
	base, err := url.Parse(strings.TrimSuffix(issuer, "/"))
	if err != nil {
		return "", errors.New("the issuer is not a URL")
	}
	var metadata struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	transport = outbound.Decompressing(transport, MaxDocument) // which CheckKeys must not, since Envoy reads keys as they come
	err = get(ctx, transport, base.String()+"/.well-known/openid-configuration", &metadata)
	if _, answered := errors.AsType[answerError](err); answered {
		if get(ctx, transport, base.Scheme+"://"+base.Host+"/.well-known/oauth-authorization-server"+base.EscapedPath(), &metadata) == nil {
			err = nil
		}
	}
	if err != nil {
		return "", fmt.Errorf("reading /.well-known/openid-configuration: %w", err)
	}
	switch keys, err := url.Parse(metadata.Keys); {
	case metadata.Issuer != issuer:
		return "", fmt.Errorf("its metadata names the issuer %.200q, which its tokens will too; the file must spell it the same", metadata.Issuer)
	case err != nil || keys.Hostname() == "" || keys.Scheme != "https" && keys.Scheme != "http":
		return "", errors.New("its metadata has no jwks_uri that is an http or https URL")
	case base.Scheme == "https" && keys.Scheme != "https":
		return "", errors.New("its metadata gives a jwks_uri in plain http, where anyone on the way could replace the keys")
	}
	return metadata.Keys, nil
}

// CheckKeys fails unless a URL serves a key set.
func CheckKeys(ctx context.Context, transport http.RoundTripper, address string) error {
	var set struct {
		Keys []struct {
			Type string `json:"kty"`
		} `json:"keys"`
	}
	if err := get(ctx, transport, address, &set); err != nil {
		return fmt.Errorf("fetching its keys: %w", err)
	}
	for _, key := range set.Keys {
		if key.Type != "" {
			return nil
		}
	}
	return errors.New("fetching its keys: the answer is not a JWK set with a key in it")
}

// answerError is an answer that is not the document, as against no answer.
type answerError string

func (e answerError) Error() string { return string(e) }

// get follows no redirect, since Envoy follows none for keys.
func get(ctx context.Context, transport http.RoundTripper, address string, document any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, fmt.Errorf("no answer within %s", Timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("its address is not a URL")
	}
	request.Header.Set("Accept", "application/jwk-set+json, application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 3 {
		return answerError(fmt.Sprintf("it answered HTTP %d, and a redirect is not followed", response.StatusCode))
	}
	if response.StatusCode != http.StatusOK {
		return answerError(fmt.Sprintf("it answered HTTP %d", response.StatusCode))
	}
	if json.UnmarshalRead(io.LimitReader(response.Body, MaxDocument), document) != nil {
		return answerError("its answer is not a JSON document of that kind, of up to 1MiB")
	}
	return nil
}
