package mount

import (
	"cmp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// section returns a part's instructions under a heading, since they speak of components by the
// names that the part gave them.
func section(o *compose.Outline, prefix string) string {
	if o.Instructions == "" {
		return ""
	}
	return "\n\n## " + cmp.Or(prefix, o.Name) + "\n\n" + strings.TrimSpace(strings.ReplaceAll("\n"+o.Instructions, "\n##", "\n###"))
}

// absorb adds to o what a part brings, apart from its components and instructions. What is already there wins.
func absorb(o, part *compose.Outline) {
	for _, scope := range part.Scopes {
		o.Publish(scope)
	}
	for _, extension := range part.Extensions {
		settings := rawjson.Split(extension.Value)
		for key, value := range rawjson.Members(o.Extensions.Get(extension.Key)) {
			settings = settings.With(key, value)
		}
		o.Extensions = o.Extensions.With(extension.Key, settings.JSON())
	}
	for _, name := range part.Servers {
		if !slices.Contains(o.Servers, name) {
			o.Servers = append(o.Servers, name)
		}
	}
	for kind, open := range part.Open {
		o.Open[kind] = o.Open[kind] || open
	}
}
