package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// subject is one server, with its Envoy, set up for one work. The configuration templates read it.
type subject struct {
	*work
	lab    *lab
	server *server
	dir    string
	// Listen is Envoy's inbound listener. For a peer, Inner is its own address and Outbound is
	// Envoy's way to the backend; for attache they are the status and admin addresses.
	Listen, Inner, Outbound string

	processes []*exec.Cmd
	// reply has been checked in depth, and every reply under load must equal it.
	reply    []byte
	measured measuredCase
}

func (s *subject) path(name string) string { return filepath.Join(s.dir, name) }

// run starts a program, which lasts until stop.
func (s *subject) run(env []string, program string, args ...string) error {
	output, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = s.dir, output, output
	command.Env = slices.Concat(os.Environ(), env, []string{"ENVOY_BIN=" + s.lab.envoy})
	if err := command.Start(); err != nil {
		return err
	}
	s.processes = append(s.processes, command)
	return nil
}

func (s *subject) stop() {
	for _, command := range slices.Backward(s.processes) {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
	}
	s.processes = nil
}

// explain adds the case's name, and what its programs printed, to an error.
func (s *subject) explain(err error) error {
	if err == nil {
		return nil
	}
	output, _ := os.ReadFile(s.path("log"))
	return fmt.Errorf("%s/%s: %w\n%.4000s", s.name, s.server.name, err, output)
}

func (s *subject) client() harness.Client {
	client := harness.Client{URL: "http://" + s.Listen + "/mcp"}
	switch {
	case s.JWKS != "":
		return client.As(s.lab.token)
	case s.Narrowed():
		return client.As(staticToken)
	}
	return client
}

func (s *subject) request(ctx context.Context) *http.Request {
	const meta = `"_meta":{"` + mcp.MetaClientInfo + `":{"name":"wrk","version":"4"}}` // Toolbox requires it
	if s.Listed > 0 {
		return s.client().NewRequest(ctx, "1", mcp.MethodListTools, "{"+meta+"}")
	}
	if s.Code {
		code := fmt.Sprintf(`return await tools.tool_0({id: %q, lang: "en"})`, s.Catalog)
		return s.client().NewRequest(ctx, "1", mcp.MethodCallTool, fmt.Sprintf(`{"name":"run_code","arguments":{"code":%q},%s}`, code, meta))
	}
	return s.client().NewRequest(ctx, "1", mcp.MethodCallTool, fmt.Sprintf(`{"name":"tool_0","arguments":{"id":%q,"lang":"en"},%s}`, s.Catalog, meta))
}

// awaitReply waits for the server to answer, and keeps the reply if it is right.
func (s *subject) awaitReply(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		reply, err := s.client().Try(s.request(ctx))
		if err == nil && reply.Status != http.StatusServiceUnavailable {
			if err := s.check(reply); err != nil {
				return fmt.Errorf("%w: %s", err, reply)
			}
			s.reply = reply.Body
			if s.server == attache {
				s.lab.replies[s.work] = s.reply
			}
			return nil
		}
		if compose.Sleep(ctx, 50*time.Millisecond) != nil {
			return cmp.Or(err, errors.New(reply.String()))
		}
	}
}

// check reads the reply as a client would, since an MCP failure is an HTTP 200.
func (s *subject) check(reply harness.Reply) error {
	if reply.Status != http.StatusOK || reply.Get("result") == "" || reply.IsError() {
		return errors.New("the request failed")
	}
	if s.Listed > 0 {
		listed := 0
		for _, tool := range rawjson.Elements(rawjson.Get(reply.Body, "result", "tools")) {
			if strings.HasPrefix(rawjson.Text(tool, "name"), "tool_") && rawjson.Get(tool, "inputSchema", "properties", "id") != nil {
				listed++
			}
		}
		if listed != s.Listed {
			return fmt.Errorf("%d tools are listed, not %d", listed, s.Listed)
		}
		return nil
	}

	var want map[string][]map[string]any
	if err := json.Unmarshal(catalogs[s.Catalog], &want); err != nil {
		return err
	}
	documents := []string{reply.Text()}
	if s.Pruned {
		documents = append(documents, reply.Get("result", "structuredContent"))
		for i, item := range want["items"] {
			want["items"][i] = map[string]any{"id": item["id"], "name": item["name"], "price": item["price"]}
		}
	}
	for _, document := range documents {
		var got map[string][]map[string]any
		if json.Unmarshal([]byte(document), &got) != nil || !reflect.DeepEqual(got, want) {
			return errors.New("the result is not the backend's document")
		}
	}
	return nil
}
