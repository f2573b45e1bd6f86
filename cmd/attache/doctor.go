package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/logging"
	"github.com/attache-mcp/attache/internal/oauthclient"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/state"
)

type doctorCommand struct {
	fileArgument
	callerFlags
	envoyFlag
	jsonFlag
}

func (*doctorCommand) Help() string {
	return "It calls no tool. It lists each upstream's tools, sends HEAD / to each API, and fetches each token and key set.\n\n" +
		example("attache doctor tools.yaml")
}

type diagnosis struct {
	health.Finding
	Fix string `json:"fix,omitempty"`
}

func (c *doctorCommand) Run(ctx context.Context, log *logging.Log) error {
	tree, problems := gateway.Parse(c.File, false)
	findings, err := gateway.Doctor(ctx, log, c.Envoy, tree, problems, c.caller(tree))
	if err != nil {
		return err
	}
	printWarnings(problems)
	var report struct {
		OK    bool        `json:"ok"`
		Parts []diagnosis `json:"parts"`
	}
	report.OK = !slices.ContainsFunc(findings, func(part health.Finding) bool { return part.State == health.Failing })
	for _, part := range findings {
		report.Parts = append(report.Parts, diagnosis{part, fix(part.Status, tree.Endpoint.SignIn())})
	}
	if c.JSON {
		err = printJSON(report)
	} else {
		printDiagnoses(report.Parts)
	}
	if err == nil && !report.OK {
		return errReported
	}
	return err
}

func printDiagnoses(parts []diagnosis) {
	detail := func(text string) {
		if text != "" {
			fmt.Printf("%9s%s\n", "", display.Line(text, 10*lineWidth))
		}
	}
	for _, part := range parts {
		verdict := map[health.State]string{health.OK: "ok", health.Failing: "FAILING", health.Unknown: "skipped"}[part.State]
		fmt.Printf("%-9s%s %s\n", verdict, part.Kind, display.Line(part.Name, 2*lineWidth))
		detail(part.Skipped)
		if part.State == health.Failing {
			detail(part.LastError)
			detail(part.Fix)
		}
	}
}

var fixByFault = map[outbound.Fault]string{
	outbound.FaultDenied:  "Add the host to this server's egress.hosts.",
	outbound.FaultRequest: "Add the request's method and path to this server's egress.requests.",
	outbound.FaultPrivate: "If the host is meant to be internal, set egress.allow_private: true on this server.",
	outbound.FaultDNS:     "Check the host's spelling, and that this machine's DNS knows it.",
	outbound.FaultConnect: "Check the port, that the service is running, and that no firewall is in the way.",
	outbound.FaultTLS:     "For a private authority, give its certificate as egress.tls.ca, or for an issuer as ca. For a port without TLS, use http://.",
	outbound.FaultReset:   "Check that the port speaks HTTP, and that the URL's scheme is the right one.",
}

var fixByKind = map[health.Kind]string{
	health.API:         "The host is reached but does not serve; see the service behind it.",
	health.Child:       "Run the command yourself, with the file's env and dir. Its standard error is in the log above.",
	health.Code:        "run_code needs Linux with seccomp filters, and a container that lets a process add one to itself.",
	health.Credentials: "Check the source's URL, client and secret, and that the client may use this grant and these scopes.",
	health.Issuer:      "Check that issuer is exactly the iss of its tokens. If it publishes no metadata, give the URL of its keys as jwks.",
	health.Store:       "Check endpoint.state. Redis must be up and let this user write attache:1:* and subscribe to it; a file needs a writable folder.",
	health.Upstream:    "Check that upstream.url is the MCP endpoint itself, often /mcp, and that the server's credentials are ones that it takes.",
}

// fix says what to do about a part that fails.
func fix(part health.Status, signIn *config.SignIn) string {
	unreached, isOutbound := errors.AsType[*outbound.Error](part.Cause)
	_, refused := errors.AsType[*oauthclient.Refusal](part.Cause)
	isProvider := signIn != nil && part.Kind == health.Issuer && part.Name == signIn.Issuer.Value
	switch {
	case part.State != health.Failing:
		return ""
	case isProvider && isOutbound && (unreached.Fault == outbound.FaultDenied || unreached.Fault == outbound.FaultPrivate):
		return "Add the host to sign_in.egress.hosts, with allow_private: true if it is internal."
	case isOutbound:
		return fixByFault[unreached.Fault]
	case isProvider:
		return "Check that sign_in.issuer is exactly the issuer that the provider's /.well-known/openid-configuration names."
	case refused && part.Kind == health.Issuer:
		return "Check introspection's URL, client and secret, and that the client may introspect tokens."
	case errors.Is(part.Cause, exec.ErrNotFound):
		return "Install the command, or give its full path."
	case errors.Is(part.Cause, state.ErrLogin):
		return "Correct the URL, as in redis://user:password@host:6379, with any special characters percent-encoded."
	}
	return fixByKind[part.Kind]
}
