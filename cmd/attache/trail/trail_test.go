package trail

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func line(instance string, seq int, members string) string {
	return fmt.Sprintf(`{"v":1,"instance":%q,"seq":%d,"time":"2026-03-04T10:00:%02dZ",%s}`+"\n", instance, seq, seq, members)
}

const (
	ann = `"call_id":"1","caller":{"sub":"ann","client_id":"app","claims":{"email":"ann@example.com","groups":["ops"]}},"tool":"get_order"`
	bob = `"call_id":"2","caller":{"sub":"bob"},"tool":"refund"`
)

// The later file comes first, and they overlap.
var files = []string{
	line("a", 2, bob+`,"verdict":"deny"`) + line("a", 3, ann+`,"outcome":"timeout","duration_ms":1.5`) + "\n" +
		line("a", 7, `"lost":2,"caller":{},"verdict":"deny"`) + "serving MCP\n{}\n",
	"\ufeff" + strings.ReplaceAll(line("a", 1, ann+`,"verdict":"allow"`)+line("a", 2, bob+`,"verdict":"deny"`), "\n", "\r\n") +
		line("b", 5, `"call_id":"3","caller":{"peer":"spiffe://x"},"outcome":"ok"`) + `{"v":1,"inst`,
}

func read(t *testing.T, query Query) *Trail {
	t.Helper()
	trail := New(query)
	for i, file := range files {
		if err := trail.Read(fmt.Sprint("f", i), strings.NewReader(file)); err != nil {
			t.Fatal(err)
		}
	}
	return trail
}

func TestQueries(t *testing.T) {
	second := func(n int) time.Time { return time.Date(2026, 3, 4, 10, 0, n, 0, time.UTC) }
	const first = "ann allow timeout;"
	for _, c := range []struct {
		query Query
		want  string
	}{
		{Query{}, first + "bob deny ;spiffe://x  ok;anonymous deny ;"},
		{Query{Callers: []string{"*@example.com"}}, first},
		{Query{Callers: []string{"ops"}}, first},
		{Query{Callers: []string{"app", "anonymous"}}, first + "anonymous deny ;"},
		{Query{Tools: []string{"ref*"}}, "bob deny ;"},
		{Query{Verdicts: []string{"allow"}}, first},
		{Query{Outcomes: []string{"timeout"}, Until: second(2)}, first},
		{Query{Since: second(2), Until: second(3)}, "bob deny ;"},
	} {
		got := ""
		for _, record := range read(t, c.query).Records() {
			got += fmt.Sprintf("%s %s %s;", record.Caller, record.Verdict, record.Outcome)
		}
		if got != c.want {
			t.Errorf("%+v: got %q, want %q", c.query, got, c.want)
		}
	}
	if got := string(read(t, Query{}).Records()[0].JSON); !strings.HasSuffix(got, `"verdict":"allow","outcome":"timeout","duration_ms":1.5}`) {
		t.Error(got)
	}
}

func TestEachAttemptOfACallHasItsOwnEnding(t *testing.T) {
	waited := line("a", 1, ann+`,"verdict":"deny"`) + line("a", 2, ann+`,"outcome":"denied"`)
	ran := line("b", 3, ann+`,"verdict":"allow"`) + line("b", 4, ann+`,"outcome":"ok"`)
	for _, file := range []string{waited + ran, ran + waited} {
		trail, got := New(Query{}), ""
		if err := trail.Read("f", strings.NewReader(file)); err != nil {
			t.Fatal(err)
		}
		for _, record := range trail.Records() {
			got += record.Verdict + " " + record.Outcome + ";"
		}
		if got != "deny denied;allow ok;" {
			t.Errorf("got %q from:\n%s", got, file)
		}
	}
}

func TestGapsDoNotDependOnTheQuery(t *testing.T) {
	const want = "[instance a: seq 4 to 6 missing instance a: 2 lost before seq 7, since the log could not be written " +
		"instance b: seq 1 to 4 missing from the start, as when an earlier file is left out f0: line 5 to 6 unreadable f1: line 4 unreadable]"
	if got := fmt.Sprint(read(t, Query{Tools: []string{"none"}}).Gaps()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	for file, want := range map[string]string{`{"v":2}`: "f:1: the record is of version 2", "\n" + strings.Repeat("x", maxLine+1): "f:2: the line is over"} {
		if err := New(Query{}).Read("f", strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(strings.Join(files, "\n"))
	f.Fuzz(func(t *testing.T, file string) {
		trail := New(Query{})
		_ = trail.Read("f", strings.NewReader(file))
		for _, gap := range trail.Gaps() {
			if gap.Count == 0 || gap.To < gap.From {
				t.Errorf("%+v", gap)
			}
		}
		for _, record := range trail.Records() {
			if record.JSON.Kind() != '{' {
				t.Errorf("%s", record.JSON)
			}
		}
	})
}
