package trail

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// The kinds of Gap.
const (
	// Missing records were written, and are in none of the files.
	Missing = "missing"
	// Earlier records come before the first that the files have of their instance, as after a rotation.
	Earlier = "earlier"
	// Lost records could not be written. They have no numbers, and From is that of the next.
	Lost = "lost"
	// Unreadable lines are no records. From and To are line numbers.
	Unreadable = "unreadable"
)

// Gap is where the files are not a whole account.
type Gap struct {
	Kind     string `json:"kind"`
	Instance string `json:"instance,omitempty"`
	File     string `json:"file,omitempty"`
	From     uint64 `json:"from"`
	To       uint64 `json:"to"`
	Count    uint64 `json:"count"`
}

func (g Gap) String() string {
	span := fmt.Sprint(g.From)
	if g.To > g.From {
		span += fmt.Sprint(" to ", g.To)
	}
	switch g.Kind {
	case Missing:
		return fmt.Sprintf("instance %s: seq %s missing", g.Instance, span)
	case Earlier:
		return fmt.Sprintf("instance %s: seq %s missing from the start, as when an earlier file is left out", g.Instance, span)
	case Lost:
		return fmt.Sprintf("instance %s: %d lost before seq %s, since the log could not be written", g.Instance, g.Count, span)
	}
	return fmt.Sprintf("%s: line %s unreadable", g.File, span)
}

// numbers is the records seen of one instance, as sorted runs, which are few however long the log.
type numbers struct {
	runs []run
	lost []Gap
}

type run struct{ first, last uint64 }

// add reports whether the record is new.
func (n *numbers) add(record *Record) bool {
	seq := record.Seq
	at, _ := slices.BinarySearchFunc(n.runs, seq, func(r run, seq uint64) int { return cmp.Compare(r.last, seq) })
	switch {
	case at < len(n.runs) && n.runs[at].first <= seq:
		return false
	case at > 0 && n.runs[at-1].last+1 == seq:
		n.runs[at-1].last = seq
	default:
		n.runs = slices.Insert(n.runs, at, run{seq, seq})
	}
	if record.Lost > 0 {
		n.lost = append(n.lost, Gap{Kind: Lost, Instance: record.Instance, From: seq, To: seq, Count: record.Lost})
	}
	return true
}

func (t *Trail) addUnreadable(file string, line uint64) {
	if last := len(t.unreadable) - 1; last >= 0 && t.unreadable[last].File == file && t.unreadable[last].To+1 == line {
		t.unreadable[last].To++
		t.unreadable[last].Count++
		return
	}
	t.unreadable = append(t.unreadable, Gap{Kind: Unreadable, File: file, From: line, To: line, Count: 1})
}

// Gaps returns those of all that was read, whatever the query, since a missing record could have been any.
func (t *Trail) Gaps() (gaps []Gap) {
	for _, instance := range slices.Sorted(maps.Keys(t.numbers)) {
		kind, seen := Earlier, uint64(0)
		for _, next := range t.numbers[instance].runs {
			if count := next.first - seen - 1; count > 0 {
				gaps = append(gaps, Gap{Kind: kind, Instance: instance, From: seen + 1, To: next.first - 1, Count: count})
			}
			kind, seen = Missing, next.last
		}
		gaps = append(gaps, t.numbers[instance].lost...)
	}
	return append(gaps, t.unreadable...)
}
