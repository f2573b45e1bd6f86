package openapi

import (
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// tokensIn estimates what a model's tokenizer makes of JSON. It errs high, and spares the binary a
// vocabulary of several megabytes. A test holds it against real tokenizers.
func tokensIn(node *yaml.Node) int {
	if node == nil {
		return 0
	}
	count := 1 + tokensOf(node.Value) // one for the punctuation that follows
	for _, child := range node.Content {
		count += tokensIn(child)
	}
	return count
}

// What a character adds, in sixths of a token.
const (
	wholeToken = 6
	perLower   = 1
	perUpper   = 2
	perDigit   = 3
	perByte    = 3 // of a character outside ASCII
)

func tokensOf(text string) int {
	tokens, sixths := 0, 0
	previous := byte(' ')
	for _, c := range []byte(text) {
		switch {
		case c >= utf8.RuneSelf:
			sixths += perByte
		case isLower(c) && (isLower(previous) || isUpper(previous)):
			sixths += perLower
		case isUpper(c) && isUpper(previous):
			sixths += perUpper
		case isDigit(c) && isDigit(previous):
			sixths += perDigit
		case c == ' ' && previous != ' ': // it joins the word that follows
		default:
			tokens, sixths = tokens+1+sixths/wholeToken, 0
		}
		previous = c
	}
	return tokens + sixths/wholeToken
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// clip returns text, or as much of it as makes about so many tokens.
func clip(text string, tokens int) string {
	whole := tokensOf(text)
	if whole <= tokens {
		return text
	}
	end := len(text) * tokens / whole
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}
