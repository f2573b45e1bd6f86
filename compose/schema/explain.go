package schema

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// An error describes this many faults, each in at most this many characters.
const (
	maxFaults      = 5
	maxFaultLength = 300
)

var english = message.NewPrinter(language.English)

// explain words the library's verdict on a value for whoever sent it.
func (w *walker) explain(r *rule, value jsontext.Value) error {
	var found findings
	if err := w.find(r, value, nil, &found); err != nil || found.faults == nil {
		return err
	}
	// The library overwrites the location of a propertyNames fault, unless that is at the root.
	if w.largest > 0 && slices.ContainsFunc(found.faults, isOfPropertyNames) {
		w.largest = 0
		return w.explain(r, value)
	}
	var texts []string
	for _, fault := range found.faults[:min(len(found.faults), maxFaults)] {
		text := describe(fault)
		if len(fault.InstanceLocation) > 0 {
			text = fieldName(fault.InstanceLocation) + ": " + text
		}
		texts = append(texts, shorten(text))
	}
	if found.incomplete {
		texts = append(texts, "and more")
	} else if len(found.faults) > maxFaults {
		texts = append(texts, fmt.Sprintf("and %d more", len(found.faults)-maxFaults))
	}
	return errors.New(strings.Join(texts, "; "))
}

func isOfPropertyNames(fault *jsonschema.ValidationError) bool {
	_, ok := fault.ErrorKind.(*kind.PropertyNames)
	return ok
}

type findings struct {
	faults []*jsonschema.ValidationError
	// incomplete is set where the search stopped at a fault that it had no room for.
	incomplete bool
}

// find adds the faults of the value at a location. In a large value it looks only at the first
// children that fail, if any do.
func (w *walker) find(r *rule, value jsontext.Value, location []string, found *findings) (err error) {
	before := len(found.faults)
	add := func(kind jsonschema.ErrorKind) {
		found.faults = append(found.faults, &jsonschema.ValidationError{InstanceLocation: location, ErrorKind: kind})
	}
	if r.schema == nil {
		add(&kind.FalseSchema{})
		return nil
	}
	if len(value) > w.largest {
		w.failing(r, value, func(token string, inner *rule, child jsontext.Value) bool {
			found.incomplete = len(found.faults) >= maxFaults
			if !found.incomplete {
				err = w.find(inner, child, append(slices.Clip(location), token), found)
			}
			return err == nil && !found.incomplete
		})
		if err != nil || len(found.faults) > before {
			return err
		}
	}
	if len(value) > largestUnchecked && w.failsEveryAlternative(r, value) {
		add(&kind.AnyOf{})
		return nil
	}
	decoded, err := decode(value)
	if err != nil {
		return err
	}
	err = r.schema.Validate(decoded)
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	relocate(failure, location)
	found.faults = append(found.faults, faults(failure)...)
	return nil
}

func (w *walker) failsEveryAlternative(r *rule, value jsontext.Value) bool {
	return r.anyOf != nil && w.count(r.anyOf, value, 1) == 0 || r.oneOf != nil && w.count(r.oneOf, value, 1) == 0 ||
		slices.ContainsFunc(r.allOf, func(part *rule) bool { return w.failsEveryAlternative(part, value) })
}

func relocate(fault *jsonschema.ValidationError, under []string) {
	fault.InstanceLocation = slices.Concat(under, fault.InstanceLocation)
	for _, cause := range fault.Causes {
		relocate(cause, under)
	}
}

// faults returns the causes of a failure, in a stable order. An anyOf or a oneOf counts as one.
func faults(failure *jsonschema.ValidationError) []*jsonschema.ValidationError {
	switch failure.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		var all []*jsonschema.ValidationError
		for _, cause := range failure.Causes {
			all = append(all, faults(cause)...)
		}
		slices.SortStableFunc(all, func(a, b *jsonschema.ValidationError) int {
			return slices.Compare(a.InstanceLocation, b.InstanceLocation)
		})
		if len(all) > 0 {
			return all
		}
	}
	return []*jsonschema.ValidationError{failure}
}

func describe(fault *jsonschema.ValidationError) string {
	switch k := fault.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		var branches []string
		for _, branch := range fault.Causes {
			first := faults(branch)[0]
			text := describe(first)
			if inner := first.InstanceLocation; len(inner) > len(fault.InstanceLocation) {
				text = fieldName(inner[len(fault.InstanceLocation):]) + ": " + text
			}
			branches = append(branches, text)
		}
		if len(branches) > 0 {
			return shorten("fits no alternative (" + strings.Join(branches, " | ") + ")")
		}
		if _, isAnyOf := k.(*kind.AnyOf); isAnyOf {
			return "fits no alternative"
		}
	case *kind.AdditionalProperties:
		slices.Sort(k.Properties)
	case *kind.Pattern: // the library's own message quotes the value, however long or private
		return "does not match the pattern " + k.Want
	case *kind.Format:
		if k.Want != "regex" {
			return "is not a valid " + k.Want
		}
	case *kind.FalseSchema:
		return "is not allowed"
	}
	return fault.ErrorKind.LocalizedString(english)
}

// fieldName writes a location as a template would, such as lines[0].sku.
func fieldName(location []string) string {
	var name strings.Builder
	for i, token := range location {
		if _, err := strconv.ParseUint(token, 10, 32); err == nil {
			name.WriteString("[" + token + "]")
		} else if i > 0 {
			name.WriteString("." + token)
		} else {
			name.WriteString(token)
		}
	}
	return name.String()
}

func shorten(text string) string {
	if short := fmt.Sprintf("%.*s", maxFaultLength, text); short != text {
		return short + "…"
	}
	return text
}
