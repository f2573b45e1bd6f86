// Package secret keeps known secret values out of errors, logs, traces and recordings.
package secret

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Shorter values, such as "1" or "on", occur by chance in any text, and hiding them would only garble it.
const minLength = 4

// plainWords are settings that the environment often holds. They keep nothing secret, and hiding
// them would garble names, or break a message in which the protocol itself uses the word.
var plainWords = strings.Fields(`true false none null auto default json text http https localhost
	debug info notice warn warning error local test stage staging prod production development`)

// Set is secret values, each with the text that stands in for it. The zero value is empty, and
// a nil Set hides nothing. It is safe for concurrent use.
type Set struct {
	// Parent's secrets are hidden too: a call's set extends its file's.
	Parent *Set

	mu       sync.Mutex
	secrets  []pair
	included []*Set
	forms    []pair // built on first use, since most calls never fail
}

type pair struct{ value, placeholder string }

// Add makes placeholder stand in for value.
func (s *Set) Add(value, placeholder string) {
	if len(value) < minLength || slices.ContainsFunc(plainWords, func(word string) bool { return strings.EqualFold(word, value) }) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if secret := (pair{value, placeholder}); !slices.Contains(s.secrets, secret) {
		s.secrets, s.forms = append(s.secrets, secret), nil
	}
}

// Include has s also hide what another set holds, now or later, but for that of its Parent.
func (s *Set) Include(other *Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if other != s.Parent && !slices.Contains(s.included, other) {
		s.included = append(s.included, other)
	}
}

// Reveal stops hiding the values that are part of a text which is published anyway.
func (s *Set) Reveal(public string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secrets, s.forms = slices.DeleteFunc(s.secrets, func(secret pair) bool { return strings.Contains(public, secret.value) }), nil
}

// match is the next place where a text holds one form of a secret.
type match struct {
	pair
	at int
}

// Hide returns text with each secret replaced by its placeholder, whether the secret stands
// plain, percent-encoded, JSON-escaped or in base64.
//
// Every secret is looked for in the text as given. Were they replaced in turn, one that overlaps
// another, such as a token of the caller's choosing, would leave the rest of that one showing.
func (s *Set) Hide(text string) string {
	return s.Replace(text, func(_, placeholder string) string { return placeholder })
}

// Replace is Hide for a caller that chooses what stands in for each stretch of text that is found.
func (s *Set) Replace(text string, with func(found, placeholder string) string) string {
	var matches []match
	for set := s; set != nil; set = set.Parent {
		matches = set.appendMatches(matches, text)
	}
	if matches == nil {
		return text
	}
	var hidden strings.Builder
	done := 0
	for len(matches) > 0 {
		first := earliest(matches)
		m := &matches[first]
		end := m.at + len(m.value)
		if end > done {
			hidden.WriteString(text[done:max(done, m.at)])
			hidden.WriteString(with(text[max(done, m.at):end], m.placeholder))
			done = end
		}
		if next := strings.Index(text[end:], m.value); next >= 0 {
			m.at = end + next
		} else {
			matches = slices.Delete(matches, first, first+1)
		}
	}
	return hidden.String() + text[done:]
}

func (s *Set) appendMatches(matches []match, text string) []match {
	forms, included := s.current()
	for _, form := range forms {
		if at := strings.Index(text, form.value); at >= 0 {
			matches = append(matches, match{form, at})
		}
	}
	for _, other := range included {
		matches = other.appendMatches(matches, text)
	}
	return matches
}

// earliest returns the index of the match that begins first, and of those the longest.
func earliest(matches []match) (first int) {
	for i, m := range matches {
		if best := matches[first]; m.at < best.at || m.at == best.at && len(m.value) > len(best.value) {
			first = i
		}
	}
	return first
}

// HideJSON applies Hide to every string of a JSON value.
func (s *Set) HideJSON(value []byte) []byte { return rawjson.MapStrings(value, s.Hide) }

func (s *Set) current() (forms []pair, included []*Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forms != nil {
		return s.forms, s.included
	}
	for _, secret := range s.secrets {
		quoted := rawjson.String(secret.value)
		escaped := string(quoted[1 : len(quoted)-1])
		for _, form := range slices.Compact([]string{
			secret.value,
			escaped,
			strings.ReplaceAll(escaped, "/", `\/`),
			url.QueryEscape(secret.value),
			url.PathEscape(secret.value),
			base64.StdEncoding.EncodeToString([]byte(secret.value)),
		}) {
			s.forms = append(s.forms, pair{form, secret.placeholder})
		}
	}
	return s.forms, s.included
}
