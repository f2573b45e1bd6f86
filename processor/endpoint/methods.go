package endpoint

import (
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
)

// method is how one MCP method is served.
type method struct {
	serve          func(*request) response
	legacy, modern bool
	// limited methods run the pipeline, and count against the limits on what is in flight. The
	// others are answered under any load.
	limited bool
}

var methods = map[string]method{
	mcp.MethodInitialize:  {serve: (*request).initialize, legacy: true},
	mcp.MethodPing:        {serve: func(*request) response { return response{} }, legacy: true},
	mcp.MethodSetLevel:    {serve: (*request).setLevel, legacy: true},
	mcp.MethodSubscribe:   {serve: (*request).subscribe, legacy: true, limited: true},
	mcp.MethodUnsubscribe: {serve: (*request).unsubscribe, legacy: true},

	mcp.MethodDiscover:   {serve: (*request).discover, modern: true},
	mcp.MethodListen:     {serve: (*request).listen, modern: true},
	mcp.MethodGetTask:    {serve: onTask(getTask), modern: true},
	mcp.MethodUpdateTask: {serve: onTask(updateTask), modern: true},
	mcp.MethodCancelTask: {serve: onTask(cancelTask), modern: true},

	mcp.MethodListTools:     {lister(compose.Tool, "tools"), true, true, true},
	mcp.MethodListResources: {lister(compose.Resource, "resources"), true, true, true},
	mcp.MethodListTemplates: {lister(compose.Template, "resourceTemplates"), true, true, true},
	mcp.MethodListPrompts:   {lister(compose.Prompt, "prompts"), true, true, true},
	mcp.MethodCallTool:      {(*request).operate, true, true, true},
	mcp.MethodReadResource:  {(*request).operate, true, true, true},
	mcp.MethodGetPrompt:     {(*request).operate, true, true, true},
	mcp.MethodComplete:      {(*request).operate, true, true, true},
}

// methodTag keeps what callers send out of the stats' names.
func methodTag(name string) string {
	if _, known := methods[name]; known || name == mcp.NotifyInitialized || name == mcp.NotifyCancelled {
		return name
	}
	return "other"
}

func (r *request) discover() response {
	outline := r.x.gen.Server.Outline()
	result := r.x.gen.described.DiscoverResult(outline.InstructionsFor(r.ctx, r.call))
	return response{result: append(result, r.cacheHints(defaultTTL, outline.LiveInstructions != nil)...)}
}
