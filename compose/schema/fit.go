package schema

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Alternatives inside alternatives multiply the work of fitting, so it gives up once it has read
// the value this many times over, counting a short one as minFitSize. maxFitDepth bounds JSON
// that arrives in a string, which the endpoint's own limit on nesting has not seen.
const (
	maxFitReads = 32
	minFitSize  = 64 << 10
	maxFitDepth = 64
)

// Fit corrects what is only misspelled in a value: JSON in a string where the schema wants what the
// string holds, null or "" for an optional property that cannot hold it, and 3.0 for an integer.
// Whatever has two readings, or none, is left for validation to refuse.
func (s *Schema) Fit(value jsontext.Value) (_ jsontext.Value, err error) {
	if !s.Known() {
		return value, nil
	}
	defer recoverSlowPattern(&err)
	f := fitter{walker: s.walker(nil), budget: maxFitReads * max(len(value), minFitSize)}
	// One correction can decide between alternatives that were passed over before it.
	for fitted := value; ; {
		next := f.fit(s.root, fitted)
		switch {
		case f.budget < 0:
			return value, nil
		case bytes.Equal(next, fitted):
			return fitted, nil
		}
		fitted = next
	}
}

type fitter struct {
	walker
	// budget is how many more bytes may be read.
	budget int
}

func (f *fitter) fit(r *rule, value jsontext.Value) jsontext.Value {
	f.budget -= len(value)
	if r == nil || r.schema == nil || f.budget < 0 {
		return value
	}
	switch value.Kind() {
	case '"':
		return f.unquote(r, value)
	case '0':
		return asInteger(r, value)
	case '{', '[':
		return f.container(r, value)
	}
	return value
}

// unquote returns the JSON that a string holds, where the rule wants that and not the string.
func (f *fitter) unquote(r *rule, quoted jsontext.Value) jsontext.Value {
	if f.passes(r, quoted) {
		return quoted
	}
	text := rawjson.Text(quoted)
	if strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		text = strings.ToLower(text)
	}
	held := jsontext.Value(text)
	if rawjson.Depth(held) > maxFitDepth || held.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)) != nil || held.Kind() == '"' {
		return quoted
	}
	held = f.fit(r, held)
	// Where no string could pass, the right type is enough, so that the error names the real fault.
	if f.passes(r, held) || r.possible&typeString == 0 && r.possible&typeOf(held) != 0 {
		return held
	}
	return quoted
}

// asInteger writes 3.0 or 3e0 as 3 where only an integer may stand. It is valid either way, but few
// APIs would parse it.
func asInteger(r *rule, number jsontext.Value) jsontext.Value {
	if !bytes.ContainsAny(number, ".eE") || r.possible&(typeInteger|typeNumber) != typeInteger {
		return number
	}
	rough, _ := strconv.ParseFloat(string(number), 64) // out of range, it is an infinity
	if _, err := decodeNumber(number); err != nil || math.Abs(rough) > math.MaxUint64 {
		return number
	}
	if exact, ok := new(big.Rat).SetString(string(number)); ok && exact.IsInt() {
		return exact.Num().Append(nil, 10)
	}
	return number
}

func (f *fitter) container(r *rule, value jsontext.Value) jsontext.Value {
	if r.readsFields() || r.items != nil || r.leading != nil {
		isObject := value.Kind() == '{'
		value = replaceChildren(value, func(key string, index int, child jsontext.Value) jsontext.Value {
			if !isObject {
				return f.fit(r.element(index), child)
			}
			isEmpty := child.Kind() == 'n' || string(child) == `""`
			if isEmpty && r.isOptional(key) && !f.passes(r.member(key), child) {
				return nil
			}
			return f.fit(r.member(key), child)
		})
	}
	for _, part := range r.allOf {
		value = f.fit(part, value)
	}
	value = f.alternatives(r.oneOf, f.alternatives(r.anyOf, value))
	switch {
	case r.condition == nil:
		return value
	case f.passes(r.condition, value):
		return f.fit(r.then, value)
	}
	return f.fit(r.otherwise, value)
}

// alternatives returns the one reading of a value that its alternatives agree on, or else the value.
// Those that take it as it is outrank those that would have it changed.
func (f *fitter) alternatives(all []*rule, value jsontext.Value) jsontext.Value {
	suitable := suitableFor(value, all)
	if len(suitable) == 1 {
		return f.fit(suitable[0], value)
	}
	var passed []*rule
	for _, r := range suitable {
		f.budget -= len(value)
		if f.budget >= 0 && f.passes(r, value) {
			passed = append(passed, r)
		}
	}
	if passed != nil {
		suitable = passed
	}
	var reading jsontext.Value
	for _, r := range suitable {
		switch fitted := f.fit(r, value); {
		case f.budget < 0:
			return value
		case !f.passes(r, fitted):
		case reading != nil && !bytes.Equal(reading, fitted):
			return value
		default:
			reading = fitted
		}
	}
	if reading == nil {
		return value
	}
	return reading
}

// isOptional reports whether the rule describes a property and does not require it. A map's entry
// is not one: its null often means "delete this key".
func (r *rule) isOptional(name string) bool {
	return r.schema.Properties[name] != nil && !slices.Contains(r.schema.Required, name)
}
