package redistest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/attache-mcp/attache/internal/testtool"
)

// Replicated is several servers, which go on without their master.
type Replicated struct {
	URL string

	// sentinel is nil in a cluster.
	master, replica, sentinel *Server
}

// StopMaster kills the master, once the replica has every write that was answered. Redis answers a write
// before it copies it, and copies nothing for up to a second after a replica joins.
func (r Replicated) StopMaster() {
	r.master.t.Helper()
	r.master.await("OK", "client", "pause", time.Hour.Milliseconds(), "write")
	written := r.master.replicationOffset()
	testtool.Eventually(r.master.t, "the replica catches up", func() bool { return r.replica.replicationOffset() >= written })
	r.master.Stop()
	if r.sentinel != nil { // until now it was patient, so that a busy machine brought about no failover
		r.sentinel.await("OK", "sentinel", "set", "main", "down-after-milliseconds", 1500)
	}
}

func (s *Server) replicationOffset() (offset int64) {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.do("info", "replication"), "master_repl_offset:")
	if _, err := fmt.Sscan(rest, &offset); err != nil {
		s.t.Fatalf("no replication offset: %v", err)
	}
	return offset
}

// do runs a command, and returns its reply or its error as text.
func (s *Server) do(command ...any) string {
	client := redis.NewClient(&redis.Options{Addr: s.address})
	defer client.Close()
	return fmt.Sprintln(client.Do(s.t.Context(), command...).Result())
}

func (s *Server) await(want string, command ...any) {
	s.t.Helper()
	testtool.Eventually(s.t, fmt.Sprint(command, " says ", want), func() bool { return strings.Contains(s.do(command...), want) })
}

const syncAtOnce = "--repl-diskless-sync-delay 0"

// StartSentinel runs a master, its replica and a Sentinel until the test ends. The URL also names a Sentinel that is down.
func StartSentinel(t testing.TB) Replicated {
	t.Helper()
	master := start(t, strings.Fields(syncAtOnce)...)
	host, port, _ := net.SplitHostPort(master.address)
	replica := start(t, "--replicaof", host, port)
	replica.await("master_link_status:up", "info", "replication")
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	settings := fmt.Sprintf("sentinel monitor main %s %s 1\nsentinel down-after-milliseconds main 600000\nsentinel failover-timeout main 3000\n", host, port)
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	sentinel := start(t, file, "--sentinel")
	sentinel.await("master-link-status:ok", "sentinel", "replicas", "main")
	return Replicated{fmt.Sprintf("redis+sentinel://%s?addr=%s&master_name=main", testtool.FreeAddress(t), sentinel.address), master, replica, sentinel}
}

// StartCluster runs three masters, and a replica of the first, until the test ends.
func StartCluster(t testing.TB) Replicated {
	t.Helper()
	var nodes []*Server
	for i := range 4 {
		host, bus, _ := net.SplitHostPort(testtool.FreeAddress(t))
		node := start(t, strings.Fields(syncAtOnce+" --cluster-enabled yes --cluster-node-timeout 1500 --cluster-port "+bus)...)
		node.do("cluster", "set-config-epoch", i+1)
		if i < 3 {
			node.do("cluster", "addslotsrange", i*16384/3, (i+1)*16384/3-1)
		}
		_, port, _ := net.SplitHostPort(node.address)
		for _, other := range nodes {
			other.do("cluster", "meet", host, port, bus)
		}
		nodes = append(nodes, node)
	}
	master, replica := nodes[0], nodes[3]
	replica.await("OK", "cluster", "replicate", strings.Fields(master.do("cluster", "myid"))[0])
	replica.await("master_link_status:up", "info", "replication")
	master.do("publish", "first", "write") // a replica that has had nothing does not stand for election
	for _, node := range nodes {
		node.await("cluster_state:ok", "cluster", "info")
		node.await("slave", "cluster", "nodes")
	}
	return Replicated{fmt.Sprintf("redis+cluster://%s?addr=%s", master.address, nodes[1].address), master, replica, nil}
}
