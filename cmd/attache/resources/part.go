package resources

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The kinds of object that a resource can read.
const (
	KindSecret    = "Secret"
	KindConfigMap = "ConfigMap"
)

// Reader returns the data of a Secret or a ConfigMap.
type Reader func(kind, namespace, name string) (map[string][]byte, error)

// once reads each object one time, so that two keys of a Secret are of the same version.
func once(read Reader) Reader {
	reads := map[[3]string]func() (map[string][]byte, error){}
	return func(kind, namespace, name string) (map[string][]byte, error) {
		object := [3]string{kind, namespace, name}
		if reads[object] == nil {
			reads[object] = sync.OnceValues(func() (map[string][]byte, error) { return read(kind, namespace, name) })
		}
		return reads[object]()
	}
}

// errNotGiven is an offline Reader's answer for a Secret, since few are kept beside the resources.
var errNotGiven = errors.New("it is not among the resources")

const (
	// gatewayFiles begins the names of a gateway's own files. A server's begin with its namespace, which has no _.
	gatewayFiles = "_gateway_"
	maxFileName  = 253
	// maxReferences bounds the requests to the API server that one resource can cause.
	maxReferences = 64
	// maxDepth bounds what indenting adds, which grows with the square of the depth.
	maxDepth = 64
)

// part is one resource's share of the tool file.
type part struct {
	Meta
	// field is where the keys stand in the resource.
	field string
	keys  jsontext.Value
	// files has nil for one that is missing offline.
	files Files
	// fromService holds the places of the keys that spec.service wrote.
	fromService []string
}

func serverFiles(server Meta) string { return server.Namespace + "_" + server.Name + "_" }

var (
	reference     = regexp.MustCompile(`(\$+)\{(secret|secretFile|configMapFile):([^}]*)\}`)
	referenceBody = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*)/([-\w.]+)$`)
)

// resolve replaces each reference with the name of a file that holds a copy of its value. No value
// enters the tool file itself, so none is ever read as a placeholder. Neither a namespace nor a
// name can hold _, so no two references share a file.
func (p *part) resolve(read Reader, prefix string) (faults Faults) {
	written := p.keys
	p.files = Files{}
	p.keys = rawjson.MapStrings(written, func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(found string) string {
			match := reference.FindStringSubmatch(found)
			dollars, form := match[1], match[2]
			if len(dollars)%2 == 0 || len(faults) == maxReferences {
				return found
			}
			file, err := p.copyValue(read, prefix, form, match[3])
			if err != nil && !errors.Is(err, errNotGiven) {
				faults = append(faults, Fault{Place: p.place(find(written, found)), Message: err.Error()})
			}
			if form == "secret" {
				return dollars + "{file:" + file + "}"
			}
			return dollars[1:] + file
		})
	})
	return faults
}

func (p *part) copyValue(read Reader, prefix, form, body string) (file string, err error) {
	match := referenceBody.FindStringSubmatch(body)
	if match == nil {
		return "", fmt.Errorf("expected ${%s:NAME/KEY}, which reads from this resource's own namespace", form)
	}
	kind, name, key := KindSecret, match[1], match[2]
	if form == "configMapFile" {
		kind = KindConfigMap
	}
	file = prefix + kind + "_" + name + "_" + key
	switch _, known := p.files[file]; {
	case known:
		return file, nil
	case len(p.files) == maxReferences:
		return "", fmt.Errorf("a resource can read at most %d keys of Secrets and ConfigMaps", maxReferences)
	case len(file) > maxFileName:
		return "", errors.New("the names of the resource, the object and the key are too long together; shorten one")
	}
	p.files[file] = nil
	data, err := read(kind, p.Namespace, name)
	if err != nil {
		return file, fmt.Errorf("cannot read the %s %s/%s: %w", kind, p.Namespace, name, err)
	}
	value, found := data[key]
	if !found {
		return file, fmt.Errorf("the %s %s/%s has no key %q", kind, p.Namespace, name, key)
	}
	p.files[file] = append([]byte{}, value...)
	return file, nil
}

func (p *part) size() config.Bytes {
	indented := slices.Clone(p.keys)
	_ = indented.Indent(indent) // join reports it
	return config.Bytes(len(indented)) + p.files.size()
}

// objectOr returns a field's keys, which are none where it was left out.
func objectOr(keys jsontext.Value) jsontext.Value {
	if keys.Kind() != '{' {
		return jsontext.Value("{}")
	}
	return keys
}

func withDefault(keys jsontext.Value, key, text string) jsontext.Value {
	if rawjson.Get(keys, key) != nil {
		return keys
	}
	return rawjson.Set(keys, rawjson.String(text), key)
}

// entries reads one value as a list of one, as the loader does.
func entries(value jsontext.Value) (all []jsontext.Value) {
	switch value.Kind() {
	case 0, 'n':
	case '[':
		for _, entry := range rawjson.Elements(value) {
			all = append(all, entry)
		}
	default:
		all = append(all, value)
	}
	return all
}

func gatewayPart(g *Gateway, read Reader) (*part, Faults) {
	p := &part{Meta: g.Meta, field: "spec.config", keys: withDefault(objectOr(g.Spec.Config), "name", g.Name)}
	return p, p.resolve(read, gatewayFiles)
}

const mountField = "spec.mount"

func serverPart(s *Server, read Reader) (*part, Faults) {
	p := &part{Meta: s.Meta, field: mountField, keys: withDefault(objectOr(s.Spec.Mount), "prefix", s.Namespace)}
	if rawjson.Depth(p.keys) > maxDepth {
		return p, p.fault("this is nested more than %d deep", maxDepth)
	}
	// The first two are written here, and the others would have whole files loaded before any key is checked.
	for _, key := range []string{"name", "hide_secrets", "file", "mounts"} {
		if rawjson.Get(p.keys, key) != nil {
			return p, Faults{{Place: mountField + "." + key, Message: "a ToolServer cannot use " + key}}
		}
	}
	p.keys = withDefault(p.keys, "name", serverName(s.Namespace, rawjson.Text(p.keys, "prefix")))
	p.keys = withDefault(p.keys, "hide_secrets", config.HideInside)
	if s.Spec.Service != nil {
		if faults := s.Spec.Service.addTo(p); faults != nil {
			return p, faults
		}
	}
	return p, p.resolve(read, serverFiles(s.Meta))
}

// serverName holds the namespace, since accounts, counters and egress rules go by a server's name,
// and a prefix may pass from one team to another.
func serverName(namespace, prefix string) string {
	if prefix == namespace {
		return namespace
	}
	return namespace + "." + prefix
}

// describeFile names the key that a file is a copy of.
func describeFile(file string) string {
	words := strings.SplitN(file, "_", 5)
	return words[2] + " " + words[3] + "/" + words[4]
}
