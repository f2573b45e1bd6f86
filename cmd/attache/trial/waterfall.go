package trial

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/secret"
)

const (
	barWidth   = 24
	labelWidth = 100
)

// Waterfall gathers a call's events, to draw them against time.
type Waterfall struct {
	mu     sync.Mutex
	events []compose.Event
}

// Add is for compose.Call.Trace.
func (w *Waterfall) Add(event compose.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

// Draw writes a row for each event: when it began, a bar for how long it lasted, and what it was.
func (w *Waterfall) Draw(out io.Writer, palette display.Palette, secrets *secret.Set) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.events) == 0 {
		return
	}
	events := InOrder(w.events)
	start := slices.MinFunc(events, func(a, b compose.Event) int { return a.Time.Compare(b.Time) }).Time
	whole := time.Duration(1)
	for _, event := range events {
		whole = max(whole, event.Time.Add(event.Took).Sub(start))
	}
	// Secrets go before the text is cut, or a cut one would no longer be recognised.
	safe := func(text string) string { return display.Line(secrets.Hide(text), labelWidth) }
	for _, event := range events {
		from := min(int(event.Time.Sub(start)*barWidth/whole), barWidth-1)
		length := min(max(int(event.Took*barWidth/whole), 1), barWidth-from)
		colour, mark, label := describe(event, safe)
		bar := strings.Repeat(" ", from) + palette.Paint(colour, strings.Repeat(mark, length)) + strings.Repeat(" ", barWidth-from-length)
		indent := strings.Repeat("  ", Depth(event))
		fmt.Fprintf(out, "%9s │%s│ %s%s\n", milliseconds(event.Took), bar, indent, label)
		for _, body := range []struct{ arrow, text string }{{"→", string(event.Sent)}, {"←", string(event.Received)}} {
			if !utf8.ValidString(body.text) {
				body.text = fmt.Sprintf("(%d bytes, not text)", len(body.text))
			}
			if body.text != "" {
				fmt.Fprintf(out, "%9s │%*s│ %s  %s\n", "", barWidth, "", indent, palette.Paint(display.Faint, body.arrow+" "+safe(body.text)))
			}
		}
	}
	fmt.Fprintf(out, "%9s in all\n", milliseconds(whole))
}

// InOrder keeps what a step did under it, although parallel steps overlap in time: each event
// sorts by when the steps that hold it began, then by when it did.
func InOrder(events []compose.Event) []compose.Event {
	began := map[string]int64{}
	for _, event := range events {
		if event.Kind == compose.EventStep {
			began[event.Path] = event.Time.UnixNano()
		}
	}
	place := func(event compose.Event) (times []int64) {
		path := event.Path + "/"
		for end, c := range path {
			if at, ok := began[path[:end]]; ok && (c == '/' || c == '[') {
				times = append(times, at)
			}
		}
		if event.Kind == compose.EventStep {
			return times
		}
		return append(times, event.Time.UnixNano())
	}
	return slices.SortedStableFunc(slices.Values(events), func(a, b compose.Event) int { return slices.Compare(place(a), place(b)) })
}

// Depth returns how many steps hold an event.
func Depth(event compose.Event) int {
	levels := strings.Count(event.Path, "/") + strings.Count(event.Path, "[")
	if event.Kind == compose.EventRequest || event.Kind == compose.EventRetry {
		levels++
	}
	return levels
}

func describe(event compose.Event, safe func(string) string) (colour display.Colour, mark, label string) {
	name := safe(event.Path[strings.LastIndex(event.Path, "/")+1:])
	switch event.Kind {
	case compose.EventDecision:
		decision := event.Decision
		label = fmt.Sprintf("%s: %s", strings.TrimSpace(cmp.Or(decision.Filter, "call")+" "+decision.Rule), decision.Verdict)
		if decision.Reason != "" {
			label += " (" + decision.Reason + ")"
		}
		colours := map[compose.Verdict]display.Colour{compose.Allow: display.Green, compose.Warn: display.Yellow, compose.Deny: display.Red}
		return colours[decision.Verdict], "◆", safe(label)
	case compose.EventSkip:
		return display.Faint, "·", "step " + name + ": skipped"
	case compose.EventRetry:
		return display.Yellow, "░", "retry after " + safe(fmt.Sprint(event.Err))
	case compose.EventRequest:
		colour, mark, label = display.Cyan, "▒", safe(event.Method+" "+event.URL)
		if event.Status != 0 {
			label += fmt.Sprintf(" → %d", event.Status)
		}
	default:
		colour, mark, label = display.Green, "█", "step "+name
	}
	if event.Err != nil {
		return display.Red, mark, label + ": " + safe(event.Err.Error())
	}
	return colour, mark, label
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
