package issuer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/oauthclient"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// DefaultTTL is how long an introspection's answer is kept.
	DefaultTTL = time.Minute

	maxAnswers = 10_000
	// maxUnknown bounds the requests in flight that anyone can cause by making tokens up.
	maxUnknown = 64
)

var errBusy = errors.New("too many unknown tokens are being checked")

// Introspector asks an issuer about tokens (RFC 7662), and keeps its answers. It is safe for concurrent use.
type Introspector struct {
	client    oauthclient.Client
	transport func(context.Context) (http.RoundTripper, error)
	ttl       time.Duration
	part      *health.Part

	// The two are apart, so that made-up tokens cannot push out good ones.
	active, inactive *lru.Cache[string, answer]
	asking           singleflight.Group
	unknown          *semaphore.Weighted
}

type answer struct {
	claims jsontext.Value
	until  time.Time
}

// NewIntrospector lists the issuer's introspection endpoint in the registry until it is closed.
func NewIntrospector(issuer *config.JWT, transport func(context.Context) (http.RoundTripper, error), registry *health.Registry) *Introspector {
	settings := issuer.Introspection
	i := &Introspector{
		client:    oauthclient.Client{Endpoint: "introspection endpoint", URL: settings.URL.Value, ID: settings.ClientID.Value, Secret: settings.ClientSecret.Value},
		transport: transport, ttl: settings.TTL.Or(DefaultTTL), unknown: semaphore.NewWeighted(maxUnknown),
	}
	i.active, _ = lru.New[string, answer](maxAnswers) // only a size below 1 fails
	i.inactive, _ = lru.New[string, answer](maxAnswers)
	i.part = registry.Add(health.Issuer, issuer.Issuer.Value+" introspection", func(context.Context) error {
		_, err := i.Introspect(rand.Text())
		return err
	})
	return i
}

// Close implements io.Closer.
func (i *Introspector) Close() error { return i.part.Close() }

// Introspect returns an active token's claims, or nil for any other. An error is no verdict on the token.
func (i *Introspector) Introspect(token string) (jsontext.Value, error) {
	digest := sha256.Sum256([]byte(token))
	key := string(digest[:])
	kept, wasActive := i.active.Get(key)
	if !wasActive {
		kept, _ = i.inactive.Get(key)
	}
	if time.Now().Before(kept.until) {
		return kept.claims, nil
	}
	shared, err, _ := i.asking.Do(key, func() (any, error) {
		if !wasActive {
			if !i.unknown.TryAcquire(1) {
				return nil, errBusy
			}
			defer i.unknown.Release(1)
		}
		return i.renew(key, token)
	})
	claims, _ := shared.(jsontext.Value)
	return claims, err
}

func (i *Introspector) renew(key, token string) (jsontext.Value, error) {
	until := time.Now().Add(i.ttl)
	claims, err := i.ask(token)
	i.part.Report(oauthclient.Explain(err))
	switch {
	case err != nil:
	case claims == nil:
		i.active.Remove(key)
		i.inactive.Add(key, answer{until: until})
	default:
		i.active.Add(key, answer{claims, until})
	}
	return claims, err
}

// ask has a context of its own, since several requests may wait for it.
func (i *Introspector) ask(token string) (jsontext.Value, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), Timeout, fmt.Errorf("no answer within %s", Timeout))
	defer cancel()
	transport, err := i.transport(ctx)
	if err != nil {
		return nil, err
	}
	claims, err := i.client.Post(ctx, transport, nil, url.Values{"token": {token}, "token_type_hint": {"access_token"}})
	if err != nil {
		return nil, err
	}
	switch rawjson.Get(claims, "active").Kind() {
	case 't':
		return claims, nil
	case 'f':
		return nil, nil
	}
	return nil, errors.New("the introspection endpoint's answer is not JSON in which active is true or false")
}
