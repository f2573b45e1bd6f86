package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// MetaIgnored is the member of a result's _meta that names the arguments which had no effect.
const MetaIgnored = "attache/ignoredArguments"

// A result names at most this many ignored arguments, each in at most this many characters.
const (
	maxIgnored    = 20
	maxNameLength = 80
)

// Use is what a tool does with its arguments.
type Use struct {
	// Strict turns fitting off.
	Strict bool
	// FillDefaults has the schema's defaults stand in for absent arguments.
	FillDefaults bool
	// Reads are the arguments that the tool reads by name, declared or not. ReadsAll is set where it
	// also takes them as a whole, so that none is known to be ignored.
	Reads    []string
	ReadsAll bool
}

// Input prepares the arguments of one tool, whether it is declared, imported or proxied.
type Input struct {
	schema *Schema
	use    Use
	// names are the arguments that the schema declares or the tool reads, sorted.
	names []string
	// patterns match the names of further arguments, and open is set where any name is welcome.
	patterns []func(string) bool
	open     bool
}

// Input returns the input of a tool that has this schema, which may be nil.
func (s *Schema) Input(use Use) *Input {
	in := &Input{schema: s, use: use, names: slices.Concat(s.Names(), use.Reads)}
	if s.Known() {
		for _, part := range alongside(s.root.schema, true) {
			for pattern := range part.PatternProperties {
				in.patterns = append(in.patterns, pattern.MatchString)
			}
			in.open = in.open || use.ReadsAll && part.AdditionalProperties != nil && part.AdditionalProperties != false
		}
	}
	slices.Sort(in.names)
	in.names = slices.Compact(in.names)
	return in
}

// Prepare returns a call's arguments fitted and with their defaults, or refuses them as invalid.
func (in *Input) Prepare(ctx context.Context, r *compose.Request) (jsontext.Value, error) {
	done, err := in.awaitTurn(ctx, r)
	if err != nil {
		return nil, err
	}
	defer done()
	args, err := in.read(r.Args)
	if err == nil && in.use.FillDefaults {
		if args, err = in.schema.FillDefaults(args); err != nil {
			err = fmt.Errorf("with their defaults they are %w", err)
		}
	}
	if err == nil {
		err = in.schema.Validate(args)
	}
	return args, invalid(err)
}

// PrepareProxied returns the Prepare of a tool that an upstream lists, and will itself validate. The
// schema is compiled at the first call. If it does not compile, arguments pass as they are.
func PrepareProxied(definition jsontext.Value, strict bool) func(context.Context, *compose.Request) (jsontext.Value, error) {
	input := sync.OnceValue(func() *Input {
		compiled, _ := compile(rawjson.Get(definition, "inputSchema"))
		return compiled.Input(Use{Strict: strict, ReadsAll: true})
	})
	return func(ctx context.Context, r *compose.Request) (jsontext.Value, error) {
		done, err := input().awaitTurn(ctx, r)
		if err != nil {
			return nil, err
		}
		defer done()
		args, err := input().read(r.Args)
		return args, invalid(err)
	}
}

// awaitTurn has arguments that may be costly to check take turns with other callers' work.
func (in *Input) awaitTurn(ctx context.Context, r *compose.Request) (done func(), err error) {
	if r.Call != nil && (len(r.Args) >= compose.LargeInput || in.schema.Known() && in.schema.backtracks) {
		return r.Budget.Compute(ctx)
	}
	return func() {}, nil
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return compose.Invalidf("invalid arguments: %v", err)
}

// read fits the arguments, and refuses one that looks like a slip for another that is absent.
func (in *Input) read(args jsontext.Value) (_ jsontext.Value, err error) {
	if !in.use.Strict {
		if args, err = in.schema.Fit(args); err != nil {
			return nil, err
		}
	}
	if in.open {
		return args, nil
	}
	unknown, err := in.unknown(args)
	if unknown == nil || err != nil {
		return args, err
	}
	absent := slices.Clone(in.names)
	for name := range rawjson.Members(args) {
		if at, found := slices.BinarySearch(absent, name); found {
			absent = slices.Delete(absent, at, at+1)
		}
	}
	if given, meant := findNearMiss(unknown, absent); meant != "" {
		return nil, fmt.Errorf("%.*q is not an argument; did you mean %q?", maxNameLength, given, meant)
	}
	return args, nil
}

// unknown returns the names in args that the schema does not declare and the tool does not read.
func (in *Input) unknown(args jsontext.Value) (names []string, err error) {
	defer recoverSlowPattern(&err)
	for name := range rawjson.Members(args) {
		_, known := slices.BinarySearch(in.names, name)
		if !known && !slices.ContainsFunc(in.patterns, func(matches func(string) bool) bool { return matches(name) }) {
			names = append(names, name)
		}
	}
	return names, nil
}

// NoteIgnored returns the result with the names of the arguments that had no effect in its _meta.
// A tool without a schema takes any object, so it names none.
func (in *Input) NoteIgnored(result *compose.Result, args jsontext.Value) *compose.Result {
	if in.use.ReadsAll || !in.schema.Known() {
		return result
	}
	ignored, _ := in.unknown(args) // Prepare has matched the same patterns in time
	if ignored == nil {
		return result
	}
	ignored = ignored[:min(len(ignored), maxIgnored)]
	for i, name := range ignored {
		ignored[i] = fmt.Sprintf("%.*s", maxNameLength, name)
	}
	return result.With("_meta", rawjson.Set(result.Members.Get("_meta"), rawjson.Strings(ignored), MetaIgnored))
}

var separators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "", "$", "", "[]", "")

// findNearMiss returns the first given name that is a near miss of an absent one, and that name.
func findNearMiss(given, absent []string) (slip, meant string) {
	letters := func(name string) string { return separators.Replace(strings.ToLower(name)) }
	wanted := make([]string, len(absent))
	for i, name := range absent {
		wanted[i] = letters(name)
	}
	for _, name := range given {
		written := letters(name)
		at := slices.Index(wanted, written)
		if at < 0 {
			at = slices.IndexFunc(wanted, func(want string) bool { return isTypo(written, want) })
		}
		if at >= 0 {
			return name, absent[at]
		}
	}
	return "", ""
}

// shortName is the length up to which one letter makes another word, not a typo.
const shortName = 3

// isTypo reports whether two names differ by a plural, or by one letter that is added, changed or
// swapped with the next. Two edits would take max_price for min_price.
func isTypo(a, b string) bool {
	if len(a) < len(b) {
		a, b = b, a
	}
	same := 0
	for same < len(b) && a[same] == b[same] {
		same++
	}
	isShort := len(a) <= shortName
	a, b = a[same:], b[same:]
	switch {
	case b == "" && (a == "s" || a == "es") || b == "y" && a == "ies":
		return same > 1
	case isShort || a == "":
		return false
	case len(a) != len(b):
		return a[1:] == b
	}
	return a[1:] == b[1:] || a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
}
