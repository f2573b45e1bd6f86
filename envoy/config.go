// Package envoy builds the Envoy configuration that a tool file needs: an ingress listener that
// hands requests to the processor, an egress listener that enforces each server's allowlist, and
// the stats, logs and traces of both.
package envoy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/attache-mcp/attache/internal/config"
)

// Options is what the configuration takes from the command line rather than from the tool file.
type Options struct {
	// Version is the Envoy that will read the configuration.
	Version Version
	// Listen is where clients connect. Without it there is no ingress listener.
	Listen Address
	// Admin serves stats and readiness. Without it there is no admin listener.
	Admin Address
	// Processor is the ext_proc service, and ProcessorTLS is how Envoy reaches it, if not in plaintext.
	Processor    Address
	ProcessorTLS *MutualTLS
	// Egress is where the processor sends its upstream requests.
	Egress Address

	// SystemRoots is the CA bundle on Envoy's file system. The default is DefaultSystemRoots.
	SystemRoots string
	// JWKSRefresh is how often keys at a URL are fetched again. The default is a minute.
	JWKSRefresh time.Duration
	// Discovered holds the URLs of the keys of issuers that have no jwks. It may be nil.
	Discovered *Discovered
	// AccessLog is a file for JSON access logs, or "-" for Envoy's standard output.
	AccessLog string
	// Collector receives spans: host:port for OTLP over gRPC, or a URL for OTLP over HTTP.
	Collector string
	// TraceSampling is the percentage traced of the requests that bring no trace. The default is 100.
	TraceSampling *float64

	// WithoutStats is for a build of Envoy that lacks the stats access logger.
	WithoutStats bool
	// Keep holds earlier tool files whose egress rules must stay, since a processor still serves them.
	Keep []*config.Tree

	// Instance is set where another attache may share the Envoy.
	Instance Instance
	// InMesh is set where istiod delivers the configuration. It reports whether Istio has clusters for a host.
	InMesh func(host string) bool
}

// MutualTLS names the files with which Envoy verifies a server and proves itself to it.
type MutualTLS struct{ CA, Cert, Key string }

// DefaultSystemRoots is where the Envoy and Istio images keep their CA bundle.
const DefaultSystemRoots = "/etc/ssl/certs/ca-certificates.crt"

// Config builds the pieces of one Envoy's configuration.
type Config struct {
	Options
	// trees all give egress rules. The first also gives the ingress.
	trees []*config.Tree
	// xdsDir is set where the configuration goes to xDS files, which are private to one user.
	xdsDir string
}

// New returns the configuration for trees that have passed Check. The first gives the ingress
// listener; the egress listener holds the rules of them all, as a reload needs.
func New(options Options, trees ...*config.Tree) (*Config, error) {
	options.SystemRoots = cmp.Or(options.SystemRoots, DefaultSystemRoots)
	options.JWKSRefresh = cmp.Or(options.JWKSRefresh, time.Minute)
	if err := options.check(); err != nil {
		return nil, err
	}
	return &Config{Options: options, trees: slices.Concat(trees, options.Keep)}, nil
}

// Tree returns the tool file that is served.
func (c *Config) Tree() *config.Tree { return c.trees[0] }

func (c *Config) underIstio() bool { return c.InMesh != nil }

func (c *Config) endpoint() *config.Endpoint { return c.Tree().Endpoint }

func (o *Options) check() error {
	if err := o.Version.Supported(); err != nil {
		return err
	}
	for _, address := range []Address{o.Listen, o.Admin, o.Processor, o.Egress} {
		if address == "" {
			continue
		}
		if err := address.Check(); err != nil {
			return err
		}
	}
	for _, address := range []Address{o.Listen, o.Admin, o.Egress} {
		if host, _ := address.HostPort(); host != "" && !isIP(host) {
			return fmt.Errorf("cannot listen on %s: Envoy needs an IP address, not a name", address)
		}
	}
	if !o.Egress.Local() {
		return fmt.Errorf("the egress listener at %q would be a proxy for anyone on the network; use a loopback address or unix:PATH", o.Egress)
	}
	if sampling := o.TraceSampling; sampling != nil && !(*sampling >= 0 && *sampling <= 100) {
		return fmt.Errorf("trace sampling is a percentage from 0 to 100, not %v", *sampling)
	}
	if o.JWKSRefresh < time.Second {
		return fmt.Errorf("the JWKS refresh interval must be at least 1s, not %v", o.JWKSRefresh)
	}
	if o.Collector != "" && o.collectorURL() == nil && Address(o.Collector).Check() != nil {
		return fmt.Errorf("the collector %q is neither host:port (OTLP over gRPC) nor an http or https URL (OTLP over HTTP)", o.Collector)
	}
	return nil
}

// fileSource hands Envoy a file that the tool file names. Printed configuration gives only its
// name, since it may be a private key. An xDS file holds its content, so that a change is an update.
func (c *Config) fileSource(file config.File) *corev3.DataSource {
	if c.xdsDir != "" {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: file.Data}}
	}
	return named(file.Path)
}
