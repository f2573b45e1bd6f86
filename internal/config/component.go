package config

// Work is how a tool, a resource or a resource's list gets its value.
type Work struct {
	Static   Shape     `key:"static" doc:"The value itself, as a template."`
	HTTP     *HTTP     `key:"http" doc:"One upstream call."`
	Steps    []*Step   `key:"steps" doc:"Several calls."`
	Parallel Bool      `key:"parallel" doc:"Start each step once it has nothing to wait for."`
	Timeout  Duration  `key:"timeout" min:"1ms" doc:"For the whole call. Default: 30s; at most 5m, or 1h for a task."`
	Response *Response `key:"response" doc:"Shapes the value from the steps."`
}

// Listed is what tools, resources and prompts have in common.
type Listed struct {
	Name        Text   `key:"name,required" doc:"The name that clients use."`
	Title       Text   `key:"title" doc:"A name for people."`
	Description Text   `key:"description" doc:"What it is for; models read this."`
	Meta        Data   `key:"meta" doc:"Listed as _meta."`
	Scope       []Text `key:"scope" doc:"Scopes that a caller needs."`
}

// Tool is a declared tool.
type Tool struct {
	Pos Pos
	Listed
	Version      Text    `key:"version" doc:"For the versions filter."`
	Annotations  Data    `key:"annotations" doc:"MCP hints, such as readOnlyHint."`
	InputSchema  *Schema `key:"input_schema" doc:"A JSON Schema, {$ref: FILE} or a registry's subject. Default: any object."`
	OutputSchema *Schema `key:"output_schema" doc:"The value is validated against this, then pruned to it."`
	Work
	Summary      Template `key:"summary" doc:"A template for the result's text, which reads result."`
	Task         Bool     `key:"task" doc:"Run as a task for a client that takes tasks."`
	Result       Text     `key:"result" enum:"body,envelope,raw" doc:"The result's form. Default: body."`
	FillDefaults Bool     `key:"fill_defaults" doc:"Whether the input schema's defaults fill absent arguments. Default: true."`
	ErrorText    Text     `key:"error_text" enum:"explained,body" doc:"What a response that is not ok becomes. Default: explained."`
}

// Schema is a JSON Schema written inline, kept in a file or held by a registry.
type Schema struct {
	Pos Pos
	// Document is the schema, from the file itself where it was {$ref: FILE}. References to other
	// files are already bundled into its $defs. It is absent where Registry is set.
	Document Data
	Registry *Registry
}

// Registry names a subject of a schema registry.
type Registry struct {
	Pos     Pos
	URL     Text      `key:"registry,required" doc:"The URL of a Confluent-compatible schema registry."`
	Subject Text      `key:"subject,required" doc:"The subject to fetch."`
	Version Text      `key:"version" doc:"Default: latest."`
	Headers Map[Text] `key:"headers" doc:"Sent to the registry."`
}

// HTTP is one upstream call, as written: the server's defaults are not merged in.
type HTTP struct {
	Pos             Pos
	URL             Template      `key:"url" doc:"Absolute, or a path appended to base_url."`
	Method          Text          `key:"method" doc:"Default: GET."` // the loader makes it upper case
	Headers         Map[Template] `key:"headers" doc:"Header templates."`
	Cookies         Map[Template] `key:"cookies" doc:"Cookie templates, joined into one header."`
	Query           Shape         `key:"query" doc:"Query templates. An array repeats its key; an object becomes key[sub]=value."`
	Body            Shape         `key:"body" doc:"A JSON template, or text with another content-type."`
	BodyBase64      Shape         `key:"body_base64" doc:"The body's bytes, in base64, in place of body."`
	Form            Shape         `key:"form" doc:"A URL-encoded form, in place of body."`
	Multipart       Shape         `key:"multipart" doc:"A multipart form, in place of body."`
	QuerySchema     *Schema       `key:"query_schema" doc:"Send only this schema's properties in the query."`
	BodySchema      *Schema       `key:"body_schema" doc:"Send only this schema's properties in the body."`
	OK              Code          `key:"ok" doc:"CEL over response: is this a success? Default: a 2xx."`
	Timeout         Duration      `key:"timeout" min:"1ms" doc:"For one attempt. Default: 30s."`
	FollowRedirects Bool          `key:"follow_redirects" doc:"Follow up to 10 redirects."`
	Retry           *Retry        `key:"retry" doc:"When to send the request again."`
	Repeat          *Repeat       `key:"repeat" doc:"Paging and polling."`
}

// Defaults is what a server's calls start from.
type Defaults struct {
	HTTP
	BaseURL Template `key:"base_url" doc:"What a url that is a path is appended to."`
}

// Retry says when a request is sent again.
type Retry struct {
	Pos         Pos
	MaxAttempts Int      `key:"max_attempts" min:"1" max:"16" doc:"Default: 1."`
	RetryOn     []Text   `key:"retry_on" doc:"connect_error, timeout or status codes."`
	Backoff     Duration `key:"backoff" doc:"The first wait, which doubles up to 5s. Default: 100ms."`
}

// Repeat pages or polls.
type Repeat struct {
	Pos     Pos
	While   Code     `key:"while,required" doc:"CEL over response: is there more?"`
	With    *HTTP    `key:"with" doc:"The http keys of the next request."`
	Collect Template `key:"collect" doc:"The array to gather from each response. Default: keep the last body."`
	Every   Duration `key:"every" doc:"The wait between requests."`
	Max     Int      `key:"max" min:"1" doc:"The most requests; needing more fails. Default: 20."`
}

// Step is one call of a workflow.
type Step struct {
	Pos             Pos
	Name            Text      `key:"name,required" doc:"Templates read the step as steps.NAME."`
	DependsOn       []Text    `key:"depends_on" doc:"Steps that must succeed first."`
	Condition       Code      `key:"condition" doc:"CEL: the step is skipped where this is false."`
	ContinueOnError Bool      `key:"continue_on_error" doc:"Go on if the step fails."`
	ForEach         Shape     `key:"for_each" doc:"An array; the step runs for each element, with item and index."`
	Concurrency     Int       `key:"concurrency" min:"1" doc:"How many elements run at once. Default: 8."`
	HTTP            *HTTP     `key:"http" doc:"An upstream call."`
	Tool            *ToolCall `key:"tool" doc:"A call to a tool of this server or one that it mounts."`
}

// ToolCall is a step that calls another tool in process.
type ToolCall struct {
	Pos       Pos
	Name      Text  `key:"name,required" doc:"The tool to call."`
	Arguments Shape `key:"arguments" doc:"Its arguments, as a template."`
}

// Response shapes a value from the steps.
type Response struct {
	Pos      Pos
	Template Shape `key:"template" doc:"A JSON template."`
	JS       Code  `key:"js" doc:"One JavaScript expression over ctx."`
	Lua      Code  `key:"lua" doc:"A Lua chunk over ctx that returns the value."`
}

// Resource is a declared resource or, where its URI has captures, a resource template.
type Resource struct {
	Pos Pos
	Listed
	URI      Text `key:"uri,required" doc:"The URI. With {captures} it is listed as a template."`
	MIMEType Text `key:"mime_type" doc:"The content's media type."`
	File     File `key:"file" doc:"A file that holds the content."`
	Work
	OutputSchema *Schema       `key:"output_schema" doc:"The value is validated against this, then pruned to it."`
	Values       Map[[]Text]   `key:"values" doc:"Completions for each capture."`
	List         *ResourceList `key:"list" doc:"Enumerates the template's resources."`
}

// ResourceList enumerates the resources of a template.
type ResourceList struct {
	Pos Pos
	Work
}

// Prompt is a declared prompt.
type Prompt struct {
	Pos Pos
	Listed
	Arguments []*PromptArgument `key:"arguments" doc:"What the prompt takes."`
	Messages  []*PromptMessage  `key:"messages,required" doc:"What it gives."`
}

// PromptArgument is one value that a prompt takes.
type PromptArgument struct {
	Pos         Pos
	Name        Text   `key:"name,required" doc:"Templates read it as args.NAME."`
	Title       Text   `key:"title" doc:"A name for people."`
	Description Text   `key:"description" doc:"What to give."`
	Required    Bool   `key:"required" doc:"Whether it must be given."`
	Values      []Text `key:"values" doc:"Completions."`
}

// PromptMessage is one message of a prompt.
type PromptMessage struct {
	Pos     Pos
	Role    Text     `key:"role" enum:"user,assistant" doc:"Default: user."`
	Text    Template `key:"text" doc:"A text template."`
	Content Shape    `key:"content" doc:"An MCP content block, in place of text."`
}
