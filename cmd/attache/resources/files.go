package resources

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// Folder is where a gateway's pods have its Files.
	Folder = "/etc/attache/"
	// ToolFile is the one that they serve.
	ToolFile = "tools.json"

	indexFile    = "servers.json"
	indexVersion = 1
)

// indent gives each value a line, by which a position leads back to a place in a resource.
var indent = jsontext.WithIndent(" ")

// Files is a tool file and all that it reads, by name. It has no folders, so that it is the data
// of one Secret, which a kubelet changes as a whole and with no change to the pods.
type Files map[string][]byte

// index says whose the tool file's last mounts are. With it, Files holds each server's last good version.
type index struct {
	Version int    `json:"version"`
	Servers []Meta `json:"servers"`
}

func (f Files) size() (total config.Bytes) {
	for name, data := range f {
		total += config.Bytes(len(name) + len(data))
	}
	return total
}

// join returns the files of a gateway that mounts servers after its own mounts.
func join(toolFile string, root *part, servers []*part) (Files, error) {
	files, listed := maps.Clone(root.files), index{Version: indexVersion}
	mounts := entries(rawjson.Get(root.keys, "mounts"))
	for _, server := range servers {
		maps.Copy(files, server.files)
		mounts, listed.Servers = append(mounts, server.keys), append(listed.Servers, server.Meta)
	}
	keys := slices.Clone(rawjson.Set(root.keys, rawjson.Array(mounts...), "mounts"))
	indentErr := keys.Indent(indent)
	encoded, err := json.Marshal(listed)
	files[toolFile], files[indexFile] = keys, encoded
	return files, errors.Join(indentErr, err)
}

// split returns the servers that were joined, by Key.
func (f Files) split() (map[string]*part, error) {
	if f == nil {
		return nil, nil
	}
	var listed index
	mounts := entries(rawjson.Get(f[ToolFile], "mounts"))
	if json.Unmarshal(f[indexFile], &listed) != nil || listed.Version != indexVersion || len(listed.Servers) > len(mounts) {
		return nil, fmt.Errorf("the %s in the gateway's Secret is damaged, or is a later release's; delete the Secret to have it made again", indexFile)
	}
	parts := map[string]*part{}
	for i, keys := range mounts[len(mounts)-len(listed.Servers):] {
		p := &part{Meta: listed.Servers[i], field: mountField, keys: slices.Clone(keys), files: maps.Clone(f)}
		maps.DeleteFunc(p.files, func(name string, _ []byte) bool { return !strings.HasPrefix(name, serverFiles(p.Meta)) })
		if err := p.keys.Compact(); err != nil {
			return nil, err
		}
		parts[p.Key()] = p
	}
	return parts, nil
}

// Parse is gateway.Parse with nothing in reach but the files.
func (f Files) Parse() (*config.Tree, *config.Problems) { return f.parse(ToolFile, &reached{}) }

// reached is what a load asked for beyond its files. It is given none of it.
type reached struct {
	mu               sync.Mutex
	variables, paths []string
}

func (r *reached) add(list *[]string, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, name)
}

func (f Files) parse(toolFile string, beyond *reached) (*config.Tree, *config.Problems) {
	return gateway.ParseWith(Folder+toolFile, config.Options{
		// What is missing is an error, as it will be in the pods, unless a review was not given a Secret.
		Offline: slices.ContainsFunc(slices.Collect(maps.Values(f)), func(data []byte) bool { return data == nil }),
		LookupEnv: func(name string) (string, bool) {
			beyond.add(&beyond.variables, name)
			return "", false
		},
		ReadFile: func(path string) ([]byte, error) {
			name, inside := strings.CutPrefix(path, Folder)
			data, known := f[name]
			if known && data == nil {
				return nil, errNotGiven
			}
			if known && name != indexFile {
				return data, nil
			}
			// Protobuf looks for google/api/http.proto before it uses its own. A pod has no such
			// folder either: the only ones there are the kubelet's, which begin with a dot.
			absentInPods := inside && strings.Contains(name, "/") && !strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".proto")
			if !absentInPods {
				beyond.add(&beyond.paths, path)
			}
			return nil, fs.ErrNotExist
		},
	})
}
