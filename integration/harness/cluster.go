package harness

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/state/redistest"
	"github.com/attache-mcp/attache/internal/testtool"
)

// SharedState is the value of endpoint.state in a file that a Cluster serves. A busy machine can
// stall a process for longer than the default timeout.
const SharedState = `{redis: "${env.REDIS_URL}", timeout: 10s, key: a-key-that-only-these-tests-ever-use}`

// ReplicaHeader is the response header in which a Cluster's balancer names the replica that answered.
const ReplicaHeader = "X-Replica"

// balancerBootstrap takes a replica out of turn once it is not ready. It retries only a connection
// that was never made, so it hides no failure and repeats no request.
const balancerBootstrap = `
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: %s}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: balancer
                http_filters:
                  - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
                route_config:
                  response_headers_to_add: [{header: {key: x-replica, value: "%%UPSTREAM_REMOTE_ADDRESS%%"}}]
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: replicas, timeout: 0s, retry_policy: {retry_on: connect-failure}}
  clusters:
    - name: replicas
      lb_policy: ROUND_ROBIN
      health_checks:
        - {http_health_check: {path: /readyz}, interval: 0.1s, no_traffic_interval: 0.1s, timeout: 30s, healthy_threshold: 1, unhealthy_threshold: 1}
      load_assignment: {cluster_name: replicas, endpoints: [{lb_endpoints: [%s]}]}
`

// Cluster is two replicas that share a Redis, behind an Envoy that sends requests to each in turn.
// Its Client speaks to that Envoy.
type Cluster struct {
	Client
	Replicas [2]*Gateway
	Redis    *redistest.Server

	setups   [2]Setup
	balancer *Process
}

// RunCluster serves a tool file from both replicas, each in a folder of its own and with flags added.
func RunCluster(t testing.TB, toolFile string, flags ...string) *Cluster {
	t.Helper()
	redis := redistest.Start(t)
	c := RunClusterOn(t, redis.URL, toolFile, flags...)
	c.Redis = redis
	return c
}

// RunClusterOn is RunCluster with a Redis of the test's own.
func RunClusterOn(t testing.TB, redisURL, toolFile string, flags ...string) *Cluster {
	t.Helper()
	c := &Cluster{}
	address := testtool.FreeAddress(t)
	c.URL = "http://" + address + "/mcp"
	toolFile = strings.ReplaceAll(toolFile, OwnURL, c.URL)
	var endpoints strings.Builder
	for i := range c.setups {
		c.setups[i] = Setup{
			Command: Command{Dir: Files{ToolFile: toolFile}.Write(t), Args: flags, Env: []string{"REDIS_URL=" + redisURL}},
			Listen:  testtool.FreeAddress(t), Status: testtool.FreeAddress(t),
		}
		c.Replicas[i] = c.setups[i].Run(t)
		fmt.Fprintf(&endpoints, "{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %s}}, health_check_config: {port_value: %s}}},",
			port(c.setups[i].Listen), port(c.setups[i].Status))
	}
	c.balancer = StartEnvoy(t, NewestEnvoy, fmt.Sprintf(balancerBootstrap, port(address), &endpoints), address)
	for i := range c.setups {
		c.awaitTurn(t, i)
	}
	return c
}

// Restart sends one replica SIGTERM, and returns once its successor is getting requests.
func (c *Cluster) Restart(t testing.TB, replica int) {
	t.Helper()
	if status := c.Replicas[replica].Stop(); status != 0 {
		t.Errorf("replica %d exited with status %d", replica, status)
	}
	c.Replicas[replica] = c.setups[replica].Run(t)
	c.awaitTurn(t, replica)
}

func (c *Cluster) awaitTurn(t testing.TB, replica int) {
	t.Helper()
	c.balancer.Await(t, "the balancer uses the replica", func() bool {
		return c.Request(t, "server/discover", "").Header.Get(ReplicaHeader) == c.setups[replica].Listen
	})
}

func port(address string) string {
	_, number, _ := net.SplitHostPort(address) // the address is the test's own
	return number
}
