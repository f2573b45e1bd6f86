package openapi

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// rooted is a tool's input or output schema, still without the definitions that it refers to.
type rooted struct {
	native.Mapping
	uses uses
}

func (r rooted) tokens() int { return r.uses.tokensWith(r.Node) }

// whole returns the schema with all that it reaches, or nil where there is none.
func (r rooted) whole() (*yaml.Node, error) {
	if r.Node == nil {
		return nil, nil
	}
	root := native.Mapping{Node: shallowCopy(r.Node)}
	return root.Node, r.uses.define(root, posOf(r.Node))
}

// contract is what a tool says of itself, before it is held to a budget.
type contract struct {
	description   string
	input, output rooted
}

// list gives a tool its description and schemas, abridged if together they exceed the budget.
func (b *builder) list(tool native.Mapping, c contract) (err error) {
	at, room := b.op.Pos, toolBudget
	inputTokens, outputTokens := c.input.tokens(), c.output.tokens()
	if tokensOf(c.description)+inputTokens+outputTokens > room {
		c.description = clip(c.description, max(descriptionBudget, room-inputTokens-outputTokens))
	}
	room -= tokensOf(c.description)

	input := c.input.Node
	// A model needs the input more than it does the output.
	if share := max(room-outputTokens, room*3/4); inputTokens > min(share, room) {
		b.abridgeArguments(input, share)
	} else if input, err = c.input.whole(); err != nil {
		return err
	}
	native.SetInputSchema(tool.Set("description", native.Text(at, c.description)).Set("annotations", b.op.hints()), input)

	room -= tokensIn(input)
	if c.output.Node != nil && outputTokens > room {
		tool.Set("output_schema", b.out.fit([]*yaml.Node{c.output.Node}, room)[0])
		b.abridgedOutputs[b.op.name] = c.output
		return nil
	}
	output, err := c.output.whole()
	if err != nil {
		b.Warnf(at, "%s has no output schema: %v", b.op, err)
		return nil
	}
	tool.Set("output_schema", output)
	return nil
}

func (b *builder) abridgeArguments(input *yaml.Node, room int) {
	properties := b.properties.Node
	room -= tokensIn(input) - tokensIn(properties)
	if unlisted := b.unlistArguments(room); unlisted > 0 {
		note := fmt.Sprintf("The API has %d more optional arguments, which are sent if they are given.", unlisted)
		native.Mapping{Node: input}.Set("description", native.Text(b.op.Pos, note))
	}
	var arguments []*yaml.Node
	room -= tokensIn(properties)
	for pair := range slices.Chunk(properties.Content, 2) {
		arguments, room = append(arguments, pair[1]), room+tokensIn(pair[1])
	}
	for i, listed := range b.in.fit(arguments, room) {
		properties.Content[2*i+1] = listed
	}
}

// unlistArguments leaves out the optional arguments for whose name and type there is no room, and
// counts them. The request still reads them.
func (b *builder) unlistArguments(room int) (unlisted int) {
	var kept []*yaml.Node
	for pair := range slices.Chunk(b.properties.Node.Content, 2) {
		room -= tokensIn(pair[0]) + b.in.atLevel(pair[1], typeOnly).tokens
		if room < 0 && !slices.Contains(b.required, pair[0].Value) {
			unlisted++
		} else {
			kept = append(kept, pair...)
		}
	}
	b.properties.Node.Content = kept
	return unlisted
}

// wholeData returns a schema with all that it reaches, as data.
func (r rooted) wholeData() config.Data {
	node, err := r.whole()
	if node == nil || err != nil {
		return config.Data{}
	}
	return new(config.Document).Data(node)
}
