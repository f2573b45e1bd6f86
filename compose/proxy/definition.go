package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/yosida95/uritemplate/v3"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/repair"
	"github.com/attache-mcp/attache/compose/proxy/upstream"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// memberKinds is what each known member of a definition must be. Clients that check one definition
// commonly give up on the whole list, and so on every other server's components too.
var memberKinds = map[string]jsontext.Kind{
	"name": '"', "title": '"', "description": '"', "uri": '"', "uriTemplate": '"', "mimeType": '"', "size": '0',
	"inputSchema": '{', "outputSchema": '{', "annotations": '{', "_meta": '{', "icons": '[', "arguments": '[',
}

var kindNames = map[jsontext.Kind]string{'"': "a string", '0': "a number", '{': "an object", '[': "an array"}

// define checks an upstream's definition, and returns it as a component in the modern form.
func define(kind compose.Kind, definition jsontext.Value, prefixLength int) (*compose.Component, upstream.Target, error) {
	var members rawjson.Object
	var target upstream.Target
	repaired := repair.Definition(definition)
	for key, value := range rawjson.Members(repaired) {
		if failure := mcp.CheckCase(key, "name", "uri", "uriTemplate", "description", "inputSchema"); failure != nil {
			return nil, target, failure
		}
		switch want, known := memberKinds[key]; {
		case known && value.Kind() != want:
			return nil, target, fmt.Errorf("its %s is not %s", key, kindNames[want])
		case key == "execution": // the legacy kind of task, which is attache's to deal with
			target.TaskOnly = rawjson.Text(value, "taskSupport") == "required"
		default:
			members = append(members, rawjson.Member{Key: key, Value: value})
		}
	}
	if name := rawjson.Text(members.Get("name")); kind == compose.Tool && name != "" {
		target.Name, target.ReadOnly = name, rawjson.Get(members.Get("annotations"), "readOnlyHint").Kind() == 't'
		members = members.With("name", rawjson.String(servedName(name, prefixLength)))
	}
	component := &compose.Component{Kind: kind, Name: rawjson.Text(members.Get("name")), Def: members.JSON()}
	if kind == compose.Tool && !bytes.Equal(repaired, definition) { // a lockfile may hold it as the upstream lists it
		component.Former = func() jsontext.Value {
			listed := slices.DeleteFunc(rawjson.Split(definition), func(m rawjson.Member) bool { return m.Value.Kind() == 'n' })
			return listed.With("name", members.Get("name")).JSON()
		}
	}
	if kind.HasURI() {
		component.URI = rawjson.Text(members.Get(kind.KeyMember()))
	}
	if members.Get("name") == nil || component.Key() == "" || strings.ContainsFunc(component.Key(), unicode.IsControl) {
		return nil, target, fmt.Errorf("it needs a name, and a %s that is plain text", kind.KeyMember())
	}

	for _, icon := range rawjson.Elements(members.Get("icons")) {
		if rawjson.Get(icon, "src").Kind() != '"' {
			return nil, target, errors.New("one of its icons has no src")
		}
	}

	var err error
	switch kind {
	case compose.Tool:
		err = checkTool(members)
		if err == nil {
			target.Mirrored, err = mcp.ParamHeaders(members.Get("inputSchema"))
		}
	case compose.Template:
		component.Matches, err = matcher(component.URI)
	case compose.Prompt:
		for _, argument := range rawjson.Elements(members.Get("arguments")) {
			if rawjson.Text(argument, "name") == "" {
				err = errors.New("one of its arguments has no name")
			}
		}
	}
	return component, target, err
}

func checkTool(members rawjson.Object) error {
	schema := members.Get("inputSchema")
	properties, required := rawjson.Get(schema, "properties").Kind(), rawjson.Get(schema, "required").Kind()
	switch {
	case rawjson.Text(schema, "type") != "object":
		return errors.New(`its inputSchema does not have the type "object"`)
	case properties != 0 && properties != '{', required != 0 && required != '[':
		return errors.New("its inputSchema's properties or required is malformed")
	}
	for hint, value := range rawjson.Members(members.Get("annotations")) {
		switch kind := value.Kind(); {
		case strings.HasSuffix(hint, "Hint") && (kind == '"' || kind == '0'):
			return fmt.Errorf("its %s is not a boolean", hint)
		case hint == "title" && kind != '"':
			return errors.New("the title in its annotations is not a string")
		}
	}
	return nil
}

func matcher(uriTemplate string) (func(uri string) bool, error) {
	template, err := uritemplate.New(uriTemplate)
	if err != nil {
		return nil, fmt.Errorf("its uriTemplate is not valid: %w", err)
	}
	pattern := sync.OnceValue(func() (pattern *regexp.Regexp) {
		defer func() { _ = recover() }() // the library panics at a prefix length that is too long for a regexp
		return template.Regexp()
	})
	return func(uri string) bool { return pattern() != nil && pattern().MatchString(uri) }, nil
}
