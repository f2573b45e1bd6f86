package console

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// duration prints with as many digits as are worth reading.
type duration time.Duration

func (d duration) String() string {
	switch exact := time.Duration(d); {
	case exact < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", exact.Seconds()*1000)
	case exact < time.Second:
		return fmt.Sprintf("%d ms", exact.Milliseconds())
	default:
		return fmt.Sprintf("%.1f s", exact.Seconds())
	}
}

// outcome is how a call ended.
type outcome compose.Outcome

// Tone returns the class that colours the outcome.
func (o outcome) Tone() string {
	switch compose.Outcome(o) {
	case compose.OutcomeOK:
		return "ok"
	case compose.OutcomeError, compose.OutcomeTimeout:
		return "error"
	}
	return "warn"
}

// clip returns about the first limit bytes of text. What it cuts off is not kept alive.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// indented lays JSON out, and spells out the characters that would hide or reorder its text.
func indented(value jsontext.Value) string {
	laidOut := value.Clone()
	if laidOut.Indent(jsontext.WithIndent("  ")) != nil {
		return display.Text(string(value))
	}
	return display.JSON(laidOut)
}

// readable is indented, except that a string is shown as its text.
func readable(value jsontext.Value) string {
	if value.Kind() == '"' && value.IsValid() {
		return display.Text(rawjson.Text(value))
	}
	return indented(value)
}

// containsAll reports whether text has each of the words, which are in lower case.
func containsAll(text string, words []string) bool {
	text = strings.ToLower(text)
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// maxWords bounds the work of one search.
const maxWords = 16

func wordsOf(query string) []string {
	words := strings.Fields(strings.ToLower(query))
	return words[:min(len(words), maxWords)]
}

// linkWith returns the link to the same page with one parameter changed, from its first page.
func linkWith(page *url.URL, name, value string) string {
	query := page.Query()
	query.Del("page")
	query.Set(name, value)
	if value == "" {
		query.Del(name)
	}
	return strings.TrimSuffix(page.Path+"?"+query.Encode(), "?")
}

// tab is one of the links that choose what a page shows.
type tab struct {
	Title, Link string
	Current     bool
}

const pageSize = 50

// pager says which part of a long list is shown.
type pager struct {
	First, Last, Total int
	Previous, Next     string
}

// paginate returns the part of all that the URL asks for, or the nearest that there is.
func paginate[T any](page *url.URL, all []T) ([]T, pager) {
	number, _ := strconv.Atoi(page.Query().Get("page"))
	number = max(min(number, (len(all)+pageSize-1)/pageSize), 1)
	from, to := (number-1)*pageSize, min(number*pageSize, len(all))
	at := pager{First: from + 1, Last: to, Total: len(all)}
	if from > 0 {
		at.Previous = linkWith(page, "page", strconv.Itoa(number-1))
	}
	if to < len(all) {
		at.Next = linkWith(page, "page", strconv.Itoa(number+1))
	}
	return all[from:to], at
}
