package resources

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/search"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxSize leaves room for a Secret's metadata in the 1 MiB that Kubernetes allows.
const maxSize config.Bytes = 1000 << 10

// load is some parts, joined and checked as `attache check` would.
type load struct {
	gateway  *Gateway
	toolFile string
	root     *part
	servers  []*part
	files    Files
	lines    map[int]jsontext.Pointer

	tree     *config.Tree
	problems *config.Problems
	beyond   reached
	// tools names the declared tools, and callerToken is where the caller's token is sent out.
	tools       []string
	callerToken []config.Pos
}

func (g *Gateway) load(ctx context.Context, toolFile string, root *part, servers ...*part) *load {
	l := &load{gateway: g, toolFile: toolFile, root: root, servers: servers}
	files, err := join(toolFile, root, servers)
	l.files, l.lines = files, pathsByLine(files[toolFile])
	l.tree, l.problems = files.parse(toolFile, &l.beyond)
	if err != nil {
		l.problems.Errorf(config.Pos{}, "%v", err)
	}
	l.checkPrefixes()
	l.compile(ctx)
	return l
}

// checkPrefixes keeps each server's prefix to itself.
func (l *load) checkPrefixes() {
	taken := map[string]config.Pos{}
	for _, mount := range l.tree.Root.Mounts {
		if first, twice := taken[mount.Prefix.Value]; !twice {
			taken[mount.Prefix.Value] = mount.Pos
		} else if owner, _ := l.locate(mount.Pos); owner != l.root {
			l.problems.Errorf(mount.Prefix.Pos, "the prefix %q is also taken by %s", mount.Prefix.Value, first)
		}
	}
}

// printMesh adds the problems that `attache envoy` would find, and returns the size of what it would print.
func (l *load) printMesh() config.Bytes {
	if l.gateway.Mode() == ModeStandalone || l.problems.Failed() {
		return 0
	}
	envoy.CheckPrintable(l.tree, l.problems)
	printed, err := l.gateway.mesh(envoy.Options{}, l.tree, l.problems)
	if err != nil {
		l.problems.Errorf(config.Pos{}, "%v", err)
	}
	return config.Bytes(len(printed))
}

func (l *load) compile(ctx context.Context) {
	envoy.Check(l.tree, envoy.Newest, l.problems)
	var mu sync.Mutex
	noteTokens := func(compiler *gateway.Compiler) {
		compiler.Env.OnCallerToken = func(pos config.Pos) {
			mu.Lock()
			defer mu.Unlock()
			l.callerToken = append(l.callerToken, pos)
		}
	}
	// The only error is one that problems holds.
	_ = gateway.Offline(ctx, l.tree, l.problems, noteTokens, func(loaded *gateway.Loaded) error {
		for _, tool := range search.InMode(loaded.Snapshot, l.tree.Root, config.DiscoveryList).Server.Outline().Declared[compose.Tool] {
			l.tools = append(l.tools, tool.Name)
		}
		return nil
	})
}

// mountOf returns a server's mount, or nil if the loader dropped it.
func (l *load) mountOf(server *part) *config.Mount {
	for _, mount := range l.tree.Root.Mounts {
		if owner, _ := l.locate(mount.Pos); owner == server {
			return mount
		}
	}
	return nil
}

// locate returns whose a position is, and its place in that resource.
func (l *load) locate(pos config.Pos) (*part, string) {
	name := strings.TrimPrefix(pos.File, Folder)
	for _, p := range append([]*part{l.root}, l.servers...) {
		if _, own := p.files[name]; own {
			pos.File = describeFile(name)
			return p, pos.String()
		}
	}
	if name != l.toolFile {
		return l.root, "spec"
	}
	steps := slices.Collect(l.lines[pos.Line].Tokens())
	if len(steps) > 1 && steps[0] == "mounts" {
		position, _ := strconv.Atoi(steps[1]) // join wrote a list
		if at := position - len(entries(rawjson.Get(l.root.keys, "mounts"))); at >= 0 {
			return l.servers[at], l.servers[at].place(steps[2:])
		}
	}
	return l.root, l.root.place(steps)
}

var (
	positionInText = regexp.MustCompile(Folder + `([-\w.]+):(\d+):(\d+)`)
	secretInText   = regexp.MustCompile(`\$\{file:[^_}]*_[^_}]*_Secret_([^_}]*)_([^}]*)\}`)
)

// asWritten puts back the references that a message quotes in their resolved form.
func asWritten(message string) string {
	return secretInText.ReplaceAllString(message, "$${secret:$1/$2}")
}

// faults returns the problems by whose they are, with places for the positions in their messages too.
func (l *load) faults() map[*part]Faults {
	all := map[*part]Faults{}
	for _, problem := range l.problems.All() {
		owner, place := l.locate(problem.Pos)
		message := positionInText.ReplaceAllStringFunc(problem.Message, func(text string) string {
			match := positionInText.FindStringSubmatch(text)
			line, _ := strconv.Atoi(match[2]) // digits
			column, _ := strconv.Atoi(match[3])
			other, place := l.locate(config.Pos{File: match[1], Line: line, Column: column})
			if other == owner {
				return place
			}
			return place + " of " + other.Key()
		})
		all[owner] = append(all[owner], Fault{Place: place, Message: asWritten(message), Warning: problem.Warning})
	}
	return all
}

// errors returns every part's, as faults of one of them.
func (l *load) errors(of *part) (all Faults) {
	faults := l.faults()
	for _, owner := range append([]*part{l.root}, l.servers...) {
		for _, fault := range faults[owner].Errors() {
			if owner != of {
				fault = Fault{Place: of.field, Message: fmt.Sprintf("conflicts with %s: %s", owner.Key(), fault)}
			}
			all = append(all, fault)
		}
	}
	return all
}

// refusals blames one part for all that was asked for beyond the files. The search of its text
// only finds the place to report: what counts is that the loader asked.
func (l *load) refusals(p *part) (faults Faults) {
	for _, name := range l.beyond.variables {
		faults = append(faults, Fault{Place: p.place(find(p.keys, "env."+name)), Message: "a resource cannot read the environment; use ${secret:NAME/KEY}"})
	}
	for _, file := range l.beyond.paths {
		faults = append(faults, Fault{
			Place:   p.place(find(p.keys, path.Base(file))),
			Message: "a resource reads only from its own namespace, with ${secret:NAME/KEY}, ${secretFile:NAME/KEY} or ${configMapFile:NAME/KEY}, and those files can name no others",
		})
	}
	return slices.Compact(faults)
}
