// Package trail reads audit logs, for `attache audit`.
package trail

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// formatVersion is the record format that is read.
	formatVersion = 1
	// maxLine is far above the longest record.
	maxLine = 1 << 20
)

// Caller is who made or decided a request.
type Caller struct {
	Subject  string                    `json:"sub"`
	Peer     string                    `json:"peer"`
	ClientID string                    `json:"client_id"`
	Claims   map[string]jsontext.Value `json:"claims"`
}

// String returns the caller's name.
func (c Caller) String() string { return cmp.Or(c.Subject, c.Peer, "anonymous") }

func (c Caller) names() []string {
	names := []string{c.String(), c.Peer, c.ClientID}
	for _, claim := range c.Claims {
		names = append(names, rawjson.Text(claim))
		for _, element := range rawjson.Elements(claim) {
			names = append(names, rawjson.Text(element))
		}
	}
	return names
}

// Record is a decision, or how a request ended.
type Record struct {
	Version  int       `json:"v"`
	Instance string    `json:"instance"`
	Seq      uint64    `json:"seq"`
	Lost     uint64    `json:"lost"`
	Time     time.Time `json:"time"`
	CallID   string    `json:"call_id"`
	Caller   Caller    `json:"caller"`
	Method   string    `json:"method"`
	Tool     string    `json:"tool"`
	Step     string    `json:"step"`
	Verdict  string    `json:"verdict"`
	Filter   string    `json:"filter"`
	Rule     string    `json:"rule"`
	Reason   string    `json:"reason"`
	Deciders []Caller  `json:"deciders"`
	Outcome  string    `json:"outcome"`
	Duration float64   `json:"duration_ms"`

	// JSON is the whole record. A decision's has gained the members of its request's ending.
	JSON jsontext.Value `json:"-"`
}

// Query selects records. Each list that is not empty must have an entry that matches.
type Query struct {
	// Callers and Tools are globs.
	Callers, Tools, Verdicts, Outcomes []string
	// Since is the first moment, and Until the one after the last. Either may be zero.
	Since, Until time.Time
}

func matchesAny(globs []string, names ...string) bool {
	return len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name != "" && match.Match(name, glob) })
	})
}

// Trail gathers the records of several files, which may come in any order and may overlap.
type Trail struct {
	query      Query
	decisions  []*Record
	endings    map[request][]*Record
	numbers    map[string]*numbers
	unreadable []Gap
}

// request tells a client's request, or one that a step made for it, from every other.
type request struct{ callID, step string }

// New returns a trail that keeps only what the query may select.
func New(query Query) *Trail {
	return &Trail{query: query, endings: map[request][]*Record{}, numbers: map[string]*numbers{}}
}

// Read adds one file's records.
func (t *Trail) Read(name string, file io.Reader) error {
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		record := &Record{}
		err := json.Unmarshal(line, record, jsontext.AllowInvalidUTF8(true))
		switch {
		case len(line) == 0:
		case err == nil && record.Version > formatVersion:
			return fmt.Errorf("%s:%d: the record is of version %d, which needs a later attache", name, number, record.Version)
		case err != nil || record.Version != formatVersion || record.Instance == "" || record.Seq == 0:
			t.addUnreadable(name, uint64(number))
		default:
			t.add(record, line)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is over 1 MiB, so this is no audit log", name, number)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (t *Trail) add(record *Record, line []byte) {
	if t.numbers[record.Instance] == nil {
		t.numbers[record.Instance] = &numbers{}
	}
	q := t.query
	if !t.numbers[record.Instance].add(record) || !matchesAny(q.Callers, record.Caller.names()...) || !matchesAny(q.Tools, record.Tool) || record.Time.Before(q.Since) {
		return
	}
	record.JSON = bytes.Clone(line)
	if record.Verdict == "" {
		key := request{record.CallID, record.Step}
		t.endings[key] = append(t.endings[key], record) // whenever it was, since its decision may be in time
	} else if t.inTime(record) {
		t.decisions = append(t.decisions, record)
	}
}

func (t *Trail) inTime(record *Record) bool {
	return t.query.Until.IsZero() || record.Time.Before(t.query.Until)
}

// Records returns the decisions that the query selects, oldest first, each with how its request ended
// where that is known. An ending whose decision is not among them stands by itself.
func (t *Trail) Records() []*Record {
	var records []*Record
	joined := map[*Record]bool{}
	for _, decision := range t.decisions {
		ending := t.endingOf(decision)
		records, joined[ending] = append(records, decision.with(ending)), true
	}
	for _, endings := range t.endings {
		records = append(records, slices.DeleteFunc(slices.Clone(endings), func(ending *Record) bool { return joined[ending] })...)
	}
	records = slices.DeleteFunc(records, func(record *Record) bool {
		return !t.inTime(record) || !matchesAny(t.query.Verdicts, record.Verdict) || !matchesAny(t.query.Outcomes, record.Outcome)
	})
	slices.SortFunc(records, func(a, b *Record) int {
		return cmp.Or(a.Time.Compare(b.Time), strings.Compare(a.Instance, b.Instance), cmp.Compare(a.Seq, b.Seq))
	})
	return records
}

// endingOf returns the first that follows a decision, or nil. A request has several where it went on
// after an approval, since it keeps its id.
func (t *Trail) endingOf(decision *Record) (first *Record) {
	for _, ending := range t.endings[request{decision.CallID, decision.Step}] {
		if !ending.Time.Before(decision.Time) && (first == nil || ending.Time.Before(first.Time)) {
			first = ending
		}
	}
	return first
}

func (r *Record) with(ending *Record) *Record {
	if ending == nil {
		return r
	}
	joined, members := *r, rawjson.Split(r.JSON)
	for key, value := range rawjson.Members(ending.JSON) {
		if members.Get(key) == nil && key != "lost" {
			members = members.With(key, value)
		}
	}
	joined.Outcome, joined.Duration, joined.JSON = ending.Outcome, ending.Duration, members.JSON()
	return &joined
}
