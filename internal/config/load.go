package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/secret"
)

// Files that each mount the next one twice would otherwise grow without bound.
const maxMounts = 2000

// Options says how to load a tool file. The zero value reads native files in this process's environment.
type Options struct {
	// Kinds is the keys that other packages define. Without it, a file can use none of them.
	Kinds *Kinds
	// Offline makes a missing env or file value a warning.
	Offline bool
	// LookupEnv defaults to os.LookupEnv.
	LookupEnv func(name string) (string, bool)
	// ReadFile is given the absolute path of each file, once. The default reads the disk.
	ReadFile func(path string) ([]byte, error)
	// Translate is given each served or mounted file. For one in another format it returns the tool
	// file that it means, in nodes that keep the original's lines and columns, and otherwise nil.
	// The result is read like any tool file: see EscapeText and EscapeTemplate.
	Translate func(*Document) *yaml.Node
}

// loader is the state of one load. It outlives Load, for Raw.Decode and Tree.ReadFile.
type loader struct {
	options  Options
	problems *Problems
	secrets  *secret.Set
	absent   sync.Map // of placeholders that had no value
	attempts sync.Map // of attempt
	schemas  sync.Map // of schema files' Data, by path

	mu    sync.Mutex
	files map[string][]byte

	mounting []File // the files being loaded, outermost first
	mounts   int
	// secretsOf holds each server's share of secrets, and under nil the rest.
	secretsOf map[*Server]*secret.Set
	// needAuth is where mounted files of other formats say who may call.
	needAuth []Pos
}

func newLoader(options Options, problems *Problems) *loader {
	if options.LookupEnv == nil {
		options.LookupEnv = os.LookupEnv
	}
	if options.ReadFile == nil {
		options.ReadFile = readBounded
	}
	options.Kinds = cmp.Or(options.Kinds, noKinds)
	return &loader{options: options, problems: problems, secrets: &secret.Set{}, secretsOf: map[*Server]*secret.Set{nil: {}}, files: map[string][]byte{}}
}

// Load reads a tool file and all that it mounts. It always returns a tree with a root and an
// endpoint, holding whatever could be read. Later stages should report to the same Problems,
// which hides the tree's secrets.
func Load(path string, options Options) (*Tree, *Problems) {
	l := newLoader(options, &Problems{})
	l.problems.secrets = l.secrets
	file := l.readNamed(path)
	root := cmp.Or(l.server(file), &Server{Pos: file.Pos})
	nameServers(root, baseName(path))
	tree := &Tree{Root: root, Endpoint: cmp.Or(root.Endpoint, defaultEndpoint()), Secrets: l.secrets, loader: l}
	for _, pos := range l.needAuth {
		if tree.Endpoint.Auth == nil {
			l.problems.Errorf(pos, "this authentication cannot be honoured in a mounted file, and anyone could call its tools; give %s an endpoint.auth", path)
		} else {
			l.problems.Warnf(pos, "this authentication is left out, since the file is mounted; the endpoint.auth of %s applies instead", path)
		}
	}
	check(tree)
	tree.Endpoint.acceptOwnTokens()
	tree.Endpoint.Approvals = findApprovals(root)
	if tree.Endpoint.HasPages() { // or a host from the environment would be hidden in every link to them
		l.secrets.Reveal(tree.Endpoint.Origin())
		for _, own := range l.secretsOf {
			own.Reveal(tree.Endpoint.Origin())
		}
	}
	tree.scopeSecrets()
	return tree, l.problems
}

// server loads one file, or returns nil.
func (l *loader) server(file File) *Server {
	doc := l.parse(file)
	if doc == nil {
		return nil
	}
	root := doc.Root
	if l.options.Translate != nil {
		root = cmp.Or(l.options.Translate(doc), root)
	}
	mounted := len(l.mounting) > 0
	if _, endpoint := member(root, "endpoint"); mounted && endpoint != nil {
		l.leaveOutEndpoint(doc, endpoint, root != doc.Root)
	}
	root = without(root, func(key *yaml.Node) bool {
		return isExtensionKey(key) || mounted && key.Value == "endpoint"
	})
	l.mounting = append(l.mounting, file)
	defer func() { l.mounting = slices.Delete(l.mounting, len(l.mounting)-1, len(l.mounting)) }()
	d, server := newServer(doc)
	if !d.structs(root, &field{}, reflect.ValueOf(server).Elem()) {
		return nil
	}
	for _, tool := range server.Tools {
		tool.Former = doc.Former
	}
	d.complete(server)
	return server
}

// newServer returns an empty server, and the decoder for its keys.
func newServer(doc *Document) (*decoder, *Server) {
	d, server := &decoder{Document: doc, secrets: &secret.Set{}}, &Server{}
	doc.loader.secretsOf[server] = d.secrets
	return d, server
}

// leaveOutEndpoint accounts for a mounted file's endpoint. A tool file's author knows that it is
// not read; another format has no such rule.
func (l *loader) leaveOutEndpoint(doc *Document, endpoint *yaml.Node, translated bool) {
	for i := 0; translated && i < len(endpoint.Content); i += 2 {
		if key := endpoint.Content[i]; key.Value == "auth" {
			l.needAuth = append(l.needAuth, doc.Pos(key))
		} else {
			doc.Warnf(key, "what this says of endpoint.%s is left out, since the file is mounted", key.Value)
		}
	}
}

// complete adds what a server's keys imply.
func (d *decoder) complete(server *Server) {
	for _, source := range server.Sources {
		if completer, ok := source.Value.(Completer); ok {
			completer.Complete(d.Document, server)
		}
	}
}

func (m *Mount) decode(d *decoder, node *yaml.Node, f *field) bool {
	if node.Kind != yaml.MappingNode {
		return d.mismatch(node, f, "a mapping, such as {file: billing.yaml, prefix: billing}")
	}
	d.loader.mounts++
	if d.loader.mounts > maxMounts {
		return d.errorf(node, "the tree has more than %d mounts, which is the limit", maxMounts)
	}
	d, server := newServer(d.Document)
	mount, inline := reflect.ValueOf(m).Elem(), reflect.ValueOf(server).Elem()
	file, _ := member(node, "file")
	node = without(node, func(key *yaml.Node) bool {
		_, own := d.findField([]reflect.Value{mount}, key.Value)
		_, servers := d.findField([]reflect.Value{inline}, key.Value)
		switch {
		case own != nil || servers == nil:
			return false
		case key.Value == "endpoint":
			d.errorf(key, "endpoint has no effect in a mount; it belongs at the top of the file being served")
		case file != nil:
			d.errorf(key, "%s has no effect beside file; move it into the mounted file", key.Value)
		default:
			return false
		}
		return true
	})
	d.structs(node, f, mount, inline)
	if file != nil {
		m.Server = d.loader.mounted(m.File)
	} else {
		m.Server = server
		d.complete(m.Server)
	}
	return m.Server != nil
}

func (l *loader) mounted(path Path) *Server {
	if !path.IsSet() {
		return nil
	}
	file := l.read(path)
	if start := slices.IndexFunc(l.mounting, func(outer File) bool { return sameFile(outer.Path, file.Path) }); start >= 0 {
		var cycle []string
		for _, outer := range l.mounting[start:] {
			cycle = append(cycle, outer.Name)
		}
		l.problems.Errorf(path.Pos, "mounts form a cycle: %s mounts %s", strings.Join(cycle, " mounts "), file.Name)
		return nil
	}
	return l.server(file)
}

// sameFile sees through links.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// nameServers gives each server that has no name its default, which has no position.
func nameServers(server *Server, fallback string) {
	if !server.Name.IsSet() {
		server.Name.Value = fallback
	}
	for i, mount := range server.Mounts {
		switch {
		case mount.Prefix.IsSet():
			nameServers(mount.Server, mount.Prefix.Value)
		case mount.File.IsSet():
			nameServers(mount.Server, baseName(mount.File.Value))
		default: // the file's base name is most likely its parent's
			nameServers(mount.Server, fmt.Sprintf("%s-%d", server.Name.Value, i+1))
		}
	}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

func baseName(path string) string {
	base := filepath.Base(path)
	return notInName.ReplaceAllString(cmp.Or(strings.TrimSuffix(base, filepath.Ext(base)), base), "-")
}

func defaultEndpoint() *Endpoint {
	return &Endpoint{Path: Text{Value: "/mcp"}, Limits: DefaultLimits()}
}

func (e *Endpoint) decode(d *decoder, node *yaml.Node, f *field) bool {
	*e = *defaultEndpoint()
	return d.structs(node, f, reflect.ValueOf(e).Elem())
}
