package code

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// detail is how much of a tool a signature shows. Lengths are in characters.
type detail struct {
	// arguments and result are the lengths within which a type shows the objects nested in it.
	arguments, result int
	// choices is the most values that an enum spells out.
	choices int
	// comments adds the arguments' descriptions.
	comments bool
}

var (
	brief = detail{arguments: 700, result: 400, choices: 12}
	full  = detail{arguments: 8000, result: 3000, choices: 200, comments: true}
)

const (
	maxSummary     = 120
	maxDescription = 2000
	maxComment     = 300
	// maxLaterResult is the longest result type to spell out for any match but the best, which is usually the one that is used.
	maxLaterResult = 100
)

// Signatures describes tools in as few words as it takes to choose one and to call it.
func Signatures(tools []*compose.Component) string {
	var lines []string
	firstWith := map[string]string{}
	for i, tool := range tools {
		title, description := rawjson.Text(tool.Def, "title"), rawjson.Text(tool.Def, "description")
		if summary := cut(firstSentence(cmp.Or(description, title)), maxSummary); summary != "" {
			lines = append(lines, "// "+summary)
		}
		result := brief.resultOf(tool)
		element := strings.TrimSuffix(result, "[]")
		switch same := firstWith[element]; {
		case same != "" && len(same) < len(element):
			result = strings.TrimSuffix(same+result[len(element):], "[0][]")
		case i > 0 && len(element) > maxLaterResult && strings.HasPrefix(element, ": {"):
			result = ": object" + result[len(element):]
		case element != result:
			firstWith[element] = ": ReturnType<typeof " + reference(tool) + ">[0]"
		default:
			firstWith[element] = ": ReturnType<typeof " + reference(tool) + ">"
		}
		lines = append(lines, brief.call(tool)+result)
	}
	return strings.Join(lines, "\n")
}

// Declaration describes a tool in full.
func Declaration(tool *compose.Component) string {
	var text strings.Builder
	for line := range strings.Lines(cut(cmp.Or(rawjson.Text(tool.Def, "description"), rawjson.Text(tool.Def, "title")), maxDescription)) {
		line = oneLine(line)
		if line != "" {
			text.WriteString("// " + line + "\n")
		}
	}
	return text.String() + full.call(tool) + full.resultOf(tool)
}

// Arguments is a tool's signature without its result.
func Arguments(tool *compose.Component) string { return brief.call(tool) }

var identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

// reference is how code names a tool.
func reference(tool *compose.Component) string {
	if identifier.MatchString(tool.Name) {
		return "tools." + tool.Name
	}
	return "tools[" + string(rawjson.String(tool.Name)) + "]"
}

func (d detail) call(tool *compose.Component) string {
	input := rawjson.Get(tool.Def, "inputSchema")
	arguments := fit(typer{root: input, detail: d, marksOptional: true}, d.arguments)
	if arguments == "object" && rawjson.Get(input, "properties") != nil || input == nil {
		arguments = ""
	}
	return reference(tool) + "(" + arguments + ")"
}

func (d detail) resultOf(tool *compose.Component) string {
	output := rawjson.Get(tool.Def, "outputSchema")
	if output == nil && tool.Former != nil { // an imported tool no longer lists what its document says of its result
		output = rawjson.Get(tool.Former(), "outputSchema")
	}
	if output == nil {
		return ""
	}
	d.comments = false
	text := fit(typer{root: output, detail: d}, d.result)
	if len(text) > d.result {
		text = fit(typer{root: output, detail: d, bareScalars: true}, 0)
	}
	return ": " + text
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func firstSentence(text string) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n\n")
	text, _, _ = strings.Cut(oneLine(text), ". ")
	return strings.TrimSuffix(text, ".")
}

func cut(text string, length int) string {
	if kept := fmt.Sprintf("%.*s", length, text); len(kept) < len(text) {
		return kept + "…"
	}
	return text
}
