package rule

import (
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// proxiedPrefixes returns how the names begin that a server's upstreams may list at run time.
func proxiedPrefixes(server *config.Server) (prefixes []string) {
	if server.HasRemoteSource() {
		return []string{""}
	}
	for _, mount := range server.Mounts {
		inner := proxiedPrefixes(mount.Server)
		for _, override := range mount.Override {
			if inner != nil && override.Value != nil && override.Value.Name.IsSet() {
				inner = append(inner, override.Value.Name.Value)
			}
		}
		for _, start := range inner {
			if mount.Prefix.Value == "" || mount.PrefixWhen.Value == "clash" {
				prefixes = append(prefixes, start)
			}
			prefixes = append(prefixes, mount.Prefix.Value+mount.Separator.Or("_")+start)
		}
	}
	return prefixes
}

// mayMatch reports whether a name or glob can match some name that has one of the prefixes.
func mayMatch(pattern string, prefixes []string) bool {
	wildcard := strings.IndexAny(pattern, `*?\`)
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		return strings.HasPrefix(pattern, prefix) || wildcard >= 0 && strings.HasPrefix(prefix, pattern[:wildcard])
	})
}
