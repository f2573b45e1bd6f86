package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/secret"
)

const checkTimeout = 15 * time.Second

var errCheckTimedOut = fmt.Errorf("it did not answer within %s", checkTimeout)

// holdHealth lists a host that the file names. Hosts that callers choose are not listed, since there is no end of them.
func holdHealth(env *compose.Env, site *url.URL, header http.Header) *health.Part {
	name := env.Name() + " " + site.Host
	part, _ := lease.Hold(env.Lease, "api "+config.Fingerprint(name, site.Scheme, header, env.Server.Egress), func() (part *health.Part, _ error) {
		part = env.Health.Add(health.API, name, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeoutCause(ctx, checkTimeout, errCheckTimedOut)
			defer cancel()
			request := &http.Request{Method: http.MethodHead, URL: &url.URL{Scheme: site.Scheme, Host: site.Host, Path: "/"}, Header: header}
			answer, err := env.Transport.RoundTrip(request.WithContext(ctx))
			if err == nil {
				answer.Body.Close()
			}
			report(part, answer, err, nil)
			return nil
		})
		return part, nil
	})
	return part
}

// reportHealth records how a request to a listed host went, unless it ended for a reason of the call's own.
func (x exchange) reportHealth(target *url.URL, answer *http.Response, err error) {
	egress, unreached := errors.AsType[*outbound.Error](err)
	unreached = unreached && egress.Fault != outbound.FaultRequest
	at := slices.IndexFunc(x.client.sites, func(site *url.URL) bool { return sameSite(site, target) })
	if at >= 0 && (err == nil || unreached || errors.Is(err, x.timedOut)) {
		report(x.client.health[at], answer, err, &x.r.Secrets)
	}
}

// report counts any answer as a sign of life, but for those in which a gateway says that there is none behind it.
func report(part *health.Part, answer *http.Response, err error, secrets *secret.Set) {
	if err == nil && answer.StatusCode >= http.StatusBadGateway && answer.StatusCode <= http.StatusGatewayTimeout {
		err = fmt.Errorf("it answered %s", StatusLine(answer.StatusCode))
	}
	part.Report(err, secrets)
}
