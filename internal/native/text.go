package native

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
)

// EnvSyntax is how a format names an environment variable. Its pattern's first group is the name,
// with :-default after it where the format has that.
type EnvSyntax struct{ *regexp.Regexp }

// Plain returns what means the same as text under a key that is not a template.
func (s EnvSyntax) Plain(text string) string { return s.convert(text, config.EscapeText) }

// Literal returns the template that yields text, with only its variables put in.
func (s EnvSyntax) Literal(text string) string { return s.convert(text, config.EscapeTemplate) }

func (s EnvSyntax) convert(text string, escape func(string) string) string {
	var out strings.Builder
	end := 0
	for _, at := range s.FindAllStringSubmatchIndex(text, -1) {
		// The brace is escaped along with the text, since a dollar sign may end it.
		out.WriteString(strings.TrimSuffix(escape(text[end:at[0]]+"{"), "{") + "${env." + text[at[2]:at[3]] + "}")
		end = at[1]
	}
	return out.String() + escape(text[end:])
}

var (
	plainKey   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	celKeyword = regexp.MustCompile(`^(in|true|false|null)$`)
	quoter     = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)
)

// Quote returns text as a CEL string.
func Quote(text string) string { return `"` + quoter.Replace(text) + `"` }

// Read returns the expression that follows object keys from a root, as a plain path and in CEL alike.
func Read(root string, keys ...string) string {
	for _, key := range keys {
		if plainKey.MatchString(key) && !celKeyword.MatchString(key) {
			root += "." + key
		} else {
			root += "[" + Quote(key) + "]"
		}
	}
	return root
}

var (
	envPlaceholder = regexp.MustCompile(`\$\{env\.[^}]*\}`)
	authority      = regexp.MustCompile(`^https?://(?:[^/?#@]*@)?((?:\$\{env\.[^}]*\}|[^/?#@$])+)(?:[/?#]|$)`)
)

// HostOf returns the entry of egress.hosts that allows a URL template. That is * unless the
// template fixes the host.
func HostOf(template string) string {
	match := authority.FindStringSubmatch(template)
	if match == nil {
		return "*"
	}
	// A variable at the very end may hold the path too.
	if strings.HasSuffix(match[0], "}") && !strings.Contains(match[1], ":${env.") {
		return "*"
	}
	if _, err := url.Parse("//" + envPlaceholder.ReplaceAllString(match[1], "1")); err != nil {
		return "*"
	}
	return match[1]
}

// Paths gathers the paths in a translation. They are absolute, and so hold wherever it is saved.
type Paths []*yaml.Node

// Add returns the node for a path that is relative to dir, and already written as the loader reads it.
func (p *Paths) Add(at config.Pos, dir, path string) *yaml.Node {
	if filepath.IsAbs(path) || strings.HasPrefix(path, "${") {
		return Text(at, path)
	}
	*p = append(*p, Text(at, filepath.Join(config.EscapeText(dir), path)))
	return (*p)[len(*p)-1]
}

// RelativeTo rewrites the paths for a tool file that is kept in dir.
func (p Paths) RelativeTo(dir string) {
	for _, path := range p {
		if relative, err := filepath.Rel(config.EscapeText(dir), path.Value); err == nil {
			path.Value = relative
		}
	}
}

// Names hands out the names of a tree's servers, each valid as a prefix and each once.
type Names map[string]bool

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Take returns name, or the nearest that is valid and free.
func (n Names) Take(name string) string {
	name = cmp.Or(notInName.ReplaceAllString(name, "_"), "server")
	name = name[:min(len(name), 64)]
	free := name
	for i := 2; n[free]; i++ {
		free = name[:min(len(name), 58)] + "_" + strconv.Itoa(i)
	}
	n[free] = true
	return free
}
