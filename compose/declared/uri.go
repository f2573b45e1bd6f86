package declared

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// uriTemplate matches URIs against the forms of RFC 6570 that can be read back without guessing:
// {name} within a segment, {+name} across segments, and a final {?a,b}.
//
// The uritemplate library is slower (BenchmarkMatchURI), and matches only what an expansion could
// have written, which clients do not keep to: no @ in a segment, no query in another order.
type uriTemplate struct {
	pattern *regexp.Regexp
	// captures are required, in the pattern's order. Those of the query are optional.
	captures, query []string
}

var (
	uriScheme     = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*:|/)`) // some gateways name a resource by a bare path
	uriExpression = regexp.MustCompile(`\{[^{}]*\}`)
	captureName   = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
)

func parseURITemplate(source string) (*uriTemplate, error) {
	if !uriScheme.MatchString(source) {
		return nil, errors.New("expected a URI that begins with a scheme, such as order://")
	}
	literals := uriExpression.Split(source, -1)
	if strings.ContainsAny(strings.Join(literals, ""), "{} \t\r\n") {
		return nil, errors.New("a URI cannot hold a space or an unmatched brace")
	}
	t, pattern, stops := &uriTemplate{}, "^"+regexp.QuoteMeta(literals[0]), `\n`
	if strings.Contains(source, "{?") {
		stops += "?"
	}
	for i, expression := range uriExpression.FindAllString(source, -1) {
		switch name := expression[1 : len(expression)-1]; {
		case strings.HasPrefix(name, "?"):
			if i+2 < len(literals) || literals[i+1] != "" {
				return nil, fmt.Errorf("%s must end the URI", expression)
			}
			t.query, pattern = strings.Split(name[1:], ","), pattern+`(?:\?(.*))?`
		case strings.HasPrefix(name, "+"):
			t.captures, pattern = append(t.captures, name[1:]), pattern+"([^"+stops+"]+)"
		default:
			t.captures, pattern = append(t.captures, name), pattern+"([^/"+stops+"]+)"
		}
		pattern += regexp.QuoteMeta(literals[i+1])
	}
	names := t.names()
	for i, name := range names {
		if !captureName.MatchString(name) {
			return nil, fmt.Errorf("%q is not a capture; expected {name}, {+name} or a final {?a,b}", name)
		}
		if slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("%q is captured twice", name)
		}
	}
	var err error
	t.pattern, err = regexp.Compile(pattern + "$")
	return t, err
}

func (t *uriTemplate) names() []string { return slices.Concat(t.captures, t.query) }

// match returns what a URI gives the captures, decoded, as a JSON object; or nil if it does not match.
func (t *uriTemplate) match(uri string) jsontext.Value {
	groups := t.pattern.FindStringSubmatch(uri)
	if groups == nil {
		return nil
	}
	var params rawjson.Object
	for i, name := range t.captures {
		value, err := url.PathUnescape(groups[i+1])
		if err != nil || !utf8.ValidString(value) {
			return nil
		}
		params = params.With(name, rawjson.String(value))
	}
	if t.query == nil {
		return params.JSON()
	}
	query, err := url.ParseQuery(groups[len(groups)-1])
	if err != nil {
		return nil
	}
	for _, name := range t.query {
		if query.Has(name) {
			params = params.With(name, rawjson.String(query.Get(name)))
		}
	}
	return params.JSON()
}

func (t *uriTemplate) matches(uri string) bool { return t.match(uri) != nil }
