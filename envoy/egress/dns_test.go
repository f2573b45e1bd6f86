package egress_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/testtool"
)

// serveDNS answers A queries with lookup's addresses: NXDOMAIN for none, and SERVFAIL unless ok.
func serveDNS(t *testing.T, lookup func(name string) (addresses []netip.Addr, ok bool)) (port string) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	go func() {
		for buffer := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(buffer)
			var message dnsmessage.Message
			if err != nil || message.Unpack(buffer[:n]) != nil {
				return
			}
			message.Response, message.Additionals = true, nil
			if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
				addresses, ok := lookup(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))
				for _, address := range addresses {
					message.Answers = append(message.Answers, dnsmessage.Resource{
						Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: 60}, Body: &dnsmessage.AResource{A: address.As4()},
					})
				}
				if !ok {
					message.RCode = dnsmessage.RCodeServerFailure
				} else if addresses == nil {
					message.RCode = dnsmessage.RCodeNameError
				}
			}
			reply, _ := message.Pack()
			_, _ = socket.WriteTo(reply, from)
		}
	}()
	return portOf(socket.LocalAddr().String())
}

// newStaticRig runs a printed bootstrap with two changes: it asks only the DNS server on
// resolverPort, and of the loopback addresses only 127.0.0.2 and its like count as private.
func newStaticRig(t *testing.T, version, resolverPort, toolFile string, beside ...string) *rig {
	t.Helper()
	tree, address := configtest.Load(t, toolFile, beside...), testtool.FreeAddress(t)
	release, _ := envoy.ParseVersion(version)
	configuration, err := envoy.New(envoy.Options{Version: release, Egress: envoy.Address(address)}, tree)
	if err != nil {
		t.Fatal(err)
	}
	bootstrap := strings.Join(strings.Fields(protojson.Format(configuration.Bootstrap())), " ")
	bootstrap = strings.NewReplacer(
		`"127.0.0.0", "prefixLen": 8`, `"127.0.0.2", "prefixLen": 31`,
		`"dnsLookupFamily"`, fmt.Sprintf(`"typedDnsResolverConfig": {"name": "envoy.network.dns_resolver.cares", "typedConfig": {
			"@type": "type.googleapis.com/envoy.extensions.network.dns_resolver.cares.v3.CaresDnsResolverConfig",
			"resolvers": [{"socketAddress": {"address": "127.0.0.1", "portValue": %s}}],
			"dnsResolverOptions": {"noDefaultSearchDomain": true}, "queryTries": 1}}, "dnsLookupFamily"`, resolverPort),
	).Replace(bootstrap)
	harness.StartEnvoy(t, version, bootstrap, address)
	r := &rig{tree: tree, client: egress.New(envoy.Address(address))}
	t.Cleanup(r.client.Close)
	return r
}
