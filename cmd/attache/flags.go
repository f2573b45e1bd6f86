package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/console"
	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/logging"
)

type fileArgument struct {
	File string `arg:"" help:"A tool file, or an sbproxy or Zilla file."`
}

type jsonFlag struct {
	JSON bool `help:"Print the report as JSON."`
}

type envoyFlag struct {
	Envoy string `env:"ENVOY_BIN" placeholder:"PATH" help:"The Envoy binary. Default: the one beside attache, else the one on PATH."`
}

type toolsetFlag struct {
	Toolset string `placeholder:"NAME" help:"One of endpoint.toolsets, to use in place of the whole endpoint."`
}

// enter makes a loaded file serve the toolset, if one was named.
func (f *toolsetFlag) enter(loaded *gateway.Loaded) (err error) {
	loaded.Snapshot, err = loaded.Toolset(f.Toolset)
	return err
}

// callerFlags say who makes a request.
type callerFlags struct {
	As      jsonObject        `placeholder:"JSON" help:"The caller's claims, such as sub and scope; peer is the mTLS peer. Default: anonymous."`
	Token   string            `env:"ATTACHE_TOKEN" placeholder:"TOKEN" help:"The caller's token, for a file that exchanges or forwards it. It is not verified."`
	Account map[string]string `env:"ATTACHE_ACCOUNT" placeholder:"SERVER=TOKEN" help:"A token or key, in place of the account that the caller would connect for a server."`
}

func (f *callerFlags) caller(tree *config.Tree) *compose.Caller {
	caller := trial.Caller(tree.Endpoint, jsontext.Value(f.As))
	caller.Token, caller.Accounts = f.Token, map[string]string{}
	maps.Copy(caller.Accounts, f.Account)
	return caller
}

// jsonObject is a flag or an argument that holds a JSON object.
type jsonObject jsontext.Value

func (o *jsonObject) Decode(ctx *kong.DecodeContext) error {
	var text string
	if err := ctx.Scan.PopValueInto("JSON", &text); err != nil {
		return err
	}
	value := jsontext.Value(text)
	if err := value.Format(); err != nil {
		return fmt.Errorf("expected a JSON object, in single quotes for the shell: %w", err)
	}
	*o = jsonObject(value)
	if value.Kind() != '{' {
		return errors.New("expected a JSON object")
	}
	return nil
}

// listenerFlags shape the Envoy that run starts and that envoy prints.
type listenerFlags struct {
	Listen        envoy.Address `placeholder:"ADDR" help:"Where clients connect. Default: endpoint.listen, else 127.0.0.1:8080."`
	Admin         envoy.Address `default:"127.0.0.1:9901" help:"Envoy's admin listener, for stats and readiness only."`
	AccessLog     string        `placeholder:"FILE" help:"Where Envoy writes JSON access logs; - is its standard output."`
	Collector     string        `placeholder:"ADDR" help:"An OpenTelemetry collector for traces: host:port for gRPC, or a URL for HTTP."`
	TraceSampling *float64      `placeholder:"PERCENT" help:"How many of the requests that bring no trace to trace. Default: 100."`
	JWKSRefresh   time.Duration `name:"jwks-refresh" default:"1m" help:"How often Envoy fetches keys from a jwks URL."`
}

func (f *listenerFlags) envoyOptions() envoy.Options {
	return envoy.Options{
		Listen: f.Listen, Admin: f.Admin, JWKSRefresh: f.JWKSRefresh,
		AccessLog: f.AccessLog, Collector: f.Collector, TraceSampling: f.TraceSampling,
	}
}

// hopFlags are the two addresses that serve and its Envoy must agree on.
type hopFlags struct {
	GRPC   envoy.Address `name:"grpc" default:"127.0.0.1:9903" help:"Where the processor listens for Envoy: host:port or unix:PATH."`
	Egress envoy.Address `default:"127.0.0.1:9904" help:"Envoy's egress listener: host:port or unix:PATH."`
}

type statusFlags struct {
	Status envoy.Address `default:"127.0.0.1:9902" help:"Where to serve /healthz, /readyz, /api/health and /api/egress."`
	Pprof  bool          `help:"Also serve Go's profiles there, under /debug/pprof/."`
}

func (f *statusFlags) gatewayOptions(file string, log *logging.Log) gateway.Options {
	return gateway.Options{File: file, Version: buildVersion(), Log: log, Status: f.Status, Pprof: f.Pprof, Console: console.New()}
}

// decodeAddress makes a malformed address a usage error that names its flag.
func decodeAddress(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("address", &text); err != nil {
		return err
	}
	target.SetString(text)
	return envoy.Address(text).Check()
}

// example formats command lines for the end of a command's help.
func example(lines ...string) string { return "Example:\n\n    " + strings.Join(lines, "\n    ") }

// lineWidth is how much of a name or a description a report shows.
const lineWidth = 80

func printJSON(report any) error {
	encoded, err := json.Marshal(report, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		return err
	}
	_, err = fmt.Println(display.JSON(encoded))
	return err
}

// printWarnings is for a command that goes on to print its own result.
func printWarnings(problems *config.Problems) {
	for _, problem := range problems.All() {
		fmt.Fprintln(os.Stderr, display.Text(problem.String()))
	}
}
