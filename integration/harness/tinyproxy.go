package harness

import (
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/testtool"
)

// Tinyproxy is a real forward proxy on loopback. Its Logs show each request line.
type Tinyproxy struct {
	*Process
	Address string
}

// StartTinyproxy runs one with more lines of configuration, until the test ends.
func StartTinyproxy(t testing.TB, lines ...string) Tinyproxy {
	t.Helper()
	address := testtool.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	settings := strings.Join(append(lines, "Listen "+host, "Port "+port, "LogLevel Connect", "Timeout 600\n"), "\n")
	file := filepath.Join(Files{"tinyproxy.conf": settings}.Write(t), "tinyproxy.conf")
	process := StartProcess(t, exec.Command(testtool.Install(t, "get-package", "tinyproxy"), "-d", "-c", file))
	process.AwaitListening(t, address)
	return Tinyproxy{process, address}
}
