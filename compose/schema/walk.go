package schema

import (
	"bytes"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// walker checks and prunes one document.
type walker struct {
	rawjson.Cursor
	out []byte
	// unsure is set once a value could not be judged, which a oneOf could otherwise turn into a pass.
	unsure bool
	// largest is the size above which a value's children are checked here before the library sees it.
	largest int
	// deadline is set where the schema has a pattern that backtracks.
	deadline time.Time
}

// The library collects every error in a value, at some hundred bytes each, and cannot be stopped
// between two matches of a pattern. These bound what it is given unchecked.
const (
	largestUnchecked             = 32 << 10
	largestUncheckedBacktracking = 64
)

func (s *Schema) walker(value jsontext.Value) walker {
	w := walker{Cursor: rawjson.Cursor{Data: value}, largest: largestUnchecked}
	if s.backtracks {
		w.largest, w.deadline = largestUncheckedBacktracking, time.Now().Add(checkTimeout)
	}
	return w
}

// passes reports whether a value other than the one being walked passes r.
func (w *walker) passes(r *rule, value jsontext.Value) bool {
	resume := w.Cursor
	w.Cursor = rawjson.Cursor{Data: value}
	passed := w.value(r, nil)
	w.Cursor = resume
	return passed
}

// failing yields the children of a value that fail r, or a rule that must apply with it. It returns
// false once yield has.
func (w *walker) failing(r *rule, value jsontext.Value, yield func(token string, inner *rule, child jsontext.Value) bool) bool {
	if r.schema == nil {
		return true
	}
	for name, child := range rawjson.Members(value) {
		if inner := r.member(name); inner != nil && !w.passes(inner, child) && !yield(name, inner, child) {
			return false
		}
	}
	for index, child := range rawjson.Elements(value) {
		if inner := r.element(index); inner != nil && !w.passes(inner, child) && !yield(strconv.Itoa(index), inner, child) {
			return false
		}
	}
	parts := r.allOf
	for _, alternatives := range [][]*rule{r.anyOf, r.oneOf} {
		if only := suitableFor(value, alternatives); len(only) == 1 {
			parts = append(only, parts...)
		}
	}
	return !slices.ContainsFunc(parts, func(part *rule) bool { return !w.failing(part, value, yield) })
}

// suitableFor returns the alternatives that allow a value's type.
func suitableFor(value jsontext.Value, alternatives []*rule) []*rule {
	return slices.DeleteFunc(slices.Clone(alternatives), func(r *rule) bool { return r.possible&typeOf(value) == 0 })
}

// value steps over the next value and reports whether it passes r. Where k is set, it appends
// what k leaves of it. After a failure the walker is of no more use.
func (w *walker) value(r *rule, k *keep) bool {
	for r != nil && r.isAlias() {
		r = r.allOf[0]
	}
	own := r
	if r != nil && r.delegated {
		own = nil
	}
	first, start := w.Peek(), w.At
	var ok bool
	switch {
	case first == '{' && (own.readsFields() || k != nil && (k.fields != nil || k.values != nil)):
		ok = own.allows(typeObject) && w.object(own, k)
	case first == '[' && (own.readsItems() || k != nil):
		ok = own.allows(typeArray) && w.array(own, k)
	default:
		raw := w.Value()
		if ok = own == nil || w.whole(own, raw); k != nil {
			w.out = append(w.out, raw...)
		}
	}
	return ok && (r == nil || w.combined(r, w.Data[start:w.At]))
}

// child is value for a member, which is appended whole where it is kept and k is nil.
func (w *walker) child(r *rule, k *keep, kept bool) bool {
	w.Peek()
	start := w.At
	ok := w.value(r, k)
	if kept && k == nil {
		w.out = append(w.out, w.Data[start:w.At]...)
	}
	return ok
}

func (w *walker) object(r *rule, k *keep) bool {
	var seen uint64
	if k != nil {
		w.out = append(w.out, '{')
	}
	for w.Enter(); w.More(); {
		quoted, name := w.Text()
		var f field
		if r != nil {
			var declared bool
			f, declared = r.fields[string(name)]
			if !declared {
				f.rule = r.others
			}
			seen |= f.bit
		}
		inner, kept := k.member(name)
		if kept {
			w.out = append(append(rawjson.AppendComma(w.out), quoted...), ':')
		} else if f.rule == nil {
			w.Value()
			continue
		}
		if !w.child(f.rule, inner, kept) {
			return false
		}
	}
	if k != nil {
		w.out = append(w.out, '}')
	}
	return r == nil || seen == r.required
}

func (w *walker) array(r *rule, k *keep) bool {
	var items *rule
	if r != nil {
		items = r.items
	}
	if k != nil {
		w.out = append(w.out, '[')
	}
	count := 0
	for w.Enter(); w.More(); count++ {
		var inner *keep
		if k != nil {
			w.out, inner = rawjson.AppendComma(w.out), k.element(count)
		}
		if !w.child(items, inner, k != nil) {
			return false
		}
	}
	if k != nil {
		w.out = append(w.out, ']')
	}
	return r == nil || within(count, r.schema.MinItems, r.schema.MaxItems)
}

// whole checks a value that need not be entered.
func (w *walker) whole(r *rule, raw jsontext.Value) bool {
	switch raw.Kind() {
	case '"':
		w.checkDeadline()
		return r.allows(typeString) && r.allowsText(raw)
	case '0':
		return w.number(r, raw)
	}
	return r.allows(typeOf(raw))
}

func (w *walker) checkDeadline() {
	if !w.deadline.IsZero() && time.Now().After(w.deadline) {
		panic(errSlowPattern)
	}
}

func (w *walker) number(r *rule, raw jsontext.Value) bool {
	switch {
	case !r.allows(typeInteger):
		return false
	case !r.bounded && (r.allows(typeNumber) || !bytes.ContainsAny(raw, ".eE")):
		return true
	}
	if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return r.least <= n && n <= r.most
	}
	return w.delegate(r, raw)
}

// combined checks what applies to a value besides the rule's own keywords.
func (w *walker) combined(r *rule, raw jsontext.Value) bool {
	if r.delegated {
		return w.delegate(r, raw)
	}
	return (r.allOf == nil || w.count(r.allOf, raw, len(r.allOf)) == len(r.allOf)) &&
		(r.anyOf == nil || w.count(r.anyOf, raw, 1) == 1) &&
		(r.oneOf == nil || w.count(r.oneOf, raw, 2) == 1)
}

// count returns how many of the rules a value passes, stopping at enough.
func (w *walker) count(rules []*rule, raw jsontext.Value, enough int) int {
	passed := 0
	for i := 0; i < len(rules) && passed < enough; i++ {
		if w.passes(rules[i], raw) {
			passed++
		}
	}
	return passed
}

func (w *walker) delegate(r *rule, raw jsontext.Value) bool {
	if len(raw) > w.largest && !w.failing(r, raw, func(string, *rule, jsontext.Value) bool { return false }) {
		return false
	}
	w.checkDeadline()
	decoded, err := decode(raw)
	if err != nil {
		w.unsure = true
		return false
	}
	return r.schema.Validate(decoded) == nil
}

func (r *rule) allows(kind typeSet) bool { return r == nil || r.types&kind != 0 }

func (r *rule) readsFields() bool { return r != nil && (r.fields != nil || r.others != nil) }

func (r *rule) readsItems() bool {
	return r != nil && r.schema != nil && (r.items != nil || r.schema.MinItems != nil || r.schema.MaxItems != nil)
}

func (r *rule) readsText() bool {
	return r.texts != nil || r.schema.Pattern != nil || r.schema.MinLength != nil || r.schema.MaxLength != nil
}

// isAlias reports whether the rule only refers to another, which can then be followed in the same pass.
func (r *rule) isAlias() bool {
	return len(r.allOf) == 1 && r.types == anyType && r.anyOf == nil && r.oneOf == nil &&
		!r.delegated && !r.bounded && !r.readsFields() && !r.readsItems() && !r.readsText()
}

func (r *rule) allowsText(raw jsontext.Value) bool {
	if !r.readsText() {
		return true
	}
	_, text := (&rawjson.Cursor{Data: raw}).Text()
	return (r.texts == nil || r.texts[string(text)]) &&
		within(utf8.RuneCount(text), r.schema.MinLength, r.schema.MaxLength) &&
		(r.schema.Pattern == nil || r.schema.Pattern.MatchString(string(text)))
}

func within(n int, least, most *int) bool {
	return (least == nil || n >= *least) && (most == nil || n <= *most)
}
