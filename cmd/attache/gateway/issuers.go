package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/issuer"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/processor/signin"
)

const (
	checkIssuerEvery = time.Minute
	// recheckIssuerAfter applies while an issuer fails. Its tokens may be waiting on the next discovery.
	recheckIssuerAfter = 2 * time.Second
)

// issuerWatch follows one issuer across reloads. Envoy fetches and keeps the keys that verify tokens,
// but can neither discover where they are nor say why a fetch failed, so this asks the issuer too.
type issuerWatch struct {
	issuer *config.JWT
	egress *egress.Client
	proxy  proxy
	part   *health.Part
	// keysURL is the file's, or the latest that was discovered.
	keysURL string
	// provider is set for the issuer behind sign_in, whose keys are no concern of Envoy's.
	provider http.RoundTripper

	stop    context.CancelFunc
	running sync.WaitGroup
}

// watchIssuers lists a file's issuers, and returns once each new one that has no jwks has been asked
// where its keys are, so that the first token finds them.
func (g *gateway) watchIssuers(ctx context.Context, loaded *Loaded) {
	g.addIntrospection(loaded)
	var discovering sync.WaitGroup
	hold := func(key string, w *issuerWatch, await bool) {
		_, _ = lease.Hold(loaded.Options.Env.Lease, key, func() (*issuerWatch, error) { // it does not fail
			w.part = g.health.Add(health.Issuer, w.issuer.Issuer.Value, nil)
			watching, stop := context.WithCancel(ctx)
			checked := func() {}
			w.stop = stop
			if await || g.compiler.Env.WaitForUpstreams {
				discovering.Add(1)
				checked = sync.OnceFunc(discovering.Done)
			}
			w.running.Go(func() { w.watch(watching, cmp.Or(g.jwksRefresh, checkIssuerEvery), checked) })
			return w, nil
		})
	}
	for _, jwt := range envoy.Issuers(loaded.Tree) {
		w := &issuerWatch{issuer: jwt, egress: g.egress, proxy: g.proxy, keysURL: jwt.JWKS.URL}
		hold("issuer "+config.Fingerprint(jwt.Issuer, jwt.JWKS, jwt.CA), w, jwt.Discovers())
	}
	if in := loaded.Endpoint.SignIn(); in != nil {
		w := &issuerWatch{issuer: &config.JWT{Issuer: in.Issuer}, provider: signin.ProviderTransport(in, g.egress.Transport)}
		hold("provider "+config.Fingerprint(in.Issuer, in.CA, in.Egress), w, false)
	}
	discovering.Wait()
}

// addIntrospection lets a snapshot ask about tokens. The answers outlast a reload.
func (g *gateway) addIntrospection(loaded *Loaded) {
	jwt := loaded.Endpoint.Auth.Introspected()
	if jwt == nil {
		return
	}
	transport := func(ctx context.Context) (http.RoundTripper, error) {
		return g.egress.IssuerTransport(ctx, jwt, jwt.Introspection.URL.Value)
	}
	key := "introspection " + config.Fingerprint(jwt.Issuer, jwt.Introspection, jwt.CA)
	introspector, _ := lease.Hold(loaded.Options.Env.Lease, key, func() (*issuer.Introspector, error) { // it does not fail
		return issuer.NewIntrospector(jwt, transport, g.health), nil
	})
	loaded.Introspect = introspector.Introspect
}

func (w *issuerWatch) watch(ctx context.Context, every time.Duration, checked func()) {
	defer checked()
	for {
		pause := every
		switch err := w.check(ctx); {
		case ctx.Err() != nil:
			return
		case errors.Is(err, egress.ErrRulesMissing): // this Envoy gives no way to ask, which is no fault of the issuer's
		case err != nil:
			pause = min(every, recheckIssuerAfter)
			w.part.Report(err)
		default:
			w.part.Report(nil)
		}
		checked()
		if compose.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (w *issuerWatch) check(ctx context.Context) error {
	if w.provider != nil {
		keysURL, err := issuer.DiscoverKeys(ctx, w.provider, w.issuer.Issuer.Value)
		if err != nil {
			return err
		}
		return issuer.CheckKeys(ctx, w.provider, keysURL)
	}
	if w.issuer.JWKS.Keys != nil {
		return nil
	}
	if w.issuer.Discovers() {
		if err := w.discover(ctx); err != nil {
			return err
		}
	}
	transport, err := w.egress.IssuerTransport(ctx, w.issuer, w.keysURL)
	if errors.Is(err, egress.ErrRulesMissing) && w.issuer.Discovers() {
		return nil // a mesh that discovers for itself has keys on a host that was not printed
	} else if err != nil {
		return err
	}
	return issuer.CheckKeys(ctx, transport, w.keysURL)
}

func (w *issuerWatch) discover(ctx context.Context) error {
	transport, err := w.egress.IssuerTransport(ctx, w.issuer, w.issuer.Issuer.Value)
	if err != nil {
		return err
	}
	found, err := issuer.DiscoverKeys(ctx, transport, w.issuer.Issuer.Value)
	if err != nil || found == w.keysURL {
		return err
	}
	if err := w.proxy.UseKeys(ctx, w.issuer.Issuer.Value, found); err != nil {
		return err
	}
	w.keysURL = found
	return nil
}

// Close implements io.Closer.
func (w *issuerWatch) Close() error {
	w.stop()
	w.running.Wait()
	return w.part.Close()
}
