package mesh

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/internal/config"
)

// chartFile is the name under which the chart's pods know the served file.
const chartFile = "tools.yaml"

// Stamp says what resources were printed for, so that the Helm chart can refuse those of another
// release. It is a comment, so an edit that changes no rule changes nothing in the cluster.
type Stamp struct {
	Mode      string `json:"mode"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Port is the one that serves MCP, or 0 for any.
	Port int `json:"port"`
	// Server is the root server's name, if it was taken from a file's name that the chart will not keep.
	Server string `json:"server,omitempty"`
	// Files holds the SHA-256 of the served file and of each that it mounts, by the chart's names for them.
	Files map[string]string `json:"files"`
}

// Comment returns the stamp's line, for the tree that was loaded from an absolute path.
func (s Stamp) Comment(tree *config.Tree, path string) ([]byte, error) {
	sum := func(file config.Path) string { return fmt.Sprintf("%x", sha256.Sum256(tree.ReadFile(file).Data)) }
	s.Files = map[string]string{}
	tree.Root.Walk(func(server *config.Server) {
		for _, mount := range server.Mounts {
			if name, err := filepath.Rel(filepath.Dir(path), mount.File.Value); err == nil && filepath.IsLocal(name) {
				s.Files[filepath.ToSlash(name)] = sum(mount.File)
			}
		}
	})
	s.Files[chartFile] = sum(config.Path{Value: path})
	if name := tree.Root.Name; !name.IsSet() && name.Value != strings.TrimSuffix(chartFile, ".yaml") {
		s.Server = name.Value
	}
	text, err := json.Marshal(s, json.Deterministic(true))
	return fmt.Appendf(nil, "# printed-for: %s\n", text), err
}
