package resources

import (
	"bytes"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// tokens yields the text of each token of valid JSON, with the decoder just past it.
func tokens(data []byte) iter.Seq2[string, *jsontext.Decoder] {
	return func(yield func(string, *jsontext.Decoder) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
		for {
			token, err := decoder.ReadToken()
			if err != nil || !yield(token.String(), decoder) {
				return
			}
		}
	}
}

// find returns the path to the first key or value that holds text, or else to the whole.
func find(data []byte, text string) []string {
	for token, decoder := range tokens(data) {
		if strings.Contains(token, text) {
			return slices.Collect(decoder.StackPointer().Tokens())
		}
	}
	return nil
}

// pathsByLine returns the path to what stands on each line of indented JSON.
func pathsByLine(data []byte) map[int]jsontext.Pointer {
	paths, line, counted := map[int]jsontext.Pointer{}, 1, int64(0)
	for _, decoder := range tokens(data) {
		line += bytes.Count(data[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()
		if _, known := paths[line]; !known {
			paths[line] = decoder.StackPointer()
		}
	}
	return paths
}

// place writes a path into the part's keys as Kubernetes would.
func (p *part) place(path []string) string {
	var place strings.Builder
	place.WriteString(p.field)
	for _, step := range path {
		if _, err := strconv.Atoi(step); err == nil {
			place.WriteString("[" + step + "]")
		} else {
			place.WriteString("." + step)
		}
	}
	if slices.Contains(p.fromService, place.String()) {
		return serviceField
	}
	return place.String()
}
