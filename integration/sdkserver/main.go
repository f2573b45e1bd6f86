// Command sdkserver is an upstream for the proxy's tests. It is built on the MCP Go SDK, so that
// attache is tried against someone else's reading of the protocol.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	address := flag.String("http", "", "serve HTTP at this address, and not stdio")
	revision := flag.String("revision", "2026-07-28", "the one revision to speak")
	flag.Parse()

	server := mcp.NewServer(&mcp.Implementation{Name: "sdkserver", Version: "1"}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{*revision},
		SubscribeHandler:          func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler:        func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{
				Values: []string{r.Params.Ref.Name + r.Params.Ref.URI + " " + r.Params.Argument.Value},
			}}, nil
		},
	})
	addTools(server)
	addQuestions(server)
	addResources(server)
	if *address == "" {
		if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			log.Fatal(err)
		}
		return
	}
	log.Fatal(http.ListenAndServe(*address, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: *revision >= "2026-07-28", PropagateRequestCancellation: true})))
}

type arguments struct {
	Text string `json:"text,omitempty"`
}

type handler = func(ctx context.Context, r *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error)

func add(server *mcp.Server, tool *mcp.Tool, handle handler) {
	mcp.AddTool(server, tool, func(ctx context.Context, r *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
		result, err := handle(ctx, r, args.Text)
		return result, nil, err
	})
}

func say(text ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(text...)}}}
}

func echo(_ context.Context, _ *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
	return say(text), nil
}

func addTools(server *mcp.Server) {
	add(server, &mcp.Tool{Name: "echo", InputSchema: map[string]any{
		"type": "object", "properties": map[string]any{"text": map[string]any{"type": "string", "x-mcp-header": "Text"}},
	}}, echo)
	if key, given := os.LookupEnv("SDKSERVER_KEY"); given {
		add(server, &mcp.Tool{Name: "key"}, func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) { return say(key), nil })
	}
	add(server, &mcp.Tool{Name: "refuse"}, func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: 4711, Message: "not today"}
	})
	add(server, &mcp.Tool{Name: "grow"}, func(_ context.Context, _ *mcp.CallToolRequest, name string) (*mcp.CallToolResult, error) {
		add(server, &mcp.Tool{Name: name}, echo)
		return say("grown"), nil
	})
	add(server, &mcp.Tool{Name: "log"}, func(ctx context.Context, r *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
		for _, level := range []mcp.LoggingLevel{"debug", "error"} { //nolint:staticcheck // still forwarded
			if err := r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: level, Data: "at " + level}); err != nil { //nolint:staticcheck // still forwarded
				return nil, err
			}
		}
		return say("logged"), nil
	})

	// hang reports progress, which can only have been delivered as it happened, since it never answers.
	var cancelled sync.Map
	add(server, &mcp.Tool{Name: "hang"}, func(ctx context.Context, r *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
		err := r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1, Message: text})
		<-ctx.Done()
		cancelled.Store(text, true)
		return say("cancelled"), err
	})
	add(server, &mcp.Tool{Name: "was_cancelled"}, func(_ context.Context, _ *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
		_, was := cancelled.Load(text)
		return say(was), nil
	})

	add(server, &mcp.Tool{Name: "crash"}, func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) {
		os.Exit(3)
		return nil, nil
	})

	// spawn starts a process that ignores both its input and SIGTERM, and says who is running.
	add(server, &mcp.Tool{Name: "spawn"}, func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) {
		stubborn := exec.Command("sh", "-c", `trap "" TERM; exec sleep 300`)
		if err := stubborn.Start(); err != nil {
			return nil, err
		}
		return say(os.Getpid(), stubborn.Process.Pid), nil
	})
}

// addQuestions adds a tool that asks in two rounds. The SDK puts them to a legacy client as requests,
// the second round's two at once.
func addQuestions(server *mcp.Server) {
	add(server, &mcp.Tool{Name: "interview"}, func(_ context.Context, r *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
		answers := r.Params.InputResponses
		if name, ok := answers["name"].(*mcp.ElicitResult); ok {
			return &mcp.CallToolResult{RequestState: fmt.Sprint(name.Action, " ", name.Content["name"]), InputRequests: mcp.InputRequestMap{
				"roots": &mcp.ListRootsParams{}, //nolint:staticcheck // still forwarded
				"poem": &mcp.CreateMessageParams{MaxTokens: 9, Messages: []*mcp.SamplingMessage{ //nolint:staticcheck // still forwarded
					{Role: "user", Content: &mcp.TextContent{Text: "A poem, please."}},
				}},
			}}, nil
		}
		roots, _ := answers["roots"].(*mcp.ListRootsResult)            //nolint:staticcheck // still forwarded
		poem, _ := answers["poem"].(*mcp.CreateMessageWithToolsResult) //nolint:staticcheck // still forwarded
		if roots == nil || poem == nil {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"name": &mcp.ElicitParams{
				Message:         "Your name?",
				RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{"name": map[string]any{"type": "string"}}},
			}}}, nil
		}
		verse, _ := poem.Content[0].(*mcp.TextContent)
		return say(r.Params.RequestState, ", ", verse.Text, ", ", roots.Roots[0].URI), nil
	})
}

func addResources(server *mcp.Server) {
	read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: "read " + r.Params.URI}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: "motd", URI: "note://motd"}, read)
	server.AddResource(&mcp.Resource{Name: "chart", URI: "ui://chart", MIMEType: "text/html;profile=mcp-app"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "page", URITemplate: "note://pages/{id}"}, read)
	add(server, &mcp.Tool{Name: "chart", Meta: mcp.Meta{"ui": map[string]any{"resourceUri": "ui://chart"}}}, echo)
	add(server, &mcp.Tool{Name: "touch"}, func(ctx context.Context, _ *mcp.CallToolRequest, uri string) (*mcp.CallToolResult, error) {
		return say("touched"), server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: uri})
	})
	server.AddPrompt(&mcp.Prompt{Name: "greet", Arguments: []*mcp.PromptArgument{{Name: "who"}}},
		func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "Greet " + r.Params.Arguments["who"]}}}}, nil
		})
}
