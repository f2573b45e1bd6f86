package schema

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"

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
		at, text := fault.InstanceLocation, advise(fault)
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

// advise is describe for someone who can see the value: it says what a bound asks of it.
func advise(fault *jsonschema.ValidationError) string {
	switch k := fault.ErrorKind.(type) {
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + decimal(k.Want)
	case *kind.MinLength:
		return fmt.Sprintf("must have %d or more characters", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have %d or fewer characters", k.Want)
	}
	return describe(fault)
}

func decimal(number *big.Rat) string {
	nearest, _ := number.Float64()
	return strconv.FormatFloat(nearest, 'f', -1, 64)
}
