package schema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// pointedError is a fault at one place in a schema.
type pointedError struct {
	pointer []string
	error
}

// report turns a failure to compile into load errors, each as near to its cause as is known.
func report(env *compose.Env, source *config.Schema, err error) {
	for _, fault := range locate(source.Document, err) {
		pos, where := source.Pos, ""
		if data := dataAt(source.Document, fault.pointer); data.Pos != (config.Pos{}) {
			pos = data.Pos
		}
		if len(fault.pointer) > 0 {
			where = " at " + fieldName(fault.pointer)
		}
		text := strings.NewReplacer(documentURL, "", "attache:///", "").Replace(fault.Error())
		env.Problems.Errorf(pos, "bad schema%s: %s", where, env.Tree.Secrets.Hide(text))
	}
}

func locate(document config.Data, err error) []*pointedError {
	switch err := err.(type) { //nolint:errorlint // the library wraps none of these
	case *pointedError:
		return []*pointedError{err}
	case *jsonschema.SchemaValidationError:
		failure, ok := errors.AsType[*jsonschema.ValidationError](err.Err)
		if !ok {
			break
		}
		var located []*pointedError
		for _, fault := range faults(failure) {
			pointer := append(pointerOf(err.URL), fault.InstanceLocation...)
			located = append(located, &pointedError{pointer, errors.New(describeKeyword(pointer, dataAt(document, pointer), fault))})
		}
		return located
	case *jsonschema.LoadURLError:
		return []*pointedError{{findRef(document, err.URL), fmt.Errorf("%q is outside the schema, and nothing is fetched for one", err.URL)}}
	case *jsonschema.JSONPointerNotFoundError:
		return []*pointedError{{findRef(document, err.URL), fmt.Errorf("%q names nothing", err.URL)}}
	}
	return []*pointedError{{nil, err}}
}

// describeKeyword words the two commonest slips better than the metaschema does.
func describeKeyword(pointer []string, value config.Data, fault *jsonschema.ValidationError) string {
	switch keyword := strings.Join(pointer[max(len(pointer)-1, 0):], ""); {
	case keyword == "type" && value.Kind == config.String:
		names := slices.Sorted(maps.Keys(typeNames))
		return fmt.Sprintf("expected one of %s, got %q%s", strings.Join(names, ", "), value.Text, config.Suggest(value.Text, names))
	case keyword == "required" && value.Kind == config.Boolean:
		return "expected a list of property names, written beside the object's properties"
	}
	return shorten(describe(fault))
}

// dataAt follows a pointer as far as it leads.
func dataAt(data config.Data, pointer []string) config.Data {
	for _, token := range pointer {
		if member, ok := data.Members.Get(token); ok {
			data = member
		} else if index, err := strconv.ParseUint(token, 10, 32); err == nil && int(index) < len(data.Items) {
			data = data.Items[index]
		} else {
			break
		}
	}
	return data
}

// findRef returns the pointer to the first $ref that could have resolved to target, or nil.
func findRef(data config.Data, target string) []string {
	if ref, ok := data.Members.Get("$ref"); ok && ref.Text != "" && (strings.HasSuffix(target, ref.Text) || strings.HasPrefix(ref.Text, target)) {
		return []string{"$ref"}
	}
	for _, member := range data.Members {
		if pointer := findRef(member.Value, target); pointer != nil {
			return append([]string{member.Key.Value}, pointer...)
		}
	}
	for index, item := range data.Items {
		if pointer := findRef(item, target); pointer != nil {
			return append([]string{strconv.Itoa(index)}, pointer...)
		}
	}
	return nil
}
