package schema

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// FaultsByArgument returns what is wrong with each argument, by its name, for a form to show at its field.
func (s *Schema) FaultsByArgument(args jsontext.Value) (found map[string][]string, err error) {
	defer recoverSlowPattern(&err)
	decoded, err := decode(args)
	if err != nil || !s.Known() {
		return nil, err
	}
	err = s.root.schema.Validate(decoded)
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil, err
	}
	found = map[string][]string{}
	for _, fault := range faults(failure) {
		at, text := fault.InstanceLocation, describe(fault)
		if len(at) > 1 {
			text = fieldName(at) + ": " + text
		}
		if len(at) > 0 {
			found[at[0]] = append(found[at[0]], shorten(text))
		} else if required, ok := fault.ErrorKind.(*kind.Required); ok {
			for _, name := range required.Missing {
				found[name] = append(found[name], "is required")
			}
		}
	}
	return found, nil
}
