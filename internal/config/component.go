package config

import "github.com/go-json-experiment/json/jsontext"

// Work is how a tool, a resource or a resource's list gets its value.
type Work struct {
	Static   Shape     `key:"static" doc:"The value itself, as a template."`
	Action   Blocks    `kinds:"work"`
	Steps    []*Step   `key:"steps" doc:"Several calls."`
	Parallel Bool      `key:"parallel" doc:"Start each step once it has nothing to wait for."`
	Timeout  Duration  `key:"timeout" min:"1ms" doc:"For the whole call. Default: 30s; at most 5m, or 1h for a task."`
	Response *Response `key:"response" doc:"Shapes the value from the steps."`
}

// AllSteps returns the steps or, where the work is a single action, that as a step with the name.
func (w *Work) AllSteps(name string) []*Step {
	if w.Action != nil && len(w.Steps) == 0 {
		return []*Step{{Name: Text{Value: name}, Action: w.Action}}
	}
	return w.Steps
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
	Result       Text     `key:"result" enum:"body,structured,envelope,raw" doc:"The result's form. Default: body."`
	FillDefaults Bool     `key:"fill_defaults" doc:"Whether the input schema's defaults fill absent arguments. Default: true."`
	ErrorText    Text     `key:"error_text" enum:"explained,body" doc:"What a response that is not ok becomes. Default: explained."`
	// Former, for a tool made from a document, returns by name the description and schemas of
	// compose.Component.Former, as an object.
	Former func(tool string) jsontext.Value
}

// Schema is a JSON Schema written inline, kept in a file or held by a registry.
type Schema struct {
	Pos Pos
	// Document is the schema, from the file itself where it was {$ref: FILE}. References to other
	// files are already bundled into its $defs. It is absent where Registry is set.
	Document Data
	Registry *Registry
	// Whole, where set, returns the schema that values are held to, of which Document is an abridgement.
	Whole func() Data
}

// Registry names a subject of a schema registry.
type Registry struct {
	Pos     Pos
	URL     Text      `key:"registry,required" doc:"The URL of a Confluent-compatible schema registry."`
	Subject Text      `key:"subject,required" doc:"The subject to fetch."`
	Version Text      `key:"version" doc:"Default: latest."`
	Headers Map[Text] `key:"headers" doc:"Sent to the registry."`
}

// Step is one call of a workflow.
type Step struct {
	Pos             Pos
	Name            Text   `key:"name,required" doc:"Templates read the step as steps.NAME."`
	DependsOn       []Text `key:"depends_on" doc:"Steps that must succeed first."`
	Condition       Code   `key:"condition" doc:"CEL: the step is skipped where this is false."`
	ContinueOnError Bool   `key:"continue_on_error" doc:"Go on if the step fails."`
	ForEach         Shape  `key:"for_each" doc:"An array; the step runs for each element, with item and index."`
	Concurrency     Int    `key:"concurrency" min:"1" doc:"How many elements run at once. Default: 8."`
	Action          Blocks `kinds:"step"`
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
