// Package tokens estimates how much of a model's context a text takes. It cuts the text as
// tokenizers do before they look anything up, and so spares the binary a vocabulary of megabytes.
package tokens

import (
	"sort"
	"unicode/utf8"
)

// What each part of a text costs, in sixteenths of a token. They were fitted to o200k_base.
const (
	whole = 16

	leadingMark  = 7 // a lone mark often joins the word after it, as in _id
	perCapital   = 3
	perLateChar  = 6  // of a word longer than longWord
	randomPiece  = 20 // a short piece in a run of letters is more likely base64 than camelCase
	perLateMark  = 7  // of a run longer than three
	perLateSpace = 1

	longWord = 14
)

// perRune is the cost of a character outside ASCII, by its length in UTF-8.
var perRune = [...]int{2: 2, 3: 11, 4: 24}

// mostBytes is more than an estimated token ever holds.
const mostBytes = 17

// Text is a string or its bytes.
type Text interface{ ~string | ~[]byte }

// Estimate returns about how many tokens the text has.
func Estimate[T Text](text T) int {
	total := 0
	for at := 0; at < len(text); {
		var cost int
		at, cost = piece(text, at)
		total += cost
	}
	return (total + whole - 1) / whole
}

// Within reports whether Estimate is at most limit, in a time that depends on the limit alone.
func Within[T Text](text T, limit int) bool {
	return Left(text, limit) >= 0
}

// Left returns what Estimate leaves of limit. It is negative for a text that is not Within it.
func Left[T Text](text T, limit int) int {
	if len(text)/mostBytes > limit {
		return -1
	}
	return limit - Estimate(text)
}

// Prefix returns as much of the text as is within the limit, in whole characters.
func Prefix(text string, limit int) string {
	if Within(text, limit) {
		return text
	}
	end := sort.Search(min(len(text)-1, max(limit, 0)*mostBytes), func(n int) bool { return !Within(text[:n+1], limit) })
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// piece returns the end and the cost of the piece that begins at start.
func piece[T Text](text T, start int) (end, cost int) {
	first, next := classAt(text, start), classAt(text, start+1)
	switch {
	case first&letter != 0:
		end, cost = word(text, start)
		if first == upper && end-start <= 3 && classAt(text, start-1)&letter != 0 {
			cost += randomPiece
		}
		return end, cost
	case first == digit:
		end = skip(text, start, digit)
		return end, (end - start + 2) / 3 * whole
	case first == space && next&letter != 0:
		return word(text, start+1)
	case first == mark && next&letter != 0:
		end, cost = word(text, start+1)
		return end, cost + leadingMark
	case first == mark || first == space && next == mark:
		end = skip(text, start+1, mark)
		last := skip(text, end, newline)
		return last, whole + max(end-start-3, 0)*perLateMark + (last-end)*perLateSpace
	}
	end = skip(text, start, first)
	if first == space && end-start > 1 && end < len(text) {
		end-- // the last space belongs to what follows
	}
	return end, whole + (end-start-1)*perLateSpace
}

// word takes capitals, and then whatever other letters follow them.
func word[T Text](text T, start int) (end, cost int) {
	capitals := skip(text, start, upper)
	end = skip(text, capitals, lower)
	cost = whole + max(capitals-start-1, 0)*perCapital
	ascii := capitals - start
	for at := capitals; at < end; at++ {
		switch c := text[at]; {
		case c < utf8.RuneSelf:
			ascii++
		case c >= 0xf0:
			cost += perRune[4]
		case c >= 0xe0:
			cost += perRune[3]
		case c >= 0xc0:
			cost += perRune[2]
		}
	}
	return end, cost + max(ascii-longWord, 0)*perLateChar
}

type class uint8

const (
	lower class = 1 << iota // which includes everything outside ASCII
	upper
	digit
	space
	newline
	mark

	letter = lower | upper
)

var classes = func() (all [256]class) {
	for c := range all {
		switch {
		case c >= utf8.RuneSelf || 'a' <= c && c <= 'z':
			all[c] = lower
		case 'A' <= c && c <= 'Z':
			all[c] = upper
		case '0' <= c && c <= '9':
			all[c] = digit
		case c == ' ' || c == '\t':
			all[c] = space
		case c == '\n' || c == '\r':
			all[c] = newline
		default:
			all[c] = mark
		}
	}
	return all
}()

func classAt[T Text](text T, at int) class {
	if at < 0 || at >= len(text) {
		return 0
	}
	return classes[text[at]]
}

func skip[T Text](text T, at int, of class) int {
	for at < len(text) && classes[text[at]] == of {
		at++
	}
	return at
}
