package envoy

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/metadata"
)

const jwksTimeout = 5 * time.Second

// BearerPrefixes begin an Authorization header that holds a token. The scheme may come in any
// case, but Envoy matches it exactly.
var BearerPrefixes = []string{"Bearer ", "bearer ", "BEARER "}

// Issuers returns the issuers whose tokens Envoy verifies for a tool file.
func Issuers(tree *config.Tree) []*config.JWT {
	if tree.Endpoint.Auth == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(tree.Endpoint.Auth.JWT), func(issuer *config.JWT) bool { return !issuer.HasKeys() })
}

// Audiences returns the aud claims that are good at any path. The processor knows which is good where.
func Audiences(tree *config.Tree, issuer *config.JWT) []string {
	return tree.Endpoint.Audiences(issuer.Aud(), tree.Endpoint.ToolsetNames()...)
}

// ProviderName names the provider of the issuer at an index of Issuers.
func ProviderName(index int) string { return metadata.JWTProviderPrefix + strconv.Itoa(index) }

// JWTFilter verifies bearer tokens. It is nil where the tool file names no issuer.
func (c *Config) JWTFilter() *hcmv3.HttpFilter {
	if len(Issuers(c.Tree())) == 0 {
		return nil
	}
	return httpFilter(JWTFilterName, c.jwtAuthentication())
}

// LetAllPass is the requirement that leaves refusing to the processor, which knows the static
// tokens too, and writes the challenge that MCP asks for.
func LetAllPass() *jwtv3.JwtRequirement {
	return &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_AllowMissingOrFailed{AllowMissingOrFailed: &emptypb.Empty{}}}
}

func (c *Config) jwtAuthentication() *jwtv3.JwtAuthentication {
	settings := &jwtv3.JwtAuthentication{Providers: map[string]*jwtv3.JwtProvider{}}
	for i, issuer := range Issuers(c.Tree()) {
		settings.Providers[ProviderName(i)] = c.jwtProvider(issuer)
	}
	if len(settings.Providers) == 0 {
		return settings
	}
	requirement := LetAllPass()
	// Envoy caches verified tokens only for a provider that the requirement names. Of several
	// named, each would overwrite why another refused a token. And only local keys will do: new
	// ones replace the filter and its cache, while a cached token would outlive a fetched key.
	if first := settings.Providers[ProviderName(0)]; len(settings.Providers) == 1 && first.GetLocalJwks() != nil {
		first.JwtCacheConfig = &jwtv3.JwtCacheConfig{JwtCacheSize: 1024}
		named := &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: ProviderName(0)}}
		requirement = &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{
			RequiresAny: &jwtv3.JwtRequirementOrList{Requirements: []*jwtv3.JwtRequirement{named, requirement}},
		}}
	}
	settings.Rules = []*jwtv3.RequirementRule{{Match: anyPath(), RequirementType: &jwtv3.RequirementRule_Requires{Requires: requirement}}}
	return settings
}

func (c *Config) jwtProvider(issuer *config.JWT) *jwtv3.JwtProvider {
	provider := &jwtv3.JwtProvider{
		Issuer:                 issuer.Issuer.Value,
		Audiences:              Audiences(c.Tree(), issuer),
		RequireExpiration:      true,
		Forward:                true,
		PayloadInMetadata:      metadata.JWTPayload,
		FailedStatusInMetadata: metadata.JWTFailure,
	}
	// By default Envoy also takes a token from the query string, which MCP forbids.
	for _, scheme := range BearerPrefixes {
		provider.FromHeaders = append(provider.FromHeaders, &jwtv3.JwtHeader{Name: "authorization", ValuePrefix: scheme})
	}
	if issuer.JWKS.Keys != nil {
		provider.JwksSourceSpecifier = &jwtv3.JwtProvider_LocalJwks{LocalJwks: inline(string(issuer.JWKS.Keys))}
		return provider
	}
	provider.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: c.remoteJWKS(issuer)}
	return provider
}

func (c *Config) remoteJWKS(issuer *config.JWT) *jwtv3.RemoteJwks {
	remote := &jwtv3.RemoteJwks{HttpUri: &corev3.HttpUri{
		Uri:              cmp.Or(c.KeysURL(issuer), "http://undiscovered.invalid/"),
		HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: c.jwksCluster(issuer)},
		Timeout:          durationpb.New(jwksTimeout),
	}}
	if c.KeysURL(issuer) == "" {
		return remote // its cluster does not exist, so each token's fetch fails at once, as in an outage
	}
	remote.CacheDuration = durationpb.New(c.JWKSRefresh)
	// Keys fetched this way never lapse, and an issuer that is down does not delay start-up.
	remote.AsyncFetch = &jwtv3.JwksAsyncFetch{FastListener: true}
	remote.RetryPolicy = &corev3.RetryPolicy{
		NumRetries:   wrapperspb.UInt32(2),
		RetryBackOff: &corev3.BackoffStrategy{BaseInterval: durationpb.New(100 * time.Millisecond)},
	}
	return remote
}

// JWKSClusters lead to the issuers' key sets.
func (c *Config) JWKSClusters() []*clusterv3.Cluster {
	var clusters []*clusterv3.Cluster
	for _, issuer := range Issuers(c.Tree()) {
		u, err := url.Parse(c.KeysURL(issuer))
		if err != nil || u.Host == "" {
			continue
		}
		cluster := c.urlCluster(c.jwksCluster(issuer), u)
		if issuer.CA.IsSet() && u.Scheme == "https" {
			cluster.TransportSocket = transportSocket(verifiedHost(u.Hostname(), c.fileSource(issuer.CA)))
		}
		clusters = append(clusters, cluster)
	}
	return distinct(clusters)
}

// jwksCluster's name leaves out the CA's content, so that rotating it does not replace the filter and its keys.
func (c *Config) jwksCluster(issuer *config.JWT) string {
	parts := []string{c.KeysURL(issuer)}
	if issuer.CA.IsSet() {
		parts = append(parts, issuer.CA.Name)
	}
	return "attache_jwks_" + digest(parts...)
}

// distinct keeps the first resource of each name.
func distinct[T interface{ GetName() string }](resources []T) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(resources, func(resource T) bool {
		repeated := seen[resource.GetName()]
		seen[resource.GetName()] = true
		return repeated
	})
}
