package envoy

import (
	"errors"
	"path/filepath"
	"slices"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Dynamic is the configuration as files that a running Envoy watches.
//
// A change to a listener drains its connections. So whatever a reload commonly changes has a file
// of its own, and leaves the listeners as they were: egress rules, token keys and certificates.
type Dynamic struct {
	Bootstrap *bootstrapv3.Bootstrap
	// Clusters must be in place before anything in Rest names one of them.
	Clusters []*clusterv3.Cluster
	// Rest is in the order in which to write it: a listener reads the files that it names at once.
	Rest []File
}

// File is one discovery response.
type File struct {
	Name string
	// Version changes with the content. Envoy shows it in a version_text stat once it has accepted it.
	Version string
	Data    []byte
}

const (
	clustersFile  = "clusters"
	listenersFile = "listeners"
)

// Dynamic returns the configuration as files for dir, which only its owner may be able to read.
func (c Config) Dynamic(dir string) (*Dynamic, error) {
	c.xdsDir = dir
	dynamic := &Dynamic{Bootstrap: c.baseBootstrap(), Clusters: c.fileClusters()}
	dynamic.Bootstrap.DynamicResources = &bootstrapv3.Bootstrap_DynamicResources{
		CdsConfig: c.xdsSource(clustersFile),
		LdsConfig: c.xdsSource(listenersFile),
	}
	err := Validate(dynamic.Bootstrap)
	add := func(file File, invalid error) {
		dynamic.Rest, err = append(dynamic.Rest, file), errors.Join(err, invalid)
	}
	add(newFile(egressName, c.EgressRoutes()))
	if c.Listen != "" {
		add(newFile(JWTFilterName, &corev3.TypedExtensionConfig{Name: JWTFilterName, TypedConfig: pack(c.jwtAuthentication())}))
		for _, item := range c.secrets() {
			add(newFile(item.Name, item))
		}
	}
	add(newFile(listenersFile, c.listeners()...))
	return dynamic, err
}

// ClustersFile returns the file that holds clusters. Of two with one name, the first counts.
func ClustersFile(clusters ...[]*clusterv3.Cluster) (File, error) {
	return newFile(clustersFile, distinct(slices.Concat(clusters...))...)
}

func newFile[T proto.Message](name string, resources ...T) (File, error) {
	response := &discoveryv3.DiscoveryResponse{}
	content := []string{name}
	for _, resource := range resources {
		packed := pack(resource)
		response.Resources, content = append(response.Resources, packed), append(content, string(packed.Value))
	}
	response.VersionInfo = digest(content...)
	if err := Validate(response); err != nil {
		return File{}, err
	}
	data, err := protojson.Marshal(response)
	return File{Name: name + ".json", Version: response.VersionInfo, Data: data}, err
}

func (c *Config) xdsSource(name string) *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ResourceApiVersion: corev3.ApiVersion_V3,
		ConfigSourceSpecifier: &corev3.ConfigSource_PathConfigSource{
			PathConfigSource: &corev3.PathConfigSource{Path: filepath.Join(c.xdsDir, name+".json")},
		},
	}
}

// discoveredJWTFilter is there even without issuers, when it does nothing, so that a reload can add one.
func (c *Config) discoveredJWTFilter() *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: JWTFilterName, ConfigType: &hcmv3.HttpFilter_ConfigDiscovery{ConfigDiscovery: &corev3.ExtensionConfigSource{
		ConfigSource: c.xdsSource(JWTFilterName),
		TypeUrls:     []string{pack(&jwtv3.JwtAuthentication{}).TypeUrl},
	}}}
}
