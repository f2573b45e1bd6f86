package config

import (
	"regexp"
	"strings"
)

// textKind says what will read a string, and so how dollar signs in it are treated.
type textKind bool

const (
	plainText    textKind = false
	templateText textKind = true
)

var (
	envPlaceholder = regexp.MustCompile(`(?s)^\$\{env\.([A-Za-z_][A-Za-z0-9_]*)(:-.*)?\}$`)
	dollarsAtBrace = regexp.MustCompile(`\$+\{`)
)

// EscapeText returns what to write, under a key that is not a template, to mean exactly text.
// There, dollar signs are special only right before a brace, so that "$$$" and "pa$$word" are safe.
func EscapeText(text string) string {
	return dollarsAtBrace.ReplaceAllStringFunc(text, EscapeTemplate)
}

// EscapeTemplate returns the template that gives exactly text.
func EscapeTemplate(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// expand puts env and file values in place. One that is missing stays, as literal text.
func (d *decoder) expand(text string, kind textKind, pos Pos) string {
	if d.literal || !strings.Contains(text, "${") {
		return text
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text
		}
		lead := strings.TrimRight(before, "$")
		dollars := len(before) - len(lead) + 1
		out.WriteString(lead)
		out.WriteString(kind.escape(strings.Repeat("$", dollars/2)))
		end := 0
		switch {
		case dollars%2 == 0:
			out.WriteString("{")
		case strings.HasPrefix(after, "env.") || strings.HasPrefix(after, "file:"):
			end = strings.IndexByte(after, '}') + 1
			if end == 0 {
				end = len(after)
			}
			out.WriteString(kind.escape(d.lookUp("${"+after[:end], pos)))
		default:
			if kind == templateText {
				end = expressionEnd(after)
			}
			out.WriteString("${" + after[:end])
		}
		text = after[end:]
	}
}

func (k textKind) escape(text string) string {
	if k == templateText {
		return EscapeTemplate(text)
	}
	return text
}

// expressionEnd returns the offset just past the brace that closes a template's placeholder.
// Nothing is put in before it: there a value would be read as CEL.
func expressionEnd(text string) int {
	depth, quote := 1, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case c == '}':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// lookUp returns the value of one placeholder, or the placeholder where it has none.
func (d *decoder) lookUp(placeholder string, pos Pos) string {
	l := d.loader
	if path, ok := strings.CutPrefix(placeholder, "${file:"); ok && len(path) > 1 && strings.HasSuffix(path, "}") && !strings.Contains(path, "${") {
		data, err := l.contents(d.resolve(strings.TrimSuffix(path, "}"), pos).Value)
		if err != nil {
			return l.missing(placeholder, pos, "cannot read %s: %v", placeholder, err)
		}
		return d.secret(strings.TrimSpace(strings.TrimPrefix(string(data), byteOrderMark)), placeholder)
	}
	match := envPlaceholder.FindStringSubmatch(placeholder)
	if match == nil || strings.Contains(match[2], "${") {
		l.problems.Errorf(pos, "%s is not valid; expected ${env.NAME}, ${env.NAME:-default} or ${file:PATH}, and none inside another", placeholder)
		return l.unresolved(placeholder)
	}
	name := match[1]
	value, set := l.options.LookupEnv(name)
	if fallback, has := strings.CutPrefix(match[2], ":-"); has && value == "" {
		return fallback
	}
	if !set {
		return l.missing(placeholder, pos, "the environment variable %s is not set", name)
	}
	return d.secret(value, "${env."+name+"}")
}

func (d *decoder) secret(value, placeholder string) string {
	d.loader.addSecret(d.secrets, value, placeholder)
	return value
}

func (l *loader) missing(placeholder string, pos Pos, format string, args ...any) string {
	if l.options.Offline {
		l.problems.Warnf(pos, format, args...)
	} else {
		l.problems.Errorf(pos, format, args...)
	}
	return l.unresolved(placeholder)
}

func (l *loader) unresolved(placeholder string) string {
	l.absent.Store(placeholder, true)
	return placeholder
}

var anyPlaceholder = regexp.MustCompile(`\$\{(env\.|file:)[^}]*\}?`)

func (l *loader) isUnresolved(text string) bool {
	if !strings.Contains(text, "${") {
		return false
	}
	for _, placeholder := range anyPlaceholder.FindAllString(text, -1) {
		if _, ok := l.absent.Load(placeholder); ok {
			return true
		}
	}
	return false
}

// Unresolved reports whether text, or a template's source, still holds an env or file placeholder
// that had no value. That has been reported, so a check of the text's form should pass over it.
func (t *Tree) Unresolved(text string) bool { return t.loader != nil && t.loader.isUnresolved(text) }

// Getenv returns what ${env.NAME} would put in at pos, and likewise keeps it secret or reports it missing.
func (t *Tree) Getenv(name string, pos Pos) string {
	return (&decoder{Document: &Document{loader: t.loader}}).lookUp("${env."+name+"}", pos)
}
