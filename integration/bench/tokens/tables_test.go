//go:build real

package tokens

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// The lines of the page between which the tables go.
const tablesBegin, tablesEnd = "<!-- make bench-tokens writes from here -->\n", "<!-- to here -->\n"

// saved returns, sorted, the percentage of some part of the baseline's cost that each task saves.
func saved(baseline, other mode, part func(cost) int) (percentages []float64) {
	for i, c := range other.costs {
		percentages = append(percentages, 100-100*float64(part(c))/float64(part(baseline.costs[i])))
	}
	slices.Sort(percentages)
	return percentages
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }

// down rounds so that a figure just short of its target does not read as the target.
func down(percentage float64) float64 { return math.Floor(percentage*10) / 10 }

func tables(list, search, code mode) string {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(message.NewPrinter(language.English).Sprintf(format, args...) + "\n")
	}
	line("\n| Task | `list` | Of that, results | `search` | `code` | Of that, searches + code + results | Saved by `code` |\n|---|--:|--:|--:|--:|--:|--:|")
	for i, task := range tasks() {
		whole, c := list.costs[i].total(), code.costs[i]
		line("| %s | %d | %d | %d | %d | %d + %d + %d | %.1f%% |", task.question, whole, list.costs[i].results, search.costs[i].total(),
			c.total(), c.searches, c.calls, c.results, down(100-100*float64(c.total())/float64(whole)))
	}

	line("\n| Saved against `list` | `search` | `code` | Target for `code` | |\n|---|--:|--:|--:|---|")
	results := func(c cost) int { return c.results }
	for _, row := range []struct {
		title  string
		part   func(cost) int
		of     func([]float64) float64
		target float64
	}{
		{"In all, at the median", cost.total, median, 99},
		{"On definitions and searches, at the median", func(c cost) int { return c.definitions + c.searches }, median, math.NaN()},
		{"On results, at the median", results, median, 90},
		{"In all, on the task that saves least", cost.total, slices.Min[[]float64], 0},
	} {
		measured, verdict := row.of(saved(list, code, row.part)), " | "
		if !math.IsNaN(row.target) {
			verdict = message.NewPrinter(language.English).Sprintf("%.0f%% | %s", row.target, map[bool]string{true: "met", false: "**missed**"}[measured >= row.target])
		}
		line("| %s | %.1f%% | %.1f%% | %s |", row.title, down(row.of(saved(list, search, row.part))), down(measured), verdict)
	}

	line("\n| Discovery | Tools listed | Tokens counted for each task | Whole definitions | `attache list` estimates |\n|---|--:|--:|--:|--:|")
	for _, m := range []mode{list, search, code} {
		line("| `%s` | %d | %d | %d | %d (%+.0f%%) |", m.name, m.tools, m.costs[0].definitions, m.counted, m.estimated, 100*float64(m.estimated)/float64(m.counted)-100)
	}
	return out.String() + "\n"
}

func publish(t *testing.T, path, report string) {
	text, err := os.ReadFile(path)
	before, rest, _ := strings.Cut(string(text), tablesBegin)
	_, after, found := strings.Cut(rest, tablesEnd)
	if err != nil || !found {
		t.Fatalf("%s lacks the lines %q and %q (%v)", path, tablesBegin, tablesEnd, err)
	}
	if err := os.WriteFile(path, []byte(before+tablesBegin+report+tablesEnd+after), 0o644); err != nil {
		t.Fatal(err)
	}
}
