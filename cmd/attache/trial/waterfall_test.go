package trial

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/secret"
)

// during gives an event its place in time, in milliseconds.
func during(from, to time.Duration, event compose.Event) compose.Event {
	event.Time, event.Took = time.Unix(0, 0).Add(from*time.Millisecond), (to-from)*time.Millisecond
	return event
}

func draw(palette display.Palette, events ...compose.Event) string {
	var waterfall Waterfall
	for _, event := range events {
		waterfall.Add(event)
	}
	var secrets secret.Set
	secrets.Add("key-0123456789", "${env.KEY}")
	var out strings.Builder
	waterfall.Draw(&out, palette, &secrets)
	return out.String()
}

func TestParallelStepsKeepWhatTheyDidUnderThem(t *testing.T) {
	t.Parallel()
	busy := errors.New("HTTP 503")
	// Events arrive as they end, so a step comes after its requests.
	got := draw(false,
		during(0, 0, compose.Event{Decision: compose.Decision{Verdict: compose.Warn, Filter: "quota", Rule: "few", Reason: "past 5"}}),
		during(2, 6, compose.Event{Kind: compose.EventRequest, Path: "pay", Method: "POST", URL: "/pay", Status: 503}),
		during(4, 4, compose.Event{Path: "lines[0]/", Decision: compose.Decision{Verdict: compose.Allow}}),
		during(6, 12, compose.Event{Kind: compose.EventRetry, Path: "pay", Err: busy}),
		during(5, 14, compose.Event{Kind: compose.EventStep, Path: "lines[0]/get"}),
		during(3, 15, compose.Event{Kind: compose.EventStep, Path: "lines[0]"}),
		during(2, 16, compose.Event{Kind: compose.EventStep, Path: "lines"}),
		during(12, 24, compose.Event{Kind: compose.EventRequest, Path: "pay", Method: "POST", URL: "/pay", Status: 200, Sent: []byte("\x89PNG"), Received: []byte("{\n}")}),
		during(1, 24, compose.Event{Kind: compose.EventStep, Path: "pay"}),
		during(24, 24, compose.Event{Kind: compose.EventSkip, Path: "undo"}),
	)
	const want = `
   0.0 ms │◆                       │ quota few: warn (past 5)
  23.0 ms │ ███████████████████████│ step pay
   4.0 ms │  ▒▒▒▒                  │   POST /pay → 503
   6.0 ms │      ░░░░░░            │   retry after HTTP 503
  12.0 ms │            ▒▒▒▒▒▒▒▒▒▒▒▒│   POST /pay → 200
          │                        │     → (4 bytes, not text)
          │                        │     ← { }
  14.0 ms │  ██████████████        │ step lines
  12.0 ms │   ████████████         │   step lines[0]
   0.0 ms │    ◆                   │     call: allow
   9.0 ms │     █████████          │     step get
   0.0 ms │                       ·│ step undo: skipped
  24.0 ms in all
`
	if "\n"+got != want {
		t.Errorf("got\n%swant%s", got, want)
	}
}

func TestNoRowShowsASecretOrAnEscape(t *testing.T) {
	t.Parallel()
	// The second secret lies across the place where a label is cut.
	text := "\x1b[2J key-0123456789 " + strings.Repeat("x", labelWidth-28) + "key-0123456789"
	for _, event := range []compose.Event{
		{Decision: compose.Decision{Verdict: compose.Deny, Reason: text}},
		{Kind: compose.EventRequest, URL: text, Sent: []byte(text), Received: []byte(text), Err: errors.New(text)},
		{Kind: compose.EventRetry, Err: errors.New(text)},
		{Kind: compose.EventStep, Path: text},
		{Kind: compose.EventSkip, Path: text},
	} {
		if got := draw(false, event); strings.Contains(got, "key-") || strings.Contains(got, "\x1b") || !strings.Contains(got, "${env.KEY}") {
			t.Errorf("%q", got)
		}
	}
}

func TestAFailureIsRedOnlyInColour(t *testing.T) {
	t.Parallel()
	failed := compose.Event{Kind: compose.EventStep, Path: "a", Err: errors.New("no")}
	if got := draw(true, failed); !strings.Contains(got, "\x1b[31m█\x1b[0m") || !strings.Contains(got, "step a: no") {
		t.Errorf("%q", got)
	}
	if got := draw(true); got != "" {
		t.Errorf("no events drew %q", got)
	}
}
