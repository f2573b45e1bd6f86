package mount

import (
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// PrefixOf returns the prefix that a file gives a mount.
func PrefixOf(mount *config.Mount) Prefix {
	return Prefix{Name: mount.Prefix.Value, Separator: mount.Separator.Or("_"), URIFormat: mount.URIFormat.Value}
}

// Namespace is some of the tool names that a file can list, known without asking any upstream.
type Namespace struct {
	// Start is how the names begin. Where Renames is set, it is the one name, and Renames is what
	// the tool's own server calls it.
	Start, Renames string
	// Remote is the server whose remote source lists them, or nil for a declared tool.
	Remote *config.Server
}

// Namespaces returns those of a server and its mounts.
func Namespaces(server *config.Server) (all []Namespace) {
	for _, tool := range server.Tools {
		all = append(all, Namespace{Start: tool.Name.Value, Renames: tool.Name.Value})
	}
	if server.HasRemoteSource() {
		all = append(all, Namespace{Remote: server})
	}
	for _, mount := range server.Mounts {
		inner := Namespaces(mount.Server)
		var renamed []Namespace
		for _, override := range mount.Override {
			if override.Value != nil && override.Value.Name.IsSet() {
				remote, name := Locate(inner, override.Key.Value)
				renamed = append(renamed, Namespace{override.Value.Name.Value, name, remote})
			}
		}
		prefix := PrefixOf(mount)
		for _, space := range slices.Concat(renamed, inner) {
			if prefix.Name == "" || mount.PrefixWhen.Value == "clash" {
				all = append(all, space)
			}
			if prefix.Name != "" {
				all = append(all, Namespace{prefix.name(space.Start), space.Renames, space.Remote})
			}
		}
	}
	return all
}

// Locate returns the server whose remote source a listed name must have come from, if any, and the
// name that it has there. Of several that fit, it takes the one under the longest prefix.
func Locate(spaces []Namespace, listed string) (remote *config.Server, name string) {
	name, longest := listed, -1
	for _, space := range spaces {
		switch rest, fits := strings.CutPrefix(listed, space.Start); {
		case fits && space.Renames != "" && rest == "":
			return space.Remote, space.Renames
		case fits && space.Renames == "" && len(space.Start) > longest:
			remote, name, longest = space.Remote, rest, len(space.Start)
		}
	}
	return remote, name
}

// MayList reports whether a name or glob can match a name that a remote source lists in the namespace.
func (n Namespace) MayList(pattern string) bool {
	return n.Remote != nil && mayStartWith(pattern, n.Start)
}

func mayStartWith(pattern, start string) bool {
	wildcard := strings.IndexAny(pattern, `*?\`)
	return strings.HasPrefix(pattern, start) || wildcard >= 0 && strings.HasPrefix(start, pattern[:wildcard])
}
