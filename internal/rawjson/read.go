// Package rawjson reads and splices JSON without decoding it, so that key order, unknown fields
// and long numbers pass through untouched.
//
// Its input must already be valid: bytes from outside are checked once, where they arrive.
// What it returns shares the input's memory.
package rawjson

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// Members yields the keys and values of an object, and nothing for any other value.
func Members(object []byte) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		eachMember(object, func(key, value []byte) bool { return yield(string(unquote(key)), value) })
	}
}

// Elements yields the indexes and values of an array, and nothing for any other value.
func Elements(array []byte) iter.Seq2[int, jsontext.Value] {
	return func(yield func(int, jsontext.Value) bool) {
		at := skipSeparators(array, 0)
		if at == len(array) || array[at] != '[' {
			return
		}
		at = skipSeparators(array, at+1)
		for index := 0; at < len(array) && array[at] != ']'; index++ {
			end := valueEnd(array, at)
			if !yield(index, array[at:end:end]) {
				return
			}
			at = skipSeparators(array, end)
		}
	}
}

// SplitArray returns what Elements yields.
func SplitArray(array []byte) (elements []jsontext.Value) {
	for _, element := range Elements(array) {
		elements = append(elements, element)
	}
	return elements
}

// Get follows object keys from value. It returns nil where one is missing.
func Get(value []byte, path ...string) jsontext.Value {
	for _, want := range path {
		var found []byte
		eachMember(value, func(key, member []byte) bool {
			if string(unquote(key)) == want {
				found = member
			}
			return found == nil
		})
		value = found
	}
	return value
}

// Text returns the content of the JSON string at path, or "" where there is anything else.
func Text(value []byte, path ...string) string {
	found := Get(value, path...)
	if found.Kind() != '"' {
		return ""
	}
	return string(unquote(bytes.TrimSpace(found)))
}

// Depth returns how deep the objects and arrays in data are nested. It is safe on invalid JSON.
func Depth(data []byte) (deepest int) {
	for at, depth := 0, 0; at < len(data); at++ {
		switch data[at] {
		case '"':
			at = stringEnd(data, at) - 1
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		}
	}
	return deepest
}

func eachMember(object []byte, visit func(key, value []byte) bool) {
	at := skipSeparators(object, 0)
	if at == len(object) || object[at] != '{' {
		return
	}
	for at = skipSeparators(object, at+1); at < len(object) && object[at] == '"'; {
		keyEnd := stringEnd(object, at)
		start := skipSeparators(object, keyEnd)
		end := valueEnd(object, start)
		if !visit(object[at:keyEnd], object[start:end:end]) {
			return
		}
		at = skipSeparators(object, end)
	}
}

func unquote(quoted []byte) []byte {
	if len(quoted) >= 2 && bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // valid input cannot fail
	return text
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func skipSeparators(data []byte, at int) int {
	for at < len(data) && isSeparator(data[at]) {
		at++
	}
	return at
}

// stringEnd returns the offset just past the string that opens at start.
func stringEnd(data []byte, start int) int {
	for at := start + 1; ; at = skipEscapedQuotes(data, at) {
		quote := bytes.IndexByte(data[at:], '"')
		if quote < 0 {
			return len(data)
		}
		at += quote + 1
		escapes := 0
		for data[at-2-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return at
		}
	}
}

// skipEscapedQuotes moves on from one escaped quote past others that follow a lone backslash. A
// string that holds JSON, as most tools' results do, has thousands.
func skipEscapedQuotes(data []byte, at int) int {
	var before word
	for rest := data[at:]; len(rest) >= wordSize; rest, at = rest[wordSize:], at+wordSize {
		w := load(rest)
		backslashes := w.equal('\\')
		afterOne, afterTwo := backslashes<<8|before>>56, backslashes<<16|before>>48
		if w.equal('"')&(afterTwo|^afterOne) != 0 {
			break
		}
		before = backslashes
	}
	return at
}

// valueEnd returns the offset just past the value that begins at start.
func valueEnd(data []byte, start int) int {
	depth := 0
	for at := start; at < len(data); {
		switch c := data[at]; {
		case c == '"':
			at = stringEnd(data, at)
		case c == '{' || c == '[':
			depth++
			at++
			continue
		case depth == 0 && at > start && (c == '}' || c == ']' || isSeparator(c)):
			return at
		case c == '}' || c == ']':
			depth--
			at++
		default:
			at++
			continue
		}
		if depth <= 0 {
			return at
		}
	}
	return len(data)
}
