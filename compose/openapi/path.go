package openapi

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/attache-mcp/attache/internal/config"
)

var (
	pathParameter = regexp.MustCompile(`\{([^{}]+)\}`)
	// severalSegments is a placeholder that may hold slashes: Google's {+name} and {name=shelves/*}, and AWS's {name+}.
	severalSegments = regexp.MustCompile(`^\+(.+)$|^(.+?)(?:\+|\*|=.*[/*].*)$`)
	// resourceName is where Google's APIs take a name such as projects/p/topics/t. Converted documents have lost its +.
	resourceName = regexp.MustCompile(`/v\d\w*/\{([^{}]+)\}`)
)

// addPath adds the parameters that stand in the path, which some documents leave undeclared, and returns the others.
func (b *builder) addPath(declared []parameter) (others []parameter, err error) {
	b.writtenPath = b.op.path
	if !b.former {
		// Documents add a fragment to tell operations apart. What it says of the request, parameters say too.
		path, fragment, _ := strings.Cut(b.op.path, "#")
		if strings.Contains(fragment, "{") || strings.HasSuffix(path, "/") && strings.Contains(fragment, "/") {
			return nil, errors.New("its path goes on after a #, which no request can send")
		}
		b.writtenPath, declared = withoutDeclaredPairs(path, declared)
	}
	others = slices.Clone(declared)
	for _, match := range pathParameter.FindAllStringSubmatch(b.writtenPath, -1) {
		if b.inPath[match[1]] != "" {
			continue
		}
		p := b.inPlaceOf(match[1], declared)
		others = slices.DeleteFunc(others, func(other parameter) bool { return other.in == "path" && other.name == p.name })
		if b.inPath[match[1]], err = b.pathTemplate(p); err != nil {
			return nil, err
		}
	}
	return others, nil
}

// withoutDeclaredPairs resolves each key that is both in a path's own query and a query parameter. The
// parameter gives the value, unless it is optional and the path has a fixed one.
func withoutDeclaredPairs(path string, declared []parameter) (string, []parameter) {
	path, query, _ := strings.Cut(path, "?")
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		switch at := indexOf(declared, "query", unescape(key)); {
		case pair == "":
		case at < 0:
			kept = append(kept, pair)
		case !declared[at].required && !strings.Contains(value, "{"), indexOf(declared, "path", strings.Trim(value, "{}")) >= 0:
			kept, declared = append(kept, pair), slices.Delete(declared, at, at+1)
		}
	}
	if len(kept) > 0 {
		path += "?" + strings.Join(kept, "&")
	}
	return path, declared
}

func indexOf(parameters []parameter, in, name string) int {
	return slices.IndexFunc(parameters, func(p parameter) bool { return p.in == in && p.name == name })
}

// inPlaceOf returns the parameter that a placeholder of the path stands for.
func (b *builder) inPlaceOf(placeholder string, declared []parameter) parameter {
	p := parameter{in: "path", name: placeholder, required: true, delimiter: ","}
	marked := severalSegments.FindStringSubmatch(placeholder)
	if marked != nil && !b.former && indexOf(declared, "path", placeholder) < 0 {
		p.name = marked[1] + marked[2]
	}
	if at := indexOf(declared, "path", p.name); at >= 0 {
		p = declared[at]
	}
	named := resourceName.FindStringSubmatch(b.writtenPath)
	p.segments = p.segments || marked != nil || named != nil && named[1] == placeholder && b.isGoogle()
	return p
}

func (b *builder) isGoogle() bool {
	address, err := url.Parse(b.baseURL())
	return err == nil && strings.HasSuffix(address.Hostname(), ".googleapis.com")
}

func (b *builder) pathTemplate(p parameter) (string, error) {
	f, err := b.take(p)
	if kinds := b.kinds(p.schema); p.segments && (!p.schema.IsSet() || len(kinds) == 1 && kinds["string"]) {
		// A list becomes that many segments. Azure writes a scope with the slash that the path already has.
		f.value = `regex.replace(` + f.value + `, "^/|/$", "").split("/")`
	}
	lead, between := "", p.delimiter
	switch p.style {
	case openapi3.SerializationLabel:
		lead = "."
		if p.explode {
			between = "."
		}
	case openapi3.SerializationMatrix:
		lead = ";" + p.name + "="
		if p.explode {
			if b.kinds(p.schema)["object"] {
				lead = ";"
			}
			between = lead
		}
	}
	return config.EscapeTemplate(lead) + "${" + b.inURL(p, f.value, between) + "}", err
}

// path returns the template of what follows the base URL.
func (b *builder) path() string {
	path := "/" + strings.TrimPrefix(b.writtenPath, "/") // without it, a path could extend the host's name
	var template strings.Builder
	end := 0
	for _, at := range pathParameter.FindAllStringSubmatchIndex(path, -1) {
		template.WriteString(config.EscapeTemplate(path[end:at[0]]) + b.inPath[path[at[2]:at[3]]])
		end = at[1]
	}
	template.WriteString(config.EscapeTemplate(path[end:]))
	for i, pair := range b.inQuery {
		separator := "&"
		if i == 0 && !strings.Contains(path, "?") {
			separator = "?"
		}
		template.WriteString(separator + pair)
	}
	return template.String()
}
