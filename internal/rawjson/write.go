package rawjson

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendString appends text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString[T ~string | ~[]byte](out []byte, text T) []byte {
	out, _ = jsontext.AppendQuote(out, text) // its only error reports that replacement
	return out
}

// String returns text as a JSON string.
func String(text string) jsontext.Value { return AppendString(make([]byte, 0, len(text)+2), text) }

// AppendComma appends a comma unless out has just opened an object or an array.
func AppendComma(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}

// AppendKey begins the next member of the object that out is in the middle of.
func AppendKey(out []byte, key string) []byte {
	return append(AppendString(AppendComma(out), key), ':')
}

// Array returns the values as a JSON array.
func Array(values ...jsontext.Value) jsontext.Value {
	size := 2
	for _, value := range values {
		size += len(value) + 1
	}
	out := append(make([]byte, 0, size), '[')
	for _, value := range values {
		out = append(AppendComma(out), value...)
	}
	return append(out, ']')
}

// Strings returns the texts as a JSON array.
func Strings(texts []string) jsontext.Value {
	out := []byte{'['}
	for _, text := range texts {
		out = AppendString(AppendComma(out), text)
	}
	return append(out, ']')
}

// Set returns a copy of object with value at path, making the objects on the way where they are
// missing. A nil value removes the member.
func Set(object, value []byte, path ...string) jsontext.Value {
	members := Split(object)
	if len(path) > 1 {
		inner := members.Get(path[0])
		if inner == nil && value == nil {
			return object
		}
		value = Set(inner, value, path[1:]...)
	}
	return members.With(path[0], value).JSON()
}

// MapStrings returns value with every string, keys included, passed through change.
// Where nothing changes it returns value itself.
func MapStrings(value []byte, change func(string) string) jsontext.Value {
	var out []byte
	copied := 0
	for at := 0; at < len(value); at++ {
		if value[at] != '"' {
			continue
		}
		end := stringEnd(value, at)
		text := string(unquote(value[at:end]))
		if changed := change(text); changed != text {
			out = AppendString(append(out, value[copied:at]...), changed)
			copied = end
		}
		at = end - 1
	}
	if out == nil {
		return value
	}
	return append(out, value[copied:]...)
}

// Member is one key of an Object with its raw value.
type Member struct {
	Key   string
	Value jsontext.Value
}

// Object is a JSON object split into members, which can be read and replaced without scanning
// their neighbours again. Its methods never change it.
type Object []Member

// Split returns the members of a JSON object, and none for any other value.
func Split(object []byte) Object {
	var members Object
	for key, value := range Members(object) {
		members = append(members, Member{key, value})
	}
	return members
}

// Get returns the value under key, or nil.
func (o Object) Get(key string) jsontext.Value {
	if at := o.index(key); at >= 0 {
		return o[at].Value
	}
	return nil
}

// With returns a copy that has value under key. A nil value removes the member.
func (o Object) With(key string, value jsontext.Value) Object {
	at := o.index(key)
	switch {
	case at < 0 && value == nil:
		return o
	case at < 0:
		return append(slices.Clip(o), Member{key, value})
	case value == nil:
		return slices.Delete(slices.Clone(o), at, at+1)
	}
	changed := slices.Clone(o)
	changed[at].Value = value
	return changed
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(member Member) bool { return member.Key == key })
}

// Size is close to the length of the encoded object, for sizing a buffer.
func (o Object) Size() int {
	size := 2
	for _, member := range o {
		size += len(member.Key) + len(member.Value) + 4
	}
	return size
}

// AppendMembers appends the members to the object that out is in the middle of, leaving out
// those with a nil value.
func (o Object) AppendMembers(out []byte) []byte {
	for _, member := range o {
		if member.Value != nil {
			out = append(AppendKey(out, member.Key), member.Value...)
		}
	}
	return out
}

// JSON returns the encoded object.
func (o Object) JSON() jsontext.Value {
	return append(o.AppendMembers(append(make([]byte, 0, o.Size()), '{')), '}')
}

// Sorted returns a copy of a value with the keys of every object in order, so that equal values have one
// digest. It leaves numbers alone: RFC 8785 would make two long ids equal. An invalid value stays as it is.
func Sorted(value jsontext.Value) jsontext.Value {
	sorted := value.Clone()
	_ = sorted.Format(jsontext.ReorderRawObjects(true))
	return sorted
}
