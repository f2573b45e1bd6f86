// Package mesh prints the Kubernetes resources that add attache to Istio or Envoy Gateway.
package mesh

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
)

// Placement is where the resources go, and what they attach to.
type Placement struct {
	// Name names the resources. Without a Namespace they go to kubectl's current one.
	Name, Namespace string
	// Hosts are the host names that serve MCP on a gateway. The default is all of them.
	Hosts []string
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

func (p Placement) check() error {
	for _, name := range []string{p.Name, cmp.Or(p.Namespace, "default")} {
		if !dnsLabel.MatchString(name) {
			return fmt.Errorf("%q is no name for Kubernetes: expected up to 63 lower-case letters, digits and -", name)
		}
	}
	return nil
}

// manifest collects resources.
type manifest struct {
	envoy.Builder
	Placement
	resources []*yaml.Node
}

// add appends a resource, whose metadata and body are given as for Builder.Map.
func (m *manifest) add(apiVersion, kind string, meta *yaml.Node, body ...any) {
	m.resources = append(m.resources, m.Map(append([]any{"apiVersion", apiVersion, "kind", kind, "metadata", meta}, body...)...))
}

func (m *manifest) meta(more ...any) *yaml.Node {
	return m.Map(append([]any{"name", m.Name, "namespace", m.Namespace}, more...)...)
}

func (m *manifest) list(items ...*yaml.Node) *yaml.Node { return envoy.List(&m.Builder, items...) }

// print returns the resources under a comment that says what else they need.
func (m *manifest) print(notes ...string) ([]byte, error) {
	m.resources[0].HeadComment = strings.Join(notes, "\n")
	return m.YAML(m.resources...)
}

// egressFiles lists the certificates and keys that the egress clusters read.
func egressFiles(tree *config.Tree) []string {
	var paths []string
	tree.WalkEgress(func(server *config.Server) {
		if server.Egress != nil && server.Egress.TLS != nil {
			files := server.Egress.TLS
			paths = append(paths, files.CA.Path, files.Cert.Path, files.Key.Path)
		}
	})
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(file string) bool { return file == "" })
}

func (m *manifest) packed(message proto.Message) *anypb.Any {
	packed, err := anypb.New(message)
	m.Err = cmp.Or(m.Err, err)
	return packed
}

// bearerHeaders says where tokens are taken from, since the default includes the query string.
func (m *manifest) bearerHeaders(prefixKey string) *yaml.Node {
	var headers []*yaml.Node
	for _, prefix := range envoy.BearerPrefixes {
		headers = append(headers, m.Map("name", "Authorization", prefixKey, prefix))
	}
	return m.list(headers...)
}
