package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// audited is a server of one tool and one resource, with its audit log.
type audited struct {
	*testing.T
	env      *compose.Env
	snapshot *compose.Snapshot
	path     string
}

func newAudited(t *testing.T, settings string) *audited {
	t.Helper()
	env := composetest.Env(t, "endpoint: {audit: {file: audit.ndjson"+settings+"}}")
	answer := func(context.Context, *compose.Request) (*compose.Result, error) { return &compose.Result{}, nil }
	server := mount.Merge(mount.Parts{Own: []compose.Server{compose.NewStatic(
		compose.Entry{Component: &compose.Component{Name: "refund", Origin: "shop"}, Handle: answer},
		compose.Entry{Component: &compose.Component{Name: "purge", Origin: "shop", Scopes: []string{"admin"}}, Handle: answer},
	)}}, env.Problems)
	snapshot := &compose.Snapshot{Server: server, Endpoint: env.Tree.Endpoint, Secrets: env.Tree.Secrets}
	Attach(env, snapshot)
	return &audited{t, env, snapshot, env.Tree.Endpoint.Audit.File.Value}
}

func (a *audited) call(tool, args string) error {
	call := a.snapshot.NewCall(&compose.Caller{Issuer: "https://id", Subject: "ann", Token: "the-callers-token"})
	call.ID = "c1"
	_, err := compose.Invoke(a.Context(), a.snapshot.Server, &compose.Request{Call: call, Key: tool, Args: jsontext.Value(args)}, nil)
	return err
}

// records checks that the file holds whole lines, numbered without gaps, from first.
func (a *audited) records(first int) (records []jsontext.Value) {
	a.Helper()
	data, err := os.ReadFile(a.path)
	if err != nil {
		a.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		record := jsontext.Value(line)
		if !record.IsValid() || !strings.HasSuffix(line, "\n") || string(rawjson.Get(record, "seq")) != fmt.Sprint(first+len(records)) {
			a.Fatalf("line %d is %q", len(records)+1, line)
		}
		records = append(records, record)
	}
	return records
}

func (a *audited) journal() *journal {
	held, _ := lease.Hold(a.env.Lease, "audit:"+a.path, func() (*journal, error) { panic("not held") })
	return held
}

func TestRecords(t *testing.T) {
	t.Parallel()
	a := newAudited(t, "")
	_, _, _ = a.call("refund", `{"b":1, "a":2}`), a.call("purge", `{"a":2,"b":1}`), a.call("the-callers-token\n", "")
	const hash = `"arguments_hash":"sha256:d3626ac30a87e6f7a6428233b3c68299976865fa5508e4267c5415c76af7a772"`
	varying := regexp.MustCompile(`^\{"v":1,"instance":"[0-9a-f-]{36}","seq":\d,"time":"20[0-9T:.-]+Z","call_id":"c1","caller":\{"issuer":"https://id","sub":"ann"\},"method":"tools/call",`)
	records := a.records(1)
	for i, want := range []string{
		`"server":"shop","tool":"refund","verdict":"allow",` + hash,
		`"server":"shop","tool":"purge","verdict":"deny","decided_by":"shop","filter":"scope","reason":"the token needs these scopes: admin",` + hash,
		`"tool":"${principal.token}\n","verdict":"deny"`,
	} {
		if got := varying.ReplaceAllString(string(records[i]), ""); got != want+"}\n" {
			t.Errorf("got  %swant %s", got, want)
		}
	}
	if info, err := os.Stat(a.path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("mode: %v, %v", info.Mode(), err)
	}
}

func TestCapturedArguments(t *testing.T) {
	t.Parallel()
	a := newAudited(t, ", capture_arguments: true")
	a.env.Tree.Secrets.Add("from-the-environment", "${env.KEY}")
	_ = a.call("refund", "{\n"+`"id":9007199254740993,"max_tokens":5,"to":"bo@example.com","a":[{"Api-Key":{"b":1},"password":7}],"b":"from-the-environment the-callers-token"}`)
	_ = a.call("refund", `{"text":"`+strings.Repeat("é", 4085)+` from-the-environment `+strings.Repeat("x", 100)+`"}`)
	records := a.records(1)
	want := `{"id":9007199254740993,"max_tokens":5,"to":"[REDACTED:EMAIL]","a":[{"Api-Key":"[REDACTED]","password":"[REDACTED]"}],"b":"${env.KEY} ${principal.token}"}`
	if got := rawjson.Get(records[0], "arguments"); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if start := rawjson.Text(records[1], "arguments_start"); len(start) != maxArguments || !strings.HasSuffix(start, "${env.KEY} x") {
		t.Errorf("kept %d bytes, ending %q", len(start), start[max(len(start)-20, 0):])
	}
}

func TestNumbersHaveNoGapsAcrossCallsAndReloads(t *testing.T) {
	t.Parallel()
	a := newAudited(t, "")
	reloaded, snapshot := *a, *a.snapshot
	Attach(a.env, &snapshot)
	reloaded.snapshot = &snapshot
	var calls sync.WaitGroup
	for range 100 {
		calls.Go(func() { _ = a.call("refund", "") })
		calls.Go(func() { _ = reloaded.call("purge", "") })
	}
	calls.Wait()
	if records := a.records(1); len(records) != 200 {
		t.Errorf("%d records", len(records))
	}
}

// fullDisk takes a few bytes of each write and then fails.
type fullDisk struct{ file }

func (d fullDisk) Write(p []byte) (int, error) {
	count, _ := d.file.Write(p[:10])
	return count, &os.PathError{Op: "write", Err: syscall.ENOSPC}
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{"": "<nil>", ", fail_closed: true": "refused by audit: the audit log cannot be written"} {
		a := newAudited(t, settings)
		_ = a.call("refund", "")
		log := a.journal()
		disk := log.file
		log.file = fullDisk{disk}
		if got := fmt.Sprint(a.call("refund", "")); got != want {
			t.Errorf("%q: got %s", settings, got)
		}
		log.file = disk
		if err := a.call("refund", ""); err != nil {
			t.Error(err)
		}
		if records := a.records(1); len(records) != 2 || rawjson.Get(records[1], "lost") == nil {
			t.Errorf("%q: records: %s", settings, records)
		}
	}
}

func TestALineThatCannotBeTakenBackStandsAlone(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	log := &journal{prefix: `{"seq":`, log: zap.NewNop(), file: fullDisk{writer}}
	failure := log.append([]byte(`{"a":1`))
	log.file = writer
	if err := log.append([]byte(`{"a":2`)); failure == nil || err != nil || log.Close() != nil {
		t.Fatal(failure, err)
	}
	data := make([]byte, 1024)
	count, _ := reader.Read(data)
	if _, second, _ := strings.Cut(string(data[:count]), "\n"); !jsontext.Value(second).IsValid() {
		t.Errorf("got %q", data[:count])
	}
}

func TestAPipeThatNobodyReadsLosesRecordsAndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil { // unlike os.Pipe's it blocks, as standard output does
		t.Fatal(err)
	}
	reader, writer := os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
	defer reader.Close()
	pipe := &stream{File: writer, patience: time.Millisecond}
	log := &journal{prefix: `{"seq":`, log: zap.NewNop(), file: pipe}
	defer log.Close()
	for log.append([]byte(`{"a":"`+strings.Repeat("x", 9000)+`"`)) == nil {
		continue
	}
	pipe.patience = time.Hour
	if err := log.append([]byte(`{"a":1`)); !errors.Is(err, errUnread) {
		t.Fatalf("while it is full: %v", err)
	}
	data := make([]byte, 2<<20)
	_, _ = reader.Read(data)
	if err := log.append([]byte(`{"a":2`)); err != nil {
		t.Fatalf("once it is read: %v", err)
	}
	count, _ := reader.Read(data)
	if record := data[:count]; string(rawjson.Get(bytes.TrimSpace(record), "lost")) != "2" {
		t.Errorf("got %q", record)
	}
}

func TestTheRecordOfAHiddenToolNamesItsServer(t *testing.T) {
	t.Parallel()
	a := newAudited(t, "")
	a.snapshot.Server = compose.Filtered(a.snapshot.Server, []compose.Filter{{
		Kind: "rbac",
		Visible: func(context.Context, *compose.Call, []*compose.Component) ([]*compose.Component, error) {
			return nil, nil
		},
	}})
	_ = a.call("refund", "")
	if record := a.records(1)[0]; !strings.Contains(string(record), `"server":"shop","tool":"refund","verdict":"deny","filter":"rbac"`) {
		t.Errorf("got %s", record)
	}
}

func TestRotation(t *testing.T) {
	for name, rotate := range map[string]func(path string) error{
		"copytruncate": func(path string) error { return os.Truncate(path, 0) },
		"rename":       func(path string) error { return os.Rename(path, path+".1") },
	} {
		synctest.Test(t, func(t *testing.T) {
			a := newAudited(t, "")
			_ = a.call("refund", "")
			if err := rotate(a.path); err != nil {
				t.Fatal(err)
			}
			time.Sleep(followEvery)
			_ = a.call("refund", "")
			if records := a.records(2); len(records) != 1 {
				t.Errorf("%s: records: %s", name, records)
			}
		})
	}
}

func TestOpening(t *testing.T) {
	t.Parallel()
	env := composetest.Env(t, "endpoint: {audit: {file: no/such/folder/audit.ndjson}}")
	var snapshot compose.Snapshot
	env.Offline = true
	Attach(env, &snapshot)
	if snapshot.Audit != nil || env.Problems.Failed() {
		t.Errorf("offline: %v", env.Problems.All())
	}
	env.Offline = false
	Attach(env, &snapshot)
	if snapshot.Audit != nil || !strings.Contains(fmt.Sprint(env.Problems.All()), "1:26: cannot open the audit log") {
		t.Errorf("online: %v", env.Problems.All())
	}
}
