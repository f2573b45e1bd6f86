package reach

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/requests"
	"github.com/attache-mcp/attache/internal/secret"
)

// These stand in a URL for a placeholder: one whose value stays in its segment, and one that makes several.
const (
	one     = "\x00"
	several = "\x01"
)

var errOpen = errors.New("a placeholder gives its whole path")

var (
	absolute = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://([^/?#]*)([^?#]*)`)
	// A list in a path makes a segment of each element.
	makesList    = regexp.MustCompile(`^\[.*\]$|\.(split|map|filter)\((?:[^()]|\([^()]*\))*\)$`)
	argumentPath = regexp.MustCompile(`^args((?:\.[\pL\pN_-]+)+)$`)
	placeholders = regexp.MustCompile("[" + one + several + "]+")
	escapeSyntax = strings.NewReplacer("*", "%2A", "{", "%7B", "}", "%7D")
)

// targetOf returns the host and path of the entry that allows a request. It names no host where that varies.
func targetOf(reach config.Reach, secrets *secret.Set) (string, error) {
	address := outline(reach.URL, reach.Arguments)
	if address == one || address == several {
		return "", errOpen
	}
	if !absolute.MatchString(address) {
		base := outline(reach.Base, reach.Arguments)
		if base == one || base == several {
			return "", errors.New("a placeholder gives its whole base_url")
		}
		if address != "" && address[0] != '?' {
			base, address = strings.TrimSuffix(base, "/")+"/", strings.TrimPrefix(address, "/")
		}
		address = base + address
	}
	at := absolute.FindStringSubmatchIndex(address)
	if at == nil {
		return "", nil // compiling reports it, unless an env value is missing
	}
	host := address[at[2]:at[3]]
	if placeholders.MatchString(host) {
		host = ""
	}
	path := wildcards(withoutSecrets(address, secrets)[at[4]:at[5]])
	if path == "/**" {
		return "", errOpen
	}
	if _, err := requests.Parse("GET " + path); err != nil {
		return "", fmt.Errorf("no entry can describe it (%w)", err)
	}
	return host + path, nil
}

// outline returns a URL's text with one or several in place of each placeholder.
func outline(address config.Template, arguments *config.Schema) string {
	return template.Fill(address.Source, func(expression string) string {
		if makesList.MatchString(expression) || isArray(expression, arguments) {
			return several
		}
		return one
	})
}

// isArray reports whether an expression is an argument that the schema says may be an array.
func isArray(expression string, arguments *config.Schema) bool {
	path := argumentPath.FindStringSubmatch(expression)
	if path == nil || arguments == nil {
		return false
	}
	schema := arguments.Document
	for name := range strings.SplitSeq(path[1][1:], ".") {
		properties, _ := schema.Members.Get("properties")
		schema, _ = properties.Members.Get(name)
	}
	kind, _ := schema.Members.Get("type")
	return kind.Text == "array" || slices.ContainsFunc(kind.Items, func(kind config.Data) bool { return kind.Text == "array" })
}

// withoutSecrets turns env and file values into placeholders, byte for byte, since Envoy's configuration
// is printed and shared, and a path may hold a key.
func withoutSecrets(address string, secrets *secret.Set) string {
	return secrets.Replace(address, func(found, _ string) string {
		segments := strings.Split(found, "/")
		for i, segment := range segments {
			segments[i] = strings.Repeat(one, len(segment))
		}
		return strings.Join(segments, "/")
	})
}

func wildcards(path string) string {
	return "/" + placeholders.ReplaceAllStringFunc(escapeSyntax.Replace(strings.TrimPrefix(path, "/")), func(run string) string {
		if strings.Contains(run, several) {
			return "**"
		}
		return "*"
	})
}
