package webhook

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/secret"
)

// withSecrets returns a service's answer with the original of each text that it left as it was shown,
// and where it was. Were placeholders filled in anywhere, a caller could write one to be given the secret.
func withSecrets(answer, original jsontext.Value, secrets *secret.Set) jsontext.Value {
	shown := secrets.HideJSON(original)
	if answer.Kind() != original.Kind() || bytes.Equal(shown, original) {
		return answer
	}
	switch answer.Kind() {
	case '{':
		originals := map[string]rawjson.Member{}
		for _, member := range rawjson.Split(original) {
			originals[secrets.Hide(member.Key)] = member
		}
		members := rawjson.Split(answer)
		for i, member := range members {
			if was, found := originals[member.Key]; found {
				members[i] = rawjson.Member{Key: was.Key, Value: withSecrets(member.Value, was.Value, secrets)}
			}
		}
		return members.JSON()
	case '[':
		elements, originals := rawjson.SplitArray(answer), rawjson.SplitArray(original)
		for i := range min(len(elements), len(originals)) {
			elements[i] = withSecrets(elements[i], originals[i], secrets)
		}
		return rawjson.Array(elements...)
	}
	if rawjson.Text(answer) == rawjson.Text(shown) {
		return original
	}
	return answer
}

// hasStrayPlaceholder reports whether a placeholder is left in place of one of the original's secrets.
func hasStrayPlaceholder(restored, original jsontext.Value, secrets *secret.Set) bool {
	var used []string
	rawjson.MapStrings(original, func(text string) string {
		return secrets.Replace(text, func(found, placeholder string) string {
			if !slices.Contains(used, placeholder) {
				used = append(used, placeholder)
			}
			return found
		})
	})
	return slices.ContainsFunc(used, func(placeholder string) bool { return count(restored, placeholder) > count(original, placeholder) })
}

func count(value jsontext.Value, part string) (times int) {
	rawjson.MapStrings(value, func(text string) string {
		times += strings.Count(text, part)
		return text
	})
	return times
}
