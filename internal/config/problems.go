package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"github.com/attache-mcp/attache/internal/secret"
)

// Problem is one fault in a user's file.
type Problem struct {
	Pos     Pos
	Message string
	Warning bool
}

// String returns the problem as a compiler would print it.
func (p Problem) String() string {
	if p.Warning {
		return fmt.Sprintf("%s: warning: %s", p.Pos, p.Message)
	}
	return fmt.Sprintf("%s: %s", p.Pos, p.Message)
}

// Problems collects faults, so that one run reports all of them: whatever parses or compiles
// part of a file reports here and carries on. The zero value is ready, and safe for concurrent use.
type Problems struct {
	mu      sync.Mutex
	found   []Problem
	failed  bool
	secrets *secret.Set
}

// Errorf reports a fault that stops the file from being served.
func (p *Problems) Errorf(pos Pos, format string, args ...any) {
	p.add(Problem{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

// Warnf reports something that is allowed but probably not meant.
func (p *Problems) Warnf(pos Pos, format string, args ...any) {
	p.add(Problem{Pos: pos, Message: fmt.Sprintf(format, args...), Warning: true})
}

func (p *Problems) add(problem Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.found = append(p.found, problem)
	p.failed = p.failed || !problem.Warning
}

// Failed reports whether any problem is an error.
func (p *Problems) Failed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed
}

// All returns the problems in file order. One reached twice, as through an anchor, appears once.
func (p *Problems) All() []Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := slices.Clone(p.found)
	for i := range all {
		all[i].Message = p.secrets.Hide(all[i].Message)
	}
	return slices.Compact(slices.SortedFunc(slices.Values(all), func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.Pos.File, b.Pos.File),
			cmp.Compare(a.Pos.Line, b.Pos.Line),
			cmp.Compare(a.Pos.Column, b.Pos.Column),
			cmp.Compare(a.Message, b.Message),
		)
	}))
}

// Suggest returns `; did you mean "x"?` for the candidate that word is a near miss of, or nothing.
func Suggest(word string, candidates []string) string {
	if best := Nearest(word, candidates); best != "" {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}

// Nearest returns the candidate that word is a near miss of, or nothing.
func Nearest(word string, candidates []string) string {
	best, least := "", min(len(word)/3+2, len(word), 5)
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
