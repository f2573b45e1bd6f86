//go:build real

package real

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/testtool"
)

// moduleFolder downloads a Go module, for the .proto files in it.
func moduleFolder(t *testing.T, module string) string {
	t.Helper()
	command := exec.Command("go", "mod", "download", "-json", module)
	command.Dir = t.TempDir() // outside this module, whose go.sum must not change
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return gjson.GetBytes(out, "Dir").String()
}

func TestEtcd(t *testing.T) {
	t.Parallel()
	address, peer := testtool.FreeAddress(t), "http://"+testtool.FreeAddress(t)
	etcd := harness.StartProcess(t, exec.Command(testtool.Install(t, "get-conda", "etcd", "etcd"), "--data-dir", filepath.Join(t.TempDir(), "data"),
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	etcd.AwaitListening(t, address)
	etcd.Await(t, "etcd has a leader", func() bool {
		status, _ := harness.Get(t, "http://"+address+"/health")
		return status == http.StatusOK
	})

	// etcd's files import each other below etcd/api.
	dir := harness.Files{"protos/etcd/.keep": ""}.Write(t)
	if err := os.Symlink(moduleFolder(t, "go.etcd.io/etcd/api/v3@v3.7.5"), filepath.Join(dir, "protos", "etcd", "api")); err != nil {
		t.Fatal(err)
	}
	g := harness.Setup{Command: harness.Command{Dir: dir}, Files: harness.Files{harness.ToolFile: fmt.Sprintf(`
egress: {hosts: [%q], allow_private: true}
grpc:
  url: http://%[1]s
  protos: [protos/etcd/api/etcdserverpb/rpc.proto]
  import_paths: [protos, %q]
`, address, moduleFolder(t, "github.com/grpc-ecosystem/grpc-gateway/v2@v2.29.0"))}}.Run(t)

	if tools := g.Tools(t); len(tools) < 35 || slices.Contains(tools, "Watch_Watch") {
		t.Errorf("the tools are %v", tools)
	}
	harness.ExpectContains(t, g.Logs(), "etcdserverpb.Watch/Watch is left out")
	harness.ExpectContains(t, gjson.GetBytes(g.Request(t, mcp.MethodListTools, "{}").Body, `result.tools.#(name=="KV_Put").description`).String(), "key-value store")

	// The lease's id is past what a float64 holds exactly.
	const lease = "9007199254740993"
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	fill := strings.NewReplacer("$KEY", encode("colour"), "$RED", encode("red"), "$BLUE", encode("blue"), "$LEASE", lease).Replace
	for _, row := range [][4]string{
		{"Lease_LeaseGrant", `{"ID":$LEASE,"TTL":600}`, "[ID,TTL]", `["$LEASE","600"]`},
		{"KV_Put", `{"key":"$KEY","value":"$RED"}`, "header.revision", `"2"`},
		{"KV_Put", `{"key":"$KEY","value":"$BLUE","lease":"$LEASE","prev_kv":true}`, "prevKv.value", `"$RED"`},
		{"KV_Range", `{"key":"$KEY","sortOrder":"ASCEND"}`, "[count,kvs.0.value,kvs.0.lease]", `["1","$BLUE","$LEASE"]`},
		{"KV_Txn", `{"compare":[{"key":"$KEY","target":"VALUE","value":"$BLUE"}],"success":[{"request_txn":{"success":[{"requestRange":{"key":"$KEY"}}]}}]}`,
			"[succeeded,responses.0.responseTxn.responses.0.responseRange.count]", `[true,"1"]`},
		{"Lease_LeaseTimeToLive", `{"ID":"$LEASE","keys":true}`, "keys", `["$KEY"]`},
		{"Maintenance_Snapshot", `{}`, "[truncated,messages.@reverse.0.remainingBytes]", `[false,"0"]`},
		{"Lease_LeaseRevoke", `{"ID":"$LEASE"}`, "header.revision", `"4"`},
		{"KV_Range", `{"key":"$KEY"}`, "[count,kvs]", `["0",[]]`},
	} {
		if reply := g.Call(t, row[0], fill(row[1])); gjson.Get(reply.Text(), row[2]).Raw != fill(row[3]) {
			t.Errorf("%s %s: got %s\nwant %s at %s", row[0], fill(row[1]), reply, fill(row[3]), row[2])
		}
	}
	g.Call(t, "Lease_LeaseRevoke", fill(`{"ID":"$LEASE"}`)).ExpectFailure(t, "status NOT_FOUND", "requested lease not found")
}
