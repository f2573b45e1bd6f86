package template

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// part is a stretch of literal text or, where value is set, one placeholder.
type part struct {
	text  string
	value *expression
}

// parse splits a template into its parts. No two literal parts are neighbours.
func (c *compiler) parse(source string) []part {
	var parts []part
	var literal strings.Builder
	endLiteral := func() {
		if literal.Len() > 0 {
			parts = append(parts, part{text: literal.String()})
			literal.Reset()
		}
	}
	closed := scan(source, func(text string) { literal.WriteString(text) }, func(inside string) {
		endLiteral()
		parts = append(parts, part{value: c.placeholder(inside)})
	})
	if !closed {
		c.errorf("a ${ is never closed: expected }, or $${ for the text itself")
	}
	endLiteral()
	return parts
}

// scan hands on a template's text and the inside of its placeholders, in order. It stops at one that is not closed.
func scan(source string, literal, placeholder func(string)) (closed bool) {
	for source != "" {
		text, rest, dollar := strings.Cut(source, "$")
		literal(text)
		if !strings.HasPrefix(rest, "{") {
			if dollar {
				literal("$")
			}
			source = strings.TrimPrefix(rest, "$")
			continue
		}
		end := closingBrace(rest)
		if end < 0 {
			return false
		}
		placeholder(rest[1:end])
		source = rest[end+1:]
	}
	return true
}

// closingBrace returns the offset of the brace that closes the one text begins with, or -1.
func closingBrace(text string) int {
	depth := 0
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return at
			}
		case '"', '\'':
			at = closingQuote(text, at)
		}
	}
	return -1
}

// closingQuote returns the offset of the last byte of the CEL string that opens at start.
func closingQuote(text string, start int) int {
	quote := text[start : start+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(text[start:], triple) {
		quote = triple
	}
	raw := text[start-1] == 'r' || text[start-1] == 'R'
	for at := start + len(quote); at < len(text); at++ {
		if strings.HasPrefix(text[at:], quote) {
			return at + len(quote) - 1
		}
		if text[at] == '\\' && !raw {
			at++
		}
	}
	return len(text)
}

func (c *compiler) placeholder(inside string) *expression {
	e := &expression{written: "${" + inside + "}"}
	source, optional := strings.CutPrefix(strings.TrimSpace(inside), "?")
	source, e.raw = strings.CutPrefix(source, "+")
	if e.raw && !c.allowsRaw {
		c.errorf("%s: the + keeps delimiters unencoded, and belongs only in a url or a body that is a string", e.written)
	}
	source, e.optional = strings.TrimSpace(source), optional
	if source == "" {
		c.errorf("%s is empty: expected a path such as ${args.id}, or a CEL expression", e.written)
		return e
	}
	name, path, plain := parsePath(source)
	if !plain {
		c.compileCEL(e, source)
		return e
	}
	e.root, e.path = rootNamed(name), path
	var keys []string
	for _, hop := range path {
		if hop.index >= 0 {
			break
		}
		keys = append(keys, hop.key)
	}
	c.read(e, name, keys)
	return e
}

// hop is one move along a plain path: to an array's index or, where that is negative, to a key.
type hop struct {
	key   string
	index int
}

var bracketHop = regexp.MustCompile(`^\[(?:(\d{1,9})|"([^"\\]*)"|'([^'\\]*)')\]`)

// cutName splits text after the letters, digits, underscores and hyphens that it begins with.
func cutName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) || r == '_' || r == '-' })
	return text[:len(text)-len(rest)], rest
}

// parsePath reads source as a plain path, if it is one.
func parsePath(source string) (root string, path []hop, plain bool) {
	root, rest := cutName(source)
	if rootNamed(root) == 0 {
		return "", nil, false
	}
	for rest != "" {
		if key, after := cutName(rest[1:]); rest[0] == '.' && key != "" {
			path, rest = append(path, hop{key: key, index: -1}), after
			continue
		}
		match := bracketHop.FindStringSubmatch(rest)
		if match == nil {
			return "", nil, false
		}
		next := hop{key: match[2] + match[3], index: -1}
		if index, err := strconv.Atoi(match[1]); err == nil {
			next.index = index
		}
		path, rest = append(path, next), rest[len(match[0]):]
	}
	return root, path, true
}

// Fill returns a template's text without compiling it, with what value gives for each placeholder's expression.
func Fill(source string, value func(expression string) string) string {
	var out strings.Builder
	scan(source, func(text string) { out.WriteString(text) }, func(inside string) {
		out.WriteString(value(strings.TrimSpace(strings.TrimLeft(strings.TrimSpace(inside), "?+"))))
	})
	return out.String()
}
