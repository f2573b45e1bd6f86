//go:build corpus

package corpus

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// outcome is what became of a document, an operation, a request or a reply. Each has exactly one.
type outcome string

const (
	documentLoaded  outcome = "document: loaded"
	documentEmpty   outcome = "document: refused, since it has no operation"
	documentRefused outcome = "document: FAULT, did not load"
	documentOverCap outcome = "document: FAULT, passed the cap on memory or time"
	documentCrashed outcome = "document: FAULT, crashed"

	operationServed  outcome = "operation: a tool"
	operationSkipped outcome = "operation: skipped" // followed by the reason
	operationLost    outcome = "operation: FAULT, neither a tool nor skipped with a reason"

	toolTooLarge outcome = "tool: FAULT, listed in too many tokens"

	requestValid      outcome = "request: valid, with every value given"
	requestOpaque     outcome = "request: valid but for its body of text or bytes, which arrived unchanged"
	requestUndeclared outcome = "request: valid, less the example's undeclared members, which _meta names"
	requestUnjudged   outcome = "request: has every value given, but the validator cannot decode a part"
	requestUnreadable outcome = "request: not made, since the validator cannot read the document"
	requestNoValues   outcome = "request: not made, for want of a valid example or simple value"
	requestMisspelt   outcome = "request: refused, since the example misspells a member that its schema declares"
	requestRefused    outcome = "request: FAULT, valid arguments were refused"
	requestInvalid    outcome = "request: FAULT, the validator rejects it"
	requestAltered    outcome = "request: FAULT, a value is missing or changed"

	replyWhole      outcome = "reply: the example came back whole"
	replyNoExample  outcome = "reply: no example"
	replyFailed     outcome = "reply: FAULT, a success became an error"
	replyAltered    outcome = "reply: FAULT, the example came back changed"
	replyOffSchema  outcome = "reply: FAULT, violates the listed output schema"
	exampleUsed     outcome = "example of an argument: used"
	exampleRejected outcome = "example of an argument: invalid by its own document, so not used"
)

func (o outcome) isFault() bool { return strings.Contains(string(o), "FAULT") }

// result is all that was found of one document.
type result struct {
	Name       string
	Operations int
	// LoadCPU and TotalCPU are in seconds.
	LoadCPU, TotalCPU float64
	LoadMiB           int
	// MostTokens is those of the largest tool, or 0 where all are small.
	Tools, ListBytes, MostTokens int
	Counts                       map[outcome]int
	// Details holds the first few cases of each outcome that needs explaining.
	Details map[outcome][]string
}

func (r *result) count(o outcome) {
	if r.Counts == nil {
		r.Counts, r.Details = map[outcome]int{}, map[outcome][]string{}
	}
	r.Counts[o]++
}

func (r *result) add(o outcome, where, detail string) {
	const kept = 5
	r.count(o)
	if detail != "" && len(r.Details[o]) < kept {
		r.Details[o] = append(r.Details[o], strings.ToValidUTF8(fmt.Sprintf("%s: %.1500s", where, detail), "?"))
	}
}

// report prints the figures, and fails the test for each fault.
func report(t *testing.T, all []*result) {
	counts, documents := map[outcome]int{}, map[outcome]int{}
	operations, loadCPU, totalCPU := 0, 0.0, 0.0
	for _, r := range all {
		operations, loadCPU, totalCPU = operations+r.Operations, loadCPU+r.LoadCPU, totalCPU+r.TotalCPU
		for _, o := range slices.Sorted(maps.Keys(r.Counts)) {
			counts[o] += r.Counts[o]
			documents[o]++
			if o.isFault() {
				t.Errorf("%s: %s (%d), such as %s", r.Name, o, r.Counts[o], r.Details[o][0])
			}
		}
	}
	var table strings.Builder
	fmt.Fprintf(&table, "\n%8s %9s\n", "count", "documents")
	for _, o := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&table, "%8d %9d  %s\n", counts[o], documents[o], o)
	}
	slowest := slices.MaxFunc(all, func(a, b *result) int { return cmp.Compare(a.LoadCPU, b.LoadCPU) })
	largest := slices.MaxFunc(all, func(a, b *result) int { return cmp.Compare(a.LoadMiB, b.LoadMiB) })
	longest := slices.MaxFunc(all, func(a, b *result) int { return cmp.Compare(a.MostTokens, b.MostTokens) })
	fmt.Fprintf(&table, "The longest tool has %d tokens, in %s.\n", longest.MostTokens, longest.Name)
	share := float64(counts[operationServed]) / float64(operations)
	t.Logf("%s%.3f%% of %d operations in %d documents are tools.\nThe slowest load is %s, %.1f s of CPU; the largest is %s, %d MiB.\nLoading took %.0f s of CPU, and the whole check %.0f s.",
		&table, 100*share, operations, len(all), slowest.Name, slowest.LoadCPU, largest.Name, largest.LoadMiB, loadCPU, totalCPU)
	if share < leastShareOfTools {
		t.Errorf("fewer than %.1f%% of the operations are tools", 100*leastShareOfTools)
	}
}
