package resources

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Detect reports whether a path is a folder, or a file of resources rather than a tool file.
func Detect(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return err == nil && info.IsDir()
	}
	data := config.ReadFile(path, &config.Problems{}).Data
	return bytes.Contains(data, []byte(Group)) && hasResource(data)
}

// hasResource reports whether one of some YAML documents has a key at its top that no tool file has.
func hasResource(data []byte) bool {
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var keys map[string]yaml.Node
		if stream.Decode(&keys) != nil { // the loader reports a fault
			return false
		}
		if keys["apiVersion"].Kind != 0 || keys["kind"].Kind != 0 {
			return true
		}
	}
}

// Parse is gateway.Parse, offline, for a path that may hold resources. It fails if those have an error.
func Parse(ctx context.Context, path string) (*config.Tree, *config.Problems, error) {
	parse := func() (*config.Tree, *config.Problems) { return gateway.Parse(path, true) }
	if Detect(path) {
		assembly, problems := Open(ctx, path)
		if assembly == nil {
			return nil, nil, &gateway.LoadError{Problems: problems}
		}
		parse = assembly.Files.Parse
	}
	tree, problems := parse()
	return tree, problems, nil
}

// manifests is the resources of some YAML files.
type manifests struct {
	gateways []*Gateway
	servers  []*Server
	// data and origins are by kind and Key.
	data    map[string]map[string][]byte
	origins map[string]string
}

// Open assembles the one gateway of a file or a folder, as the controller would from scratch. It
// returns nil where problems has an error.
func Open(ctx context.Context, path string) (*Assembly, *config.Problems) {
	m, problems := &manifests{data: map[string]map[string][]byte{}, origins: map[string]string{}}, &config.Problems{}
	err := filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (file == path || slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(file))) {
			m.addFile(config.ReadFile(file, problems), problems)
		}
		return err
	})
	if err != nil {
		problems.Errorf(config.Pos{File: path}, "%v", err)
	} else if len(m.gateways) != 1 && !problems.Failed() {
		problems.Errorf(config.Pos{File: path}, "expected a tool file, or resources with one ToolGateway among them; found %d", len(m.gateways))
	}
	if problems.Failed() {
		return nil, problems
	}

	g := m.gateways[0]
	var attached []*Server
	for _, server := range m.servers {
		if server.GatewayKey() == g.Key() {
			attached = append(attached, server)
		} else {
			m.report(KindServer, server.Key(), Faults{{"spec.gateway", "left out, since the gateway here is " + g.Key(), true}}, problems)
		}
	}
	assembly := Assemble(ctx, g, attached, m.read, nil)
	m.report(KindGateway, g.Key(), assembly.Faults, problems)
	for key, outcome := range assembly.Servers {
		m.report(KindServer, key, outcome.Faults, problems)
	}
	if problems.Failed() {
		return nil, problems
	}
	return assembly, problems
}

func (m *manifests) report(kind, key string, faults Faults, problems *config.Problems) {
	for _, fault := range faults {
		report := problems.Errorf
		if fault.Warning {
			report = problems.Warnf
		}
		report(config.Pos{File: m.origins[kind+" "+key]}, "%s %s: %s", kind, key, fault)
	}
}

func (m *manifests) read(kind, namespace, name string) (map[string][]byte, error) {
	data, found := m.data[kind+" "+namespace+"/"+name]
	switch {
	case found:
		return data, nil
	case kind == KindSecret:
		return nil, errNotGiven
	}
	return nil, errors.New("add it to the resources")
}

func (m *manifests) addFile(file config.File, problems *config.Problems) {
	stream := yaml.NewDecoder(bytes.NewReader(file.Data))
	for {
		var node yaml.Node
		if err := stream.Decode(&node); err != nil {
			if !errors.Is(err, io.EOF) {
				problems.Errorf(file.Pos, "not valid YAML: %v", err)
			}
			return
		}
		if err := m.addDocument(file, &node); err != nil {
			problems.Errorf(config.Pos{File: file.Name, Line: node.Line, Column: node.Column}, "%v", err)
		}
	}
}

func (m *manifests) addDocument(file config.File, node *yaml.Node) error {
	if len(node.Content) == 0 || node.Content[0].Kind != yaml.MappingNode {
		return nil
	}
	// The loader's parser takes one document, and bounds its aliases.
	var err error
	file.Data, err = yaml.Marshal(node)
	if err != nil {
		return err
	}
	var problems config.Problems
	file.Path = "document.yaml"
	document := config.Parse(file, &problems)
	if problems.Failed() {
		return errors.New(problems.All()[0].Message)
	}
	return m.add(file.Name, sorted(document.Data(document.Root)).JSON())
}

// sorted orders keys as the API server does.
func sorted(data config.Data) config.Data {
	for i := range data.Items {
		data.Items[i] = sorted(data.Items[i])
	}
	for i := range data.Members {
		data.Members[i].Value = sorted(data.Members[i].Value)
	}
	slices.SortFunc(data.Members, func(a, b config.Entry[config.Data]) int { return cmp.Compare(a.Key.Value, b.Key.Value) })
	return data
}

var (
	namespaceForm = regexp.MustCompile(`^[a-z0-9-]+$`)
	nameForm      = regexp.MustCompile(`^[a-z0-9.-]+$`)
)

func (m *manifests) add(origin string, object []byte) error {
	kind, version := rawjson.Text(object, "kind"), rawjson.Text(object, "apiVersion")
	ours := kind == KindGateway || kind == KindServer
	switch {
	case kind == "List": // as kubectl get prints several
		var errs []error
		for _, item := range entries(rawjson.Get(object, "items")) {
			errs = append(errs, m.add(origin, item))
		}
		return cmp.Or(errs...)
	case !ours && strings.HasPrefix(version, Group+"/"):
		return fmt.Errorf("kind: expected %s or %s, found %q", KindGateway, KindServer, kind)
	case !ours && kind != KindSecret && kind != KindConfigMap:
		return nil
	}
	meta := Meta{Namespace: cmp.Or(rawjson.Text(object, "metadata", "namespace"), "default"), Name: rawjson.Text(object, "metadata", "name")}
	id := kind + " " + meta.Key()
	switch first, twice := m.origins[id]; {
	case twice:
		return fmt.Errorf("%s is also in %s", id, first)
	case ours && version != APIVersion:
		return fmt.Errorf("%s: expected apiVersion: %s", id, APIVersion)
	case !namespaceForm.MatchString(meta.Namespace) || !nameForm.MatchString(meta.Name):
		return fmt.Errorf("%s: expected a name and a namespace of lower-case letters, digits and -", id)
	}
	m.origins[id] = origin

	var spec any
	switch kind {
	case KindGateway:
		m.gateways = append(m.gateways, &Gateway{Meta: meta})
		spec = &m.gateways[len(m.gateways)-1].Spec
	case KindServer:
		m.servers = append(m.servers, &Server{Meta: meta})
		spec = &m.servers[len(m.servers)-1].Spec
	default:
		var err error
		m.data[id], err = dataOf(kind, object)
		return err
	}
	if err := json.Unmarshal(objectOr(rawjson.Get(object, "spec")), spec, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s: %s", id, faultInSpec(err))
	}
	return nil
}

// faultInSpec puts a decoder's error in the resource's terms, and not in Go's.
func faultInSpec(err error) Fault {
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return Fault{Place: "spec", Message: err.Error()}
	}
	place := (&part{field: "spec"}).place(slices.Collect(mismatch.JSONPointer.Tokens()))
	if errors.Is(err, json.ErrUnknownName) {
		return Fault{Place: place, Message: "unknown field"}
	}
	expected := map[reflect.Kind]string{reflect.String: "text, in quotes if it looks like a number", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Struct: "a mapping"}
	if mismatch.JSONKind == '"' && mismatch.GoType.Kind() == reflect.String { // text that its type refused
		return Fault{Place: place, Message: fmt.Sprint(mismatch.Err)}
	}
	return Fault{Place: place, Message: "expected " + cmp.Or(expected[mismatch.GoType.Kind()], "a whole number")}
}

// dataOf returns the keys of a Secret or a ConfigMap, each of which has a field in base64 and one in text.
func dataOf(kind string, object []byte) (map[string][]byte, error) {
	inBase64, inText := "binaryData", "data"
	if kind == KindSecret {
		inBase64, inText = "data", "stringData"
	}
	data := map[string][]byte{}
	if json.Unmarshal(objectOr(rawjson.Get(object, inBase64)), &data) != nil {
		return nil, fmt.Errorf("expected base64 under the %s of this %s", inBase64, kind)
	}
	for key, text := range rawjson.Members(objectOr(rawjson.Get(object, inText))) {
		data[key] = []byte(rawjson.Text(text))
	}
	return data, nil
}
