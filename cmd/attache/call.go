package main

import (
	"context"
	"fmt"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/cases"
	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/logging"
)

type callCommand struct {
	fileArgument
	Tool      string     `arg:"" help:"The tool's name, as clients see it."`
	Arguments jsonObject `arg:"" optional:"" help:"Its arguments, as a JSON object."`
	toolsetFlag
	callerFlags
	Approve  bool       `help:"Answer yes where a filter asks for approval. Default: no."`
	Approver jsonObject `placeholder:"JSON" help:"Approve as the person with these claims, whom the filter's by must name."`
	Trace    bool       `help:"Draw the filters, steps and requests as a waterfall, on standard error."`
	Record   string     `placeholder:"CASES" help:"Append the call to this file as a test case."`
	envoyFlag
	jsonFlag
}

func (*callCommand) Help() string {
	return "The call is real: it reaches the upstreams, through an Envoy of its own.\n\n" +
		example(`attache call shop.yaml get_order '{"id": "7"}' --as '{"sub": "ci"}' --trace`)
}

func (c *callCommand) Run(ctx context.Context, log *logging.Log) (err error) {
	recorder := cases.Recorder{Toolset: c.Toolset}
	var file *cases.Appender
	var adapt func(*gateway.Compiler)
	if c.Record != "" {
		if file, err = cases.NewAppender(c.Record, c.File); err != nil {
			return err
		}
		adapt = func(compiler *gateway.Compiler) { recorder.Attach(&compiler.Options) }
	}
	tree, problems := gateway.Parse(c.File, false)
	return gateway.Private(ctx, log, c.Envoy, tree, problems, adapt, func(loaded *gateway.Loaded) error {
		printWarnings(problems)
		if err := c.enter(loaded); err != nil {
			return err
		}
		call := loaded.NewCall(c.caller(tree))
		var waterfall trial.Waterfall
		if c.Trace {
			call.Trace = waterfall.Add
		}
		request := trial.Request{Op: compose.OpCall, Key: c.Tool, Args: jsontext.Value(c.Arguments), Approve: c.Approve || c.Approver != nil, Approver: jsontext.Value(c.Approver)}
		reply := request.Run(recorder.Context(ctx), loaded.Snapshot, call)
		waterfall.Draw(os.Stderr, display.PaletteOf(os.Stderr), &call.Secrets)
		failure := c.print(ctx, loaded, call, reply)
		if file == nil || ctx.Err() != nil {
			return failure
		}
		name := display.Line(c.Tool+" "+string(c.Arguments), lineWidth)
		if err := file.Append(recorder.Case(name, jsontext.Value(c.As), request, call, reply)); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "recorded in", c.Record)
		return failure
	})
}

func (c *callCommand) print(ctx context.Context, loaded *gateway.Loaded, call *compose.Call, reply compose.Reply) (err error) {
	switch {
	case c.JSON && reply.Result != nil:
		err = printJSON(reply.Result.Members.JSON())
	case c.JSON:
		err = printJSON(map[string]any{"error": reply.Error})
	case reply.Refusal != nil && reply.Refusal.Kind == compose.NotFound:
		tools, _ := trial.List(ctx, loaded.Snapshot, call, compose.Tool) // only for the hint
		var names []string
		for _, tool := range tools {
			names = append(names, tool.Name)
		}
		return fmt.Errorf("%s%s", trial.Text(reply), config.Suggest(c.Tool, names))
	case trial.Failed(reply):
		return fmt.Errorf("%s", trial.Text(reply))
	case trial.Value(reply.Result).Kind() == '"':
		fmt.Println(display.Text(trial.Text(reply)))
	default:
		err = printJSON(trial.Value(reply.Result))
	}
	if err == nil && trial.Failed(reply) {
		return errReported
	}
	return err
}
