package proxy

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// portableLength is the longest name that every model's API takes.
const portableLength = 64

var (
	validName   = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
	notPortable = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	// derivedName matches whatever servedName makes up.
	derivedName = regexp.MustCompile(`(?:^|_)[0-9a-f]{8}$`)
)

// servedName returns the name under which an upstream's tool is served, below prefixes of that length.
// A name that is made up ends in a digest of the upstream's, so that it does not depend on what else is
// listed: no later tool can take it, and with it what filters and lockfiles say of it.
func servedName(name string, prefixLength int) string {
	if validName.MatchString(name) {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("_%x", digest[:4])
	readable := strings.Trim(notPortable.ReplaceAllString(name, "_"), "_")
	room := max(portableLength-prefixLength-len(suffix), 0)
	return strings.TrimPrefix(readable[:min(len(readable), room)]+suffix, "_")
}

// prefixLength returns how much the mounts between outer and inner add to a name, or -1 if inner is not below outer.
func prefixLength(outer, inner *config.Server) int {
	if outer == inner {
		return 0
	}
	longest := -1
	for _, mount := range outer.Mounts {
		length := prefixLength(mount.Server, inner)
		if length >= 0 && mount.Prefix.Value != "" {
			length += len(mount.Prefix.Value + mount.Separator.Or("_"))
		}
		longest = max(longest, length)
	}
	return longest
}
