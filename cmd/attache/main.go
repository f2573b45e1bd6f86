// Command attache serves REST APIs, workflows and other MCP servers as one governed MCP endpoint,
// as an ext_proc sidecar of Envoy.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/logging"
)

// version is set by the Makefile. A plain go install leaves it to the build information.
var version string

// Exit statuses.
const (
	exitFault = 1 // the file, call or case is at fault
	exitUsage = 2
)

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// usageError is a command line that parses but makes no sense.
type usageError struct{ error }

// cli is the command line. Each command's Run may take a context.Context, which ends on SIGINT
// or SIGTERM, and the *logging.Log. Its Help gives an example.
type cli struct {
	Run   runCommand   `cmd:"" help:"Serve a tool file, with an Envoy of its own."`
	Serve serveCommand `cmd:"" help:"Run the processor alone, for an Envoy that someone else runs."`
	Envoy envoyCommand `cmd:"" help:"Print the configuration for that Envoy, or for Istio or Envoy Gateway."`

	Check      checkCommand      `cmd:"" help:"Report every error and warning in a tool file, offline."`
	Doctor     doctorCommand     `cmd:"" help:"Try each upstream, issuer, credential source and store once, and say what to fix."`
	List       listCommand       `cmd:"" help:"Show what a caller sees, with each tool's size in tokens."`
	Call       callCommand       `cmd:"" help:"Make one real call."`
	Test       testCommand       `cmd:"" help:"Run test cases, offline."`
	Plan       planCommand       `cmd:"" help:"Say what a change does to tools, access, egress and tokens."`
	Audit      auditCommand      `cmd:"" help:"Say who called what, from audit logs, and report gaps in them."`
	Graph      graphCommand      `cmd:"" help:"Draw the mounts, or a tool's steps, as a Mermaid diagram."`
	Completion completionCommand `cmd:"" help:"Print a script that completes commands and flags in a shell."`
	Lock       lockCommand       `cmd:"" help:"Write the lockfiles of the versions filters, or check them."`
	Import     importCommand     `cmd:"" help:"Print an sbproxy, Zilla, OpenAPI or mcpServers file as a tool file."`
	Schema     schemaCommand     `cmd:"" help:"Print the tool file's JSON Schema, for editors."`

	LogLevel  string           `default:"info" enum:"debug,info,warn,error" help:"Least severe level to log: ${enum}."`
	LogFormat string           `default:"auto" enum:"auto,text,json" help:"Form of the logs: ${enum}, which is text on a terminal."`
	Version   kong.VersionFlag `help:"Print the version."`
}

func main() {
	script.RunWorkerIfAsked()
	os.Exit(execute(os.Args[1:]))
}

func execute(args []string) int {
	var root cli
	parser := kong.Must(&root,
		kong.Name("attache"),
		kong.Description("attache serves REST APIs, workflows and other MCP servers as one governed MCP endpoint, behind Envoy."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.TypeMapper(reflect.TypeFor[envoy.Address](), kong.MapperFunc(decodeAddress)),
		kong.Vars{"version": "attache " + buildVersion()})
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return report(usageError{err})
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command.BindTo(ctx, (*context.Context)(nil))
	return report(command.Run(root.newLog()))
}

func (c *cli) newLog() *logging.Log {
	level, _ := zapcore.ParseLevel(c.LogLevel) // one of the enum
	json := c.LogFormat == "json" || c.LogFormat == "auto" && !term.IsTerminal(int(os.Stderr.Fd()))
	return logging.New(os.Stderr, level, json)
}

// report prints a command's error, and returns its exit status.
func report(err error) int {
	if err == nil {
		return 0
	}
	if usage, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(os.Stderr, "attache: %v\nSee attache --help.\n", usage)
		return exitUsage
	}
	if load, ok := errors.AsType[*gateway.LoadError](err); ok {
		fmt.Fprintln(os.Stderr, display.Text(load.Error()))
	} else if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "attache:", display.Text(err.Error()))
	}
	return exitFault
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(version, info.Main.Version, "devel")
	}
	return cmp.Or(version, "devel")
}
