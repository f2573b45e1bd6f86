package rawjson

import "github.com/go-json-experiment/json/jsontext"

// Cursor walks nested JSON in one pass. Members and Elements are simpler, but they find the end of
// each value before its inside can be read, and so scan a document once for each level.
type Cursor struct {
	Data []byte
	At   int
}

// Peek moves to the next value, key or closing bracket, and returns its first byte, or 0 at the end.
func (c *Cursor) Peek() byte {
	c.At = skipSeparators(c.Data, c.At)
	if c.At == len(c.Data) {
		return 0
	}
	return c.Data[c.At]
}

// Enter steps inside the object or array that comes next.
func (c *Cursor) Enter() { c.At = skipSeparators(c.Data, c.At) + 1 }

// More reports whether the object or array has another member. If not, it steps outside.
func (c *Cursor) More() bool {
	next := c.Peek()
	if next == '}' || next == ']' {
		c.At++
		return false
	}
	return next != 0
}

// Value steps over the next value, and returns it.
func (c *Cursor) Value() jsontext.Value {
	start := skipSeparators(c.Data, c.At)
	c.At = valueEnd(c.Data, start)
	return c.Data[start:c.At:c.At]
}

// Text steps over the next string or key, and returns it as written and as text.
func (c *Cursor) Text() (quoted jsontext.Value, text []byte) {
	start := skipSeparators(c.Data, c.At)
	c.At = stringEnd(c.Data, start)
	quoted = c.Data[start:c.At:c.At]
	return quoted, unquote(quoted)
}
