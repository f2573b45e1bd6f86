package differential

import (
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// onLoopback is a Node module for a server that has no setting for its address, and would take them all.
const onLoopback = `data:text/javascript,import { Server } from "node:net"; const { listen } = Server.prototype;` +
	`Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest) }`

func TestPublishedServers(t *testing.T) {
	t.Parallel()
	node := testtool.Install(t, "get-node")
	everything := filepath.Join(testtool.Install(t, "get-npm-package", "@modelcontextprotocol/server-everything", "2026.8.31"), "dist", "index.js")
	python := func(name, version string) string {
		return filepath.Join(testtool.Install(t, "get-pypi-package", name, version), "python")
	}
	clock := []string{python("mcp-server-time", "2026.10.19"), "-m", "mcp_server_time", "--local-timezone", "UTC"}

	listen := func(command func(port string) *exec.Cmd) string {
		address := testtool.FreeAddress(t)
		_, port, _ := net.SplitHostPort(address)
		harness.StartProcess(t, command(port)).AwaitListening(t, address)
		return "http://" + address
	}
	everythingOver := func(transport string) string {
		return listen(func(port string) *exec.Cmd {
			command := exec.Command(node, "--import", onLoopback, everything, transport)
			command.Env = []string{"PORT=" + port}
			return command
		})
	}
	// mcp-proxy serves a stdio server over both HTTP transports, with the Python SDK's own server code.
	clockURL := listen(func(port string) *exec.Cmd {
		return exec.Command(python("mcp-proxy", "0.13.0"), append([]string{"-m", "mcp_proxy", "--host", "127.0.0.1", "--port", port, "--"}, clock...)...)
	})

	npm := func(name string, server session) row {
		return row{name: name, server: server, tool: "get-structured-content", arguments: `{"location":"Chicago"}`, want: `"structuredContent":{"conditions"`}
	}
	pypi := func(name string, server session) row {
		const noon = `{"source_timezone":"UTC","time":"12:00","target_timezone":"Asia/Tokyo"}`
		return row{name: name, server: server, tool: "convert_time", arguments: noon, want: "T21:00:00+09:00", varies: true} // with the date
	}
	compare(t, []row{
		npm("npm-stdio", session{Transport: "stdio", Command: []string{node, everything, "stdio"}}),
		npm("npm-http", session{Transport: "http", URL: everythingOver("streamableHttp") + "/mcp"}),
		npm("npm-sse", session{Transport: "sse", URL: everythingOver("sse") + "/sse"}),
		pypi("pypi-stdio", session{Transport: "stdio", Command: clock}),
		pypi("pypi-http", session{Transport: "http", URL: clockURL + "/mcp"}),
		pypi("pypi-sse", session{Transport: "sse", URL: clockURL + "/sse"}),
	})
}
