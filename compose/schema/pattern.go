package schema

import (
	"errors"
	"regexp"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A pattern that backtracks may take matchTimeout on one string. No more matches begin once a
// value has taken checkTimeout.
const (
	matchTimeout = 250 * time.Millisecond
	checkTimeout = time.Second
)

var errSlowPattern = errors.New("matching a pattern took too long")

// compilePattern prefers RE2, which matches in linear time. JSON Schema asks for ECMAScript's
// Unicode mode, but many published patterns have escapes that only its older mode allows.
func compilePattern(text string) (jsonschema.Regexp, error) {
	if linear, err := regexp.Compile(text); err == nil {
		return linear, nil
	}
	compiled, err := regexp2.Compile(text, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		compiled, err = regexp2.Compile(text, regexp2.ECMAScript)
	}
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = matchTimeout
	return backtracking{compiled}, nil
}

type backtracking struct{ *regexp2.Regexp }

// MatchString panics at its limits, since the library's interface has no error, and "no match"
// would pass a value under `not`. Each way into the package defers recoverSlowPattern.
func (b backtracking) MatchString(text string) bool {
	matches, err := b.Regexp.MatchString(text)
	if err != nil {
		panic(errSlowPattern)
	}
	return matches
}

func recoverSlowPattern(err *error) {
	switch cause := recover(); cause {
	case nil:
	case errSlowPattern:
		*err = errSlowPattern
	default:
		panic(cause)
	}
}
