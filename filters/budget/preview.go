package budget

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/tokens"
)

// bounds is how much of a value to show: the items of each array, the members of each object, the
// characters of each string, and how deep.
type bounds struct {
	items, members, characters, depth int
	// silent leaves no mark where it cuts, since a mark would change a type or a format.
	silent bool
}

const all = math.MaxInt

// The bounds to try, from the fullest down. A preview gives up items before members, since one
// whole item shows the shape of them all.
var (
	markedBounds = []bounds{
		{items: 10, members: 100, characters: 400, depth: 8},
		{items: 3, members: 100, characters: 200, depth: 6},
		{items: 2, members: 100, characters: 80, depth: 5},
		{items: 1, members: 100, characters: 80, depth: 5},
		{items: 1, members: 100, characters: 40, depth: 3},
		{items: 1, members: 60, characters: 40, depth: 2},
		{items: 1, members: 20, characters: 24, depth: 2},
		{items: 1, members: 20, characters: 24, depth: 1},
		{items: 1, members: 5, characters: 24, depth: 1},
	}
	// A schema may ask for several items, or for whole strings.
	silentBounds = []bounds{
		{10, all, 1024, all, true}, {3, all, 256, all, true}, {1, all, 256, all, true},
		{10, all, all, all, true}, {1, all, all, all, true}, {all, all, 256, all, true}, {0, all, 256, all, true},
	}
)

// preview returns the fullest form of a value that is within the limit, with … wherever it is cut.
func preview(value jsontext.Value, limit int) jsontext.Value {
	if value.Kind() == '"' {
		return rawjson.String(prefix(rawjson.Text(value), limit-2) + "…")
	}
	for _, bounds := range markedBounds {
		if cut := bounds.cut(nil, value, 0); tokens.Within(cut, limit) {
			return cut
		}
	}
	return rawjson.String("… " + sizeOf(value))
}

// prefix returns the beginning of a text that is within the limit once it is written as a JSON string.
func prefix(text string, limit int) string {
	for room := limit; ; room = room * 7 / 8 {
		text = tokens.Prefix(text, room)
		if text == "" || tokens.Within(rawjson.String(text), limit) {
			return text
		}
	}
}

// cut appends the value, which stands at depth, within the bounds.
func (b bounds) cut(out []byte, value jsontext.Value, depth int) jsontext.Value {
	switch kind := value.Kind(); {
	case kind == '"' && len(value) > b.characters:
		return rawjson.AppendString(out, b.cutText(rawjson.Text(value)))
	case kind != '[' && kind != '{' || len(value) == len("[]"):
		return append(out, value...)
	case depth >= b.depth:
		return rawjson.AppendString(out, "… "+sizeOf(value))
	case kind == '[':
		return b.cutArray(append(out, '['), value, depth)
	}
	out = append(out, '{')
	count := 0
	for key, member := range rawjson.Members(value) {
		count++
		if count <= b.members {
			out = b.cut(rawjson.AppendKey(out, key), member, depth+1)
		}
	}
	if count > b.members {
		out = rawjson.AppendString(rawjson.AppendKey(out, "…"), fmt.Sprintf("%d more members", count-b.members))
	}
	return append(out, '}')
}

func (b bounds) cutArray(out []byte, array jsontext.Value, depth int) jsontext.Value {
	count := 0
	for _, item := range rawjson.Elements(array) {
		count++
		if count <= b.items {
			out = b.cut(rawjson.AppendComma(out), item, depth+1)
		}
	}
	if count > b.items && !b.silent {
		out = rawjson.AppendString(rawjson.AppendComma(out), fmt.Sprintf("… %d more items", count-b.items))
	}
	return append(out, ']')
}

func (b bounds) cutText(text string) string {
	head := fmt.Sprintf("%.*s", b.characters, text)
	switch {
	case len(head) == len(text):
		return text
	case !b.silent:
		return fmt.Sprintf("%s… %d more characters", head, utf8.RuneCountInString(text[len(head):]))
	}
	// Base64 survives a cut at a multiple of four, and a URI any cut outside an escape.
	if escape := strings.LastIndexByte(head, '%'); escape >= len(head)-2 {
		return head[:escape]
	}
	return head
}

func sizeOf(value jsontext.Value) string {
	switch value.Kind() {
	case '[':
		return fmt.Sprintf("array of %d items", len(rawjson.SplitArray(value)))
	case '{':
		return fmt.Sprintf("object of %d members", len(rawjson.Split(value)))
	case '"':
		return fmt.Sprintf("text of %d characters", utf8.RuneCountInString(rawjson.Text(value)))
	}
	return fmt.Sprintf("%d bytes", len(value))
}
