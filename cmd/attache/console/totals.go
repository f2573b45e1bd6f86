package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/attache-mcp/attache/compose"
)

const (
	chartMinutes = 30
	// maxCharted bounds the tools that are counted by name.
	maxCharted = 500
	otherTools = "(other)"
)

// totals counts each tool's calls by the minute.
type totals struct {
	tools map[string]*[chartMinutes]minute
	// swept is the minute in which idle tools were last removed.
	swept int64
}

type minute struct {
	number        int64
	calls, errors int
	took, longest duration
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

func (t *totals) add(call *record) {
	now := minuteOf(call.Began.Add(time.Duration(call.Took)))
	t.sweep(now)
	name := call.Name
	if call.Server == "" || t.tools[name] == nil && len(t.tools) >= maxCharted {
		name = otherTools // a name that no tool has is the caller's to choose
	}
	if t.tools[name] == nil {
		t.tools[name] = new([chartMinutes]minute)
	}
	m := &t.tools[name][now%chartMinutes]
	if m.number != now {
		*m = minute{number: now}
	}
	m.calls, m.took, m.longest = m.calls+1, m.took+call.Took, max(m.longest, call.Took)
	if compose.Outcome(call.Outcome) != compose.OutcomeOK {
		m.errors++
	}
}

func (t *totals) sweep(now int64) {
	if now <= t.swept {
		return
	}
	t.swept = now
	if t.tools == nil {
		t.tools = map[string]*[chartMinutes]minute{}
	}
	maps.DeleteFunc(t.tools, func(_ string, minutes *[chartMinutes]minute) bool {
		return !slices.ContainsFunc(minutes[:], func(m minute) bool { return m.number > now-chartMinutes })
	})
}

// usage is one tool's last half hour.
type usage struct {
	Name                          string
	Calls, Errors                 int
	Mean, Longest                 duration
	CallBars, ErrorBars, MeanBars []bar
}

// bar is one minute in a chart that is chartHeight high.
type bar struct{ X, Y, Height int }

const chartHeight, barPitch = 20, 4

// usage returns the busiest tool first.
func (r *recent) usage(at time.Time) (all []usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := minuteOf(at)
	r.totals.sweep(now)
	for name, minutes := range r.totals.tools {
		u, took := usage{Name: name}, duration(0)
		var calls, errors, means [chartMinutes]int64
		for _, m := range minutes {
			if age := now - m.number; age >= 0 && age < chartMinutes {
				i := chartMinutes - 1 - age
				calls[i], errors[i], means[i] = int64(m.calls), int64(m.errors), int64(m.took)/int64(m.calls)
				u.Calls, u.Errors, u.Longest, took = u.Calls+m.calls, u.Errors+m.errors, max(u.Longest, m.longest), took+m.took
			}
		}
		busiest := slices.Max(calls[:])
		u.Mean = took / duration(max(u.Calls, 1))
		u.CallBars, u.ErrorBars, u.MeanBars = barsOf(calls[:], busiest), barsOf(errors[:], busiest), barsOf(means[:], slices.Max(means[:]))
		all = append(all, u)
	}
	slices.SortFunc(all, func(a, b usage) int { return cmp.Or(b.Calls-a.Calls, cmp.Compare(a.Name, b.Name)) })
	return all
}

func barsOf(values []int64, top int64) (bars []bar) {
	for i, value := range values {
		if value > 0 {
			height := max(int(value*chartHeight/top), 2)
			bars = append(bars, bar{i * barPitch, chartHeight - height, height})
		}
	}
	return bars
}
