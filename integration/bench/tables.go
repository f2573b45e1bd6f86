package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// english groups digits.
var english = message.NewPrinter(language.English)

// format gives the median, then the lowest and the highest.
func (s series) format(verb string) string {
	return english.Sprintf(verb+" ("+verb+"–"+verb+")", s.median(), slices.Min(s), slices.Max(s))
}

// tables returns the results as Markdown.
func (r *results) tables() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\nMeasured on %s: %s.\nEach figure is the median of %s, with the lowest and the highest in brackets.\n\n", r.Date, r.Machine, r.Load)
	row(&out, "Work", "Server", "CPU µs a call", "Envoy's part", "Calls a second", "p50 ms", "p99 ms", "Resident MB")
	out.WriteString("|---|---|--:|--:|--:|--:|--:|--:|\n")
	for _, w := range works {
		title := w.title
		for _, s := range w.servers {
			name := w.name + "/" + s.name
			if r.cpu(name) == nil {
				continue
			}
			row(&out, title, s.title, r.cpu(name).format("%.0f"),
				english.Sprintf("%.0f", r.series(name, func(s sample) float64 { return s.EnvoyCPU }).median()),
				r.series(name, func(s sample) float64 { return s.CallsPerSecond }).format("%.0f"),
				r.series(name, func(s sample) float64 { return s.P50 }).format("%.1f"),
				r.series(name, func(s sample) float64 { return s.P99 }).format("%.0f"),
				r.series(name, func(s sample) float64 { return s.Resident }).format("%.0f"))
			title = ""
		}
	}

	out.WriteString("\nA target bounds a ratio of CPU for a call, taken within each round, unless it names something else.\n\n")
	row(&out, "Target", "At most", "Measured", "")
	out.WriteString("|---|--:|--:|---|\n")
	judge := func(title string, most, measured float64, shown string) {
		verdict := "met"
		if measured > most {
			verdict = "**missed**"
		}
		row(&out, title, fmt.Sprintf("%.3g", most), shown, verdict)
	}
	for _, t := range targets {
		if ratios := r.cpu(t.of).over(r.cpu(t.against)); ratios != nil {
			judge(t.title, t.most, ratios.median(), ratios.format("%.2f"))
		}
	}
	if code, plain := r.cpu("code/attache"), r.cpu("small/attache"); code != nil && plain != nil {
		added := (code.median() - plain.median()) / 1000
		judge("Milliseconds of CPU that run_code adds to a call", 2, added, fmt.Sprintf("%.2f", added))
	}
	p50 := func(s sample) float64 { return s.P50 }
	if own, other := r.series("lone/attache", p50), r.series("lone/sdk", p50); own != nil && other != nil {
		ratios := own.over(other)
		judge(fmt.Sprintf("A lone call's p50 latency (%.2f ms), against the SDK server's (%.2f ms)", own.median(), other.median()), 1, ratios.median(), ratios.format("%.2f"))
	}
	if s := r.Scale; s != nil {
		ratios := series(s.Load10000).over(s.Load1000)
		judge(english.Sprintf("Time to load 10,000 tools (%.0f ms), against 1,000 (%.0f ms)", series(s.Load10000).median(), series(s.Load1000).median()),
			12, ratios.median(), ratios.format("%.1f"))
		judge("The processor's peak resident MB, with 1,000 tools under load", 100, s.PeakResident, fmt.Sprintf("%.0f", s.PeakResident))
		judge("Its KB more for each of 10,000 idle streams", 64, s.PerStream, fmt.Sprintf("%.0f", s.PerStream))
		if now, first := s.Versions[attache.name], s.Versions[release.name]; now != nil && first != nil {
			times := func(title string, most float64, now, first series) {
				ratios := now.over(first)
				judge(english.Sprintf("%s (%.0f ms), against the first release (%.0f ms)", title, now.median(), first.median()), most, ratios.median(), ratios.format("%.2f"))
			}
			size := func(title string, most, now, first float64) {
				judge(english.Sprintf("%s (the first release: %.0f)", title, first), most, now, english.Sprintf("%.0f", now))
			}
			size("Its resident MB with 10,000 tools", 120, now.Resident, first.Resident)
			size("The same, after six reloads", 200, now.Reloaded, first.Reloaded)
			size("Its MB of live heap with 200 upstreams", 25, now.UpstreamsHeap, first.UpstreamsHeap)
			times("Time to load 10,000 tools", 1.0/3, now.Load, first.Load)
			times("Time to reload them after one small file changed", 0.1, now.Reload, first.Reload)
		}
	}
	return out.String() + "\n"
}

func row(out io.Writer, cells ...string) { fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | ")) }
