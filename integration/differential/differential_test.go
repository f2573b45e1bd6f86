// Package differential has the official TypeScript and Python clients use each of a table of
// servers twice, directly and through attache behind Envoy. No row may be worse through attache.
package differential

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// session is one connection of a client's, as its script reads it.
type session struct {
	Transport string   `json:"transport"`
	URL       string   `json:"url"`
	Command   []string `json:"command"`
	Timeout   int      `json:"timeout"` // in seconds
	Calls     []call   `json:"calls"`
}

// call is to the listed tool that has this name or this description.
type call struct {
	ID          string         `json:"id"`
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Arguments   jsontext.Value `json:"arguments"`
}

// outcome is what a client made of a call.
type outcome struct {
	Error  string `json:"error,omitempty"`
	Result struct {
		Content    []any `json:"content"`
		Structured any   `json:"structuredContent,omitempty"`
		IsError    bool  `json:"isError,omitzero"`
	} `json:"result,omitzero"`
}

func (o outcome) good() bool { return o.Error == "" && !o.Result.IsError }

func (o outcome) String() string {
	text, _ := json.Marshal(o, json.Deterministic(true))
	return string(text)
}

// row is one server, and a call to make of it.
type row struct {
	name string
	// server is how to reach it directly.
	server session
	// tool is the server's name for the tool. Without it, the tool has the row's name as its description.
	tool, arguments string
	// want is in what every client gets through attache.
	want string
	// fails is set where no client gets a good result directly.
	fails bool
	// varies is set where two calls may have different results.
	varies bool
}

// A client that cannot read a reply often waits for another, so the direct timeout is what the test
// takes at least. Through attache nothing should wait.
const directTimeout, gatewayTimeout = 20, 120

func compare(t *testing.T, rows []row) {
	gateway := harness.Run(t, toolFile(rows))
	gateway.Await(t, "every server has been listed", func() bool {
		tools := strings.Join(gateway.Tools(t), " ")
		return !slices.ContainsFunc(rows, func(r row) bool { return r.server.Transport == "stdio" && !strings.Contains(tools, r.name+"_") })
	})
	outcomes := runClients(t, sessions(rows, gateway.URL))

	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			anyGood := false
			for client, got := range outcomes {
				direct, through := got["direct "+r.name], got["through "+r.name]
				anyGood = anyGood || direct.good()
				worse := direct.good() && (!through.good() || !r.varies && !reflect.DeepEqual(direct, through))
				if worse || !strings.Contains(through.String(), r.want) {
					t.Errorf("%s, which should get %s\n direct: %.400s\nthrough: %.400s", client, r.want, direct, through)
				}
			}
			if anyGood == r.fails {
				t.Errorf("the row has fails: %v, yet directly %.300s", r.fails, outcomes["TypeScript 1"]["direct "+r.name])
			}
		})
	}
}

func toolFile(rows []row) string {
	var file strings.Builder
	file.WriteString("name: all\nmounts:\n")
	for _, r := range rows {
		source := fmt.Sprintf(`upstream: {url: %q}, egress: {hosts: ["127.0.0.1:*"], allow_private: true}`, r.server.URL)
		if r.server.Command != nil {
			command, _ := json.Marshal(r.server.Command)
			source = fmt.Sprintf("upstream: {command: %s}", command)
		}
		fmt.Fprintf(&file, "  - {prefix: %s, %s}\n", r.name, source)
	}
	return file.String()
}

// sessions are one with each server, and one with the gateway for all the rows.
func sessions(rows []row, gateway string) []session {
	all := []session{{Transport: "http", URL: gateway, Timeout: gatewayTimeout}}
	for _, r := range rows {
		arguments := jsontext.Value(cmp.Or(r.arguments, "{}"))
		all[0].Calls = append(all[0].Calls, call{"through " + r.name, r.name + "_" + r.tool, r.name, arguments})
		r.server.Timeout, r.server.Calls = directTimeout, []call{{"direct " + r.name, r.tool, r.name, arguments}}
		all = append(all, r.server)
	}
	return all
}

// runClients returns each client's outcomes, by the id of the call.
func runClients(t *testing.T, sessions []session) map[string]map[string]outcome {
	folder, node := testtool.Install(t, "get-mcp-clients", t.TempDir()), testtool.Install(t, "get-node")
	input, err := json.Marshal(sessions)
	if err != nil {
		t.Fatal(err)
	}
	var (
		running  sync.WaitGroup
		mu       sync.Mutex
		outcomes = map[string]map[string]outcome{}
	)
	for client, argv := range map[string][]string{
		"TypeScript 1": {node, "--experimental-strip-types", "client.mts", "1"},
		"TypeScript 2": {node, "--experimental-strip-types", "client.mts", "2"},
		"Python":       {filepath.Join(folder, "venv", "bin", "python"), "client.py"},
	} {
		running.Go(func() {
			var stderr bytes.Buffer
			command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
			command.Dir, command.Stdin, command.Stderr = folder, bytes.NewReader(input), &stderr
			// Python loads a CA bundle for each session, which these loopback servers have no use for.
			command.Env = append(os.Environ(), "NO_PROXY=*", "SSL_CERT_DIR="+folder, "SSL_CERT_FILE=")
			output, err := command.Output()
			var got map[string]outcome
			// JavaScript keeps half a surrogate pair, which counts as the replacement character.
			if err = cmp.Or(err, json.Unmarshal(output, &got, jsontext.AllowInvalidUTF8(true))); err != nil {
				t.Errorf("%s: %v\n%s", client, err, &stderr)
			}
			mu.Lock()
			defer mu.Unlock()
			outcomes[client] = got
		})
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return outcomes
}
