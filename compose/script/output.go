package script

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	maxDepth = 500
	// maxExact is the largest integer that a double tells from both of its neighbours.
	maxExact = 1<<53 - 1
	// maxCallDepth bounds a script's recursion.
	maxCallDepth = 1000
)

var (
	errTooLong   = errors.New("the value is too long")
	errTooDeep   = errors.New("the value holds itself, or is nested more than 500 deep")
	errNotFinite = errors.New("the value holds a number that is not finite")
)

// output is the JSON of a script's value, as it is being written.
type output struct {
	json  []byte
	limit int
	depth int
	// spellings holds how the input wrote each fraction, so that 19.90 is written back as that.
	// A value that was written in two ways has none.
	spellings map[float64][]byte
}

// readNumber returns a number of the input, unless it is an integer that a double cannot hold.
func (o *output) readNumber(raw []byte) (n float64, fits bool) {
	n, _ = strconv.ParseFloat(string(raw), 64) // out of range, it is an infinity
	if !bytes.ContainsAny(raw, ".eE") {
		return n, math.Abs(n) <= maxExact
	}
	// A whole number has no spelling kept, or a script's own count of 1 could come out as 1.0.
	if n != math.Trunc(n) || math.Abs(n) > maxExact {
		if earlier, seen := o.spellings[n]; seen && !bytes.Equal(earlier, raw) {
			raw = nil
		}
		if o.spellings == nil {
			o.spellings = map[float64][]byte{}
		}
		o.spellings[n] = raw
	}
	return n, true
}

func (o *output) number(n float64) error {
	switch spelling := o.spellings[n]; {
	case spelling != nil:
		o.json = append(o.json, spelling...)
	case math.IsInf(n, 0) || math.IsNaN(n):
		return errNotFinite
	default:
		o.literal(jsontext.Float(n).String())
	}
	return nil
}

func (o *output) literal(text string) { o.json = append(o.json, text...) }

func (o *output) text(text string) { o.json = rawjson.AppendString(o.json, text) }

func (o *output) key(name string) { o.json = rawjson.AppendKey(o.json, name) }

func (o *output) comma() { o.json = rawjson.AppendComma(o.json) }

// container writes an object or an array by calling member with each index below size.
func (o *output) container(brackets string, size int, member func(index int) error) error {
	o.depth++
	if o.depth > maxDepth {
		return errTooDeep
	}
	o.literal(brackets[:1])
	for index := range size {
		if len(o.json) > o.limit {
			return errTooLong
		}
		if err := member(index); err != nil {
			return err
		}
	}
	o.literal(brackets[1:])
	o.depth--
	return nil
}
