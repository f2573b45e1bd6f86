package mcp

import "slices"

// The requests that a client makes.
const (
	MethodInitialize    = "initialize"
	MethodPing          = "ping"
	MethodSetLevel      = "logging/setLevel"
	MethodSubscribe     = "resources/subscribe"
	MethodUnsubscribe   = "resources/unsubscribe"
	MethodDiscover      = "server/discover"
	MethodListen        = "subscriptions/listen"
	MethodListTools     = "tools/list"
	MethodListResources = "resources/list"
	MethodListTemplates = "resources/templates/list"
	MethodListPrompts   = "prompts/list"
	MethodCallTool      = "tools/call"
	MethodReadResource  = "resources/read"
	MethodGetPrompt     = "prompts/get"
	MethodComplete      = "completion/complete"
	MethodGetTask       = "tasks/get"
	MethodUpdateTask    = "tasks/update"
	MethodCancelTask    = "tasks/cancel"
)

// The questions that a server puts to a client.
const (
	MethodElicit    = "elicitation/create"
	MethodSample    = "sampling/createMessage"
	MethodListRoots = "roots/list"
)

// The notifications.
const (
	NotifyInitialized      = "notifications/initialized"
	NotifyCancelled        = "notifications/cancelled"
	NotifyProgress         = "notifications/progress"
	NotifyMessage          = "notifications/message"
	NotifyElicited         = "notifications/elicitation/complete"
	NotifyToolsChanged     = "notifications/tools/list_changed"
	NotifyPromptsChanged   = "notifications/prompts/list_changed"
	NotifyResourcesChanged = "notifications/resources/list_changed"
	NotifyResourceUpdated  = "notifications/resources/updated"
	NotifyAcknowledged     = "notifications/subscriptions/acknowledged"
	NotifyTask             = "notifications/tasks"
)

// The keys of _meta. MetaPrefix begins those that the protocol reserves.
const (
	MetaPrefix             = "io.modelcontextprotocol/"
	MetaProtocolVersion    = MetaPrefix + "protocolVersion"
	MetaClientCapabilities = MetaPrefix + "clientCapabilities"
	MetaClientInfo         = MetaPrefix + "clientInfo"
	MetaLogLevel           = MetaPrefix + "logLevel"
	MetaServerInfo         = MetaPrefix + "serverInfo"
	MetaSubscriptionID     = MetaPrefix + "subscriptionId"
	MetaProgressToken      = "progressToken"
)

// The values of a modern result's resultType.
const (
	ResultComplete      = "complete"
	ResultInputRequired = "input_required"
	ResultTask          = "task"
)

// The statuses of a task.
const (
	TaskWorking       = "working"
	TaskInputRequired = "input_required"
	TaskCompleted     = "completed"
	TaskFailed        = "failed"
	TaskCancelled     = "cancelled"
)

// LogLevels lists the levels of a log message, least severe first.
var LogLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Logs reports whether a client that wants level and above is sent a message. One that named no
// level is sent none.
func Logs(wanted, level string) bool {
	least := slices.Index(LogLevels, wanted)
	return least >= 0 && slices.Index(LogLevels, level) >= least
}

// Capability returns the client capability that a question needs, or "" for any other method.
func Capability(method string) string {
	switch method {
	case MethodElicit:
		return "elicitation"
	case MethodSample:
		return "sampling"
	case MethodListRoots:
		return "roots"
	}
	return ""
}
