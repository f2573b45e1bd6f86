package openapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// The budgets of a listed tool, in estimated tokens. The first leaves room for the estimate's error
// under the 8,000 that the manual promises, and the others apply only to a tool that exceeds it.
const (
	toolBudget        = 6500
	descriptionBudget = 2000 // the tool's own
	argumentBudget    = 250  // an argument's description
	nestedBudget      = 50   // a description inside an argument
	briefBudget       = 25   // an argument's description, where there is no room for more
	keywordBudget     = 1000 // an enum, a pattern or a default
)

// The levels of detail at which a schema can be listed. Each past outermost lists the properties of
// one more level of objects.
const (
	typeOnly = iota
	described
	outermost
	deepest = outermost + 8
)

// abridged is a schema that has no $ref, and accepts at least what its original does.
type abridged struct {
	node   *yaml.Node
	tokens int
	// open is whether an object in it has properties that are not listed.
	open bool
}

// add counts a part. Parts are shared, so the sum could otherwise overflow.
func (a *abridged) add(part abridged) *yaml.Node {
	a.tokens, a.open = min(a.tokens+part.tokens, 2*toolBudget), a.open || part.open
	return part.node
}

type abridgedKey struct {
	node  *yaml.Node
	depth int
}

// tokensWith returns the size of a root schema with its definitions. It stops counting past the budget.
func (u uses) tokensWith(root *yaml.Node) int {
	tokens, seen := tokensIn(root), maps.Clone(u)
	for queue := slices.Collect(maps.Values(u)); len(queue) > 0 && tokens <= toolBudget; queue = queue[1:] {
		tokens += queue[0].tokens
		for name, def := range queue[0].uses {
			if seen[name] == nil {
				seen[name], queue = def, append(queue, def)
			}
		}
	}
	return min(tokens, toolBudget+1)
}

// fit returns the schemas in as much detail as there is room for. They gain a level in turn, the
// cheapest first, so that one large argument does not cost the others theirs.
func (s *schemas) fit(originals []*yaml.Node, room int) []*yaml.Node {
	type entry struct {
		original     *yaml.Node
		listed, next abridged
	}
	var entries []*entry
	for _, original := range originals {
		e := &entry{original: original, listed: s.atLevel(original, typeOnly)}
		entries, room = append(entries, e), room-e.listed.tokens
	}
	growth := func(e *entry) int { return e.next.tokens - e.listed.tokens }
	growing := slices.Clone(entries)
	for level := described; level <= deepest; level++ {
		for _, e := range growing {
			e.next = s.atLevel(e.original, level)
		}
		slices.SortStableFunc(growing, func(a, b *entry) int { return growth(a) - growth(b) })
		var still []*entry
		for _, e := range growing {
			if growth(e) > room {
				break
			}
			room, e.listed = room-growth(e), e.next
			if e.listed.open {
				still = append(still, e)
			}
		}
		growing = still
	}
	listed := make([]*yaml.Node, len(entries))
	for i, e := range entries {
		listed[i] = e.listed.node
	}
	return listed
}

func (s *schemas) atLevel(original *yaml.Node, level int) abridged {
	if level >= outermost {
		return s.abridge(original, level-outermost, argumentBudget)
	}
	at, schema := posOf(original), native.Mapping{Node: original}
	out := native.Map(at).Set("type", schema.Get("type"))
	if schema.Get("items") != nil {
		out.Set("items", native.Map(at).Node)
	}
	if description := schema.Get("description"); description != nil && level == described {
		out.Set("description", native.Text(at, clip(description.Value, briefBudget)))
	}
	return abridged{out.Node, tokensIn(out.Node), true}
}

// nested is abridge for a subschema, which every tool that reaches it shares.
func (s *schemas) nested(original *yaml.Node, depth int) abridged {
	key := abridgedKey{original, depth}
	if _, known := s.abridged[key]; !known {
		s.abridged[key] = abridged{node: native.Map(posOf(original)).Node, tokens: 1} // ends a list of lists of itself
		s.abridged[key] = s.abridge(original, depth, nestedBudget)
	}
	return s.abridged[key]
}

// abridge lists the properties of objects to a depth, and leaves those below it open.
func (s *schemas) abridge(original *yaml.Node, depth, descriptionTokens int) abridged {
	at, schema := posOf(original), native.Mapping{Node: original}
	if ref := schema.Get("$ref"); ref != nil {
		target := cmp.Or(s.names[strings.TrimPrefix(ref.Value, defsPrefix)].node, native.Map(at).Node)
		if schema.Get("description") == nil {
			return s.nested(target, depth)
		}
		return redescribed(s.nested(target, depth), clip(schema.Get("description").Value, descriptionTokens))
	}
	out := native.Map(at)
	result := abridged{node: out.Node, tokens: 1}
	for pair := range slices.Chunk(original.Content, 2) {
		if value := s.abridgeKeyword(pair[0].Value, pair[1], depth, &result); value != nil {
			out.Node.Content, result.tokens = append(out.Node.Content, pair[0], value), result.tokens+tokensIn(pair[0])
		}
	}
	var description string
	if written := schema.Get("description"); written != nil {
		description = clip(written.Value, descriptionTokens)
	}
	if properties := schema.Get("properties"); depth == 0 && properties != nil && len(properties.Content) > 0 {
		description, result.open = strings.TrimSpace(description+" "+fieldsNote(properties)), true
	}
	return redescribed(result, description)
}

// abridgeKeyword returns what is listed of a keyword's value, if anything, and counts it in whole.
func (s *schemas) abridgeKeyword(key string, value *yaml.Node, depth int, whole *abridged) *yaml.Node {
	switch key {
	case "description", "title":
		return nil
	case "not", "if", "then", "else", "oneOf", "contains", "propertyNames":
		return nil // a looser schema under most of these would refuse more
	case "items":
		return whole.add(s.nested(value, depth))
	case "allOf", "anyOf", "prefixItems":
		list := native.List(posOf(value))
		for _, item := range value.Content {
			list.Content = append(list.Content, whole.add(s.nested(item, depth)))
		}
		return list
	case "properties", "required", "additionalProperties":
		switch {
		case depth == 0:
			whole.open = true
			return nil
		case key == "properties":
			return whole.add(s.abridgeProperties(value, depth-1))
		case value.Kind == yaml.MappingNode:
			return whole.add(s.nested(value, depth-1))
		}
	}
	if tokens := tokensIn(value); tokens <= keywordBudget {
		return whole.add(abridged{node: value, tokens: tokens})
	}
	return nil
}

func (s *schemas) abridgeProperties(properties *yaml.Node, depth int) abridged {
	key := abridgedKey{properties, depth}
	result, known := s.abridged[key]
	if !known {
		result = abridged{node: native.Map(posOf(properties)).Node, tokens: 1}
		for pair := range slices.Chunk(properties.Content, 2) {
			result.tokens += tokensIn(pair[0])
			result.node.Content = append(result.node.Content, pair[0], result.add(s.nested(pair[1], depth)))
		}
		s.abridged[key] = result
	}
	return result
}

func redescribed(schema abridged, description string) abridged {
	if description == "" {
		return schema
	}
	out, text := native.Mapping{Node: shallowCopy(schema.node)}, native.Text(posOf(schema.node), description)
	if earlier := out.Get("description"); earlier != nil {
		schema.tokens -= tokensIn(earlier)
	} else {
		schema.tokens += 1 + tokensOf("description")
	}
	return abridged{out.Set("description", text).Node, schema.tokens + tokensIn(text), schema.open}
}

// fieldsNote stands in for the properties of an object that is listed open.
func fieldsNote(properties *yaml.Node) string {
	var names []string
	for pair := range slices.Chunk(properties.Content, 2) {
		names = append(names, pair[0].Value)
	}
	return "(object with: " + clip(strings.Join(names, ", "), nestedBudget) + ")"
}

func posOf(node *yaml.Node) config.Pos { return config.Pos{Line: node.Line, Column: node.Column} }
