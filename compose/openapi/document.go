package openapi

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
)

// document is an OpenAPI document, and the files that it refers to.
//
// kin-openapi interprets its parameters, servers and security schemes, one object at a time.
// References and schemas are read from the parsed tree instead: its loader fails a whole document
// for one bad reference, and its model keeps neither the order of properties nor long numbers.
type document struct {
	*config.Problems
	source  *config.Document
	root    config.Data
	swagger bool
	// from is the URL that the document was fetched from, if it was.
	from *url.URL
	// alone is set where a $ref may name no other file.
	alone   bool
	files   map[string]config.Data // by name; absent where one could not be read
	targets map[string]config.Data // by reference
	// children holds the schemas that extend each one, for the files that are indexed.
	children map[config.Pos][]subtype
	indexed  map[string]bool
	// former is set for the conversion that old lockfiles hold: see formerContracts.
	former bool
}

func newDocument(source *config.Document) *document {
	d := &document{Problems: source.Problems, source: source, root: source.Data(source.Root), targets: map[string]config.Data{}}
	d.children, d.indexed = map[config.Pos][]subtype{}, map[string]bool{}
	d.files = map[string]config.Data{filepath.Clean(source.File.Name): d.root}
	return d
}

var isOpenAPI3 = regexp.MustCompile(`^3\.[0-2]`).MatchString

// open returns nil, having said why, for a file that is no document of a known version.
func open(source *config.Document) *document {
	d := newDocument(source)
	switch version := cmp.Or(text(d.root, "openapi"), text(d.root, "swagger")); {
	case version == "2.0" || version == "2":
		d.swagger = true
	case version == "":
		d.Errorf(d.root.Pos, "expected an OpenAPI document, which has the key openapi or swagger")
		return nil
	case !isOpenAPI3(version):
		d.Errorf(d.root.Pos, "OpenAPI %s is not supported; expected Swagger 2.0, OpenAPI 3.0, 3.1 or 3.2", version)
		return nil
	}
	if hooks := get(d.root, "webhooks"); len(hooks.Members) > 0 {
		d.Warnf(hooks.Pos, "webhooks is left out: those are requests that the API makes")
	}
	return d
}

func get(data config.Data, keys ...string) config.Data {
	for _, key := range keys {
		data, _ = data.Members.Get(key)
	}
	return data
}

// text returns a scalar as it was written, and nothing for a null.
func text(data config.Data, keys ...string) string {
	data = get(data, keys...)
	if data.Kind == config.Null {
		return ""
	}
	return data.Text
}

func texts(list config.Data) []string {
	var all []string
	for _, item := range list.Items {
		all = append(all, item.Text)
	}
	return all
}

func isTrue(data config.Data, key string) bool { return text(data, key) == "true" }

// first returns the first value that is set.
func first(values ...config.Data) config.Data {
	if at := slices.IndexFunc(values, config.Data.IsSet); at >= 0 {
		return values[at]
	}
	return config.Data{}
}

// only returns an object with just some of its keys.
func only(object config.Data, keys ...string) config.Data {
	object.Members = slices.DeleteFunc(slices.Clone(object.Members), func(member config.Entry[config.Data]) bool {
		return !slices.Contains(keys, member.Key.Value)
	})
	return object
}

// refOf returns an object's $ref, if it has one.
func refOf(data config.Data) (config.Data, bool) {
	ref := get(data, "$ref")
	return ref, ref.Kind == config.String
}

// follow returns what a $ref names.
func (d *document) follow(ref config.Data) (config.Data, error) {
	key := ref.Pos.File + "\x00" + ref.Text
	if target, ok := d.targets[key]; ok {
		return target, nil
	}
	path, fragment, _ := strings.Cut(ref.Text, "#")
	if strings.Contains(path, ":") || strings.HasPrefix(path, "//") {
		return config.Data{}, fmt.Errorf("the remote $ref %q at %s is refused: nothing is fetched", ref.Text, ref.Pos)
	}
	if path != "" && d.alone {
		return config.Data{}, fmt.Errorf("the $ref %q at %s is refused: it leaves the document", ref.Text, ref.Pos)
	}
	root, err := d.file(unescape(path), ref)
	if err != nil {
		return root, err
	}
	target, ok := root.At(unescape(fragment))
	if !ok {
		return target, fmt.Errorf("the $ref %q at %s leads nowhere", ref.Text, ref.Pos)
	}
	d.targets[key] = target
	return target, nil
}

// unescape leaves a stray percent sign alone, as documents in the wild have them.
func unescape(part string) string {
	unescaped, _ := url.PathUnescape(part)
	return cmp.Or(unescaped, part)
}

// file returns the file that a $ref names. The document may be a stranger's, so it is kept to its own folder.
func (d *document) file(path string, ref config.Data) (config.Data, error) {
	name := filepath.Clean(ref.Pos.File)
	if path != "" {
		name = filepath.Join(filepath.Dir(name), path)
	}
	root, known := d.files[name]
	if !known {
		inside, err := filepath.Rel(filepath.Dir(d.source.File.Name), name)
		if err != nil || filepath.IsAbs(path) || !filepath.IsLocal(inside) {
			return root, fmt.Errorf("the $ref %q at %s is refused: it leaves the document's folder", ref.Text, ref.Pos)
		}
		if err := d.source.CanRead(inside); err != nil {
			return root, fmt.Errorf("the file that the $ref at %s names cannot be read: %w", ref.Pos, err)
		}
		if file := d.source.Open(inside, &yaml.Node{Line: ref.Pos.Line, Column: ref.Pos.Column}); file != nil {
			root = file.Data(file.Root)
		}
		d.files[name] = root
	}
	if !root.IsSet() {
		return root, fmt.Errorf("the file that the $ref at %s names cannot be read", ref.Pos)
	}
	return root, nil
}

// resolve follows references until it reaches something else.
func (d *document) resolve(data config.Data) (_ config.Data, err error) {
	const longestChain = 64
	for range longestChain {
		ref, ok := refOf(data)
		if !ok {
			return data, nil
		}
		if data, err = d.follow(ref); err != nil {
			return data, err
		}
	}
	return data, fmt.Errorf("the $ref at %s leads back to itself", data.Pos)
}
