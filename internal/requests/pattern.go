package requests

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// MaxPattern bounds the length of one regular expression. Envoy limits the instructions that each
// compiles to, and none of these has more instructions than characters.
const MaxPattern = 1000

// A path is sent in ASCII. Ranges of that compile to far less than a negated class, which takes in all of UTF-8.
const (
	inSegment = `[!$-.0->@-~]`
	inPath    = `[!$->@-~]`
	// inPlainSegment leaves out what some servers take for a slash, and %25, behind which that could hide.
	inPlainSegment = `(?:[!$&-.0->@-\[\]-~]|%[01346-9A-Fa-f]|%2[0-46-9A-Ea-e]|%5[0-9ABD-Fabd-f])`
	anyQuery       = `(?:\?.*)?`
)

// What a server may take for a slash or a dot, once it has decoded the path one or more times.
const (
	hiddenSlash = `\\|%(?:25)*(?:2f|5c)`
	dot         = `(?:\.|%(?:25)*2e)`

	hasHiddenSlash = `(?i)[^?]*(?:` + hiddenSlash + `).*`
	// Some servers take ..;x for a .. with a parameter.
	hasDotSegment  = `(?i)[^?]*(?:/|` + hiddenSlash + `)` + dot + dot + `?(?:(?:[/?;]|%(?:25)*3b|` + hiddenSlash + `).*)?`
	hasMethodQuery = `(?i)[^?]*\?(?:.*[&;])?(?:[_.]|%5f|%2e)(?:m|%6d)(?:e|%65)(?:t|%74)(?:h|%68)(?:o|%6f)(?:d|%64)=.*`
)

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }

var (
	isDotted    = whole(hasDotSegment).MatchString
	hidesSlash  = whole(hasHiddenSlash).MatchString
	namesMethod = whole(hasMethodQuery).MatchString

	pathToken  = regexp.MustCompile(`\*\*?|%[0-9A-Fa-f]{2}|[\w.~-]+|(?s:.)`)
	unreserved = whole(`[\w.~-]+`).MatchString
)

// spans reports whether the rule can match a path that has a hidden slash.
func (r Rule) spans() bool { return strings.Contains(r.Path, "**") || hidesSlash(r.Path) }

func (r Rule) tooLong() bool {
	character := inSegment
	if r.spans() {
		character = inPlainSegment
	}
	return len(anyOf([][]string{r.segments(character)})) > MaxPattern
}

// segments returns a regular expression for each segment of the path. character is what a * repeats.
func (r Rule) segments(character string) []string {
	segments := strings.Split(r.Path[1:], "/")
	for i, segment := range segments {
		switch {
		case segment == "*":
			segment = character + "+"
		case segment == "**" && i+1 < len(segments):
			segment = inPath + "+"
		case !unreserved(segment):
			segment = pathToken.ReplaceAllStringFunc(segment, func(token string) string { return tokenPattern(token, character) })
		default:
			segment = regexp.QuoteMeta(segment)
		}
		segments[i] = "/" + segment
	}
	return segments
}

func tokenPattern(token, character string) string {
	switch {
	case token == "*":
		return character + "*"
	case token == "**":
		return inPath + "*"
	case unreserved(token):
		return regexp.QuoteMeta(token)
	case len(token) == len("%XX") && token[0] == '%':
		decoded, _ := strconv.ParseUint(token[1:], 16, 8) // pathToken has checked the digits
		return bytePattern(byte(decoded))
	}
	var pattern strings.Builder
	for _, c := range []byte(token) {
		pattern.WriteString(bytePattern(c))
	}
	return pattern.String()
}

// bytePattern matches a byte percent-encoded and, where it could mean the same, as it is.
func bytePattern(c byte) string {
	escape := fmt.Sprintf("%%%02X", c)
	if c <= ' ' || c > '~' || strings.IndexByte("/?#%", c) >= 0 {
		return "(?i:" + escape + ")"
	}
	return "(?:" + regexp.QuoteMeta(string(rune(c))) + "|(?i:" + escape + "))"
}

// pathPatterns returns regular expressions of up to MaxPattern which together match the :path of each
// request that the rules allow. Paths share their common beginnings, so that a large API needs few.
func pathPatterns(rules []Rule, character string) (patterns []string) {
	var paths [][]string
	for _, rule := range rules {
		paths = append(paths, rule.segments(character))
	}
	slices.SortFunc(paths, slices.Compare)
	paths = slices.CompactFunc(paths, slices.Equal)
	for len(paths) > 0 {
		count := 1
		for count < len(paths) && len(anyOf(paths[:count+1])) <= MaxPattern {
			count++
		}
		patterns, paths = append(patterns, anyOf(paths[:count])), paths[count:]
	}
	return patterns
}

func anyOf(sorted [][]string) string { return branches(sorted) + anyQuery }

// branches matches any of the paths, which are sorted and distinct.
func branches(paths [][]string) string {
	optional := ""
	if len(paths[0]) == 0 {
		optional, paths = "?", paths[1:]
	}
	var all []string
	for len(paths) > 0 {
		first := paths[0][0]
		var rests [][]string
		for ; len(paths) > 0 && paths[0][0] == first; paths = paths[1:] {
			rests = append(rests, paths[0][1:])
		}
		all = append(all, first+branches(rests))
	}
	if len(all) == 0 || len(all) == 1 && optional == "" {
		return strings.Join(all, "")
	}
	return "(?:" + strings.Join(all, "|") + ")" + optional
}
