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
	client    harness.Client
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

// explain adds the case's name, and the last that its programs printed, to an error.
func (s *subject) explain(err error) error {
	if err == nil {
		return nil
	}
	output, _ := os.ReadFile(s.path("log"))
	return fmt.Errorf("%s/%s: %w\n%s", s.name, s.server.name, err, output[max(0, len(output)-4000):])
}

// Callers returns the static tokens, each of which sees a listing of its own.
func (w *work) Callers() (tokens []string) {
	for i := range w.Listings {
		tokens = append(tokens, fmt.Sprint(staticToken, "-", i))
	}
	return tokens
}

// enter does what a client of the work does before its first request.
func (s *subject) enter() {
	switch t := s.lab.t; {
	case s.Keys == "sign_in":
		s.client = s.client.SignIn(t, harness.NewBrowser(t, "ada"))
	case s.Keys != "":
		s.client = s.client.As(s.lab.token)
	case s.Narrowed():
		s.client = s.client.As(staticToken)
	case s.Listings > 0:
		s.client = s.client.As(s.Callers()[0])
	case s.Legacy:
		s.client = s.client.In(t, harness.Legacy)
	}
}

func (s *subject) message() (method, params string) {
	const meta = `"_meta":{"` + mcp.MetaClientInfo + `":{"name":"wrk","version":"4"}}` // Toolbox requires it
	tool, arguments := cmp.Or(s.server.tool, "tool_0"), fmt.Sprintf(`{"id":%q,"lang":"en"}`, s.Catalog)
	switch {
	case s.Listed > 0:
		return mcp.MethodListTools, "{" + meta + "}"
	case s.Listings > 0:
		tool, arguments = "search_tools", `{"query":"get one catalog with its prices and sellers","limit":1}`
	case s.Code:
		tool, arguments = "run_code", fmt.Sprintf(`{"code":%q}`, "return await tools.tool_0("+arguments+")")
	}
	return mcp.MethodCallTool, fmt.Sprintf(`{"name":%q,"arguments":%s,%s}`, tool, arguments, meta)
}

// await repeats a request until its reply is the one that is waited for.
func (s *subject) await(ctx context.Context, method, params string, done func(harness.Reply) bool) (harness.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		reply, err := s.client.Try(s.client.NewRequest(ctx, "1", method, params))
		if err == nil && done(reply) {
			return reply, nil
		}
		if compose.Sleep(ctx, 5*time.Millisecond) != nil {
			return reply, cmp.Or(err, errors.New(reply.String()))
		}
	}
}

func answered(reply harness.Reply) bool { return reply.Status != http.StatusServiceUnavailable }

// awaitReply waits for the server to answer, and keeps the reply if it is right.
func (s *subject) awaitReply(ctx context.Context) error {
	if _, err := s.await(ctx, mcp.MethodDiscover, "{}", answered); err != nil {
		return err
	}
	s.enter()
	if s.server.register != nil {
		if err := s.server.register(ctx, s); err != nil {
			return err
		}
	}
	method, params := s.message()
	reply, err := s.await(ctx, method, params, answered)
	if err != nil {
		return err
	}
	if err := s.check(reply); err != nil {
		return fmt.Errorf("%w: %s", err, reply)
	}
	s.reply = reply.Body
	if s.server == attache {
		s.lab.replies[s.work] = s.reply
	}
	return nil
}

// check reads the reply as a client would, since an MCP failure is an HTTP 200.
func (s *subject) check(reply harness.Reply) error {
	if reply.Status != http.StatusOK || reply.Get("result") == "" || reply.IsError() {
		return errors.New("the request failed")
	}
	if s.Listings > 0 {
		if !strings.Contains(reply.Text(), description) {
			return errors.New("the search did not find the tool")
		}
		return nil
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
