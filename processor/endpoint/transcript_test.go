package endpoint_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	diff "github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/processor/transport"
)

var update = flag.Bool("update", false, "rewrite the responses in testdata")

// TestTranscripts replays testdata/*.txtar against two replicas in turn. An archive may hold
// endpoint (YAML) and components (see scriptedServer), and holds a transcript of these lines:
//
//	> modern METHOD [PARAMS]     a request with the _meta and headers of 2026-07-28
//	> legacy METHOD [PARAMS]     a request in the session opened last, if any
//	> POST BODY, GET [PATH], …   any HTTP request, in that session too
//	> wait DURATION, leave, reload SUFFIX, change KIND [URI], store up|down, show stats|log|audit
//	+ NAME: VALUE                a header of the next request; "-" removes it
//	= NAME: VALUE                the same for all that follow
//	< …                          what came back; [n] marks the n-th request's response
//
// The names capabilities, claims, fault and peer stand for what is no header. Random values
// appear as $state1 and the like, which later requests may use.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files := map[string]string{}
			for _, file := range archive.Files {
				files[file.Name] = string(file.Data)
			}
			var got string
			synctest.Test(t, func(t *testing.T) { got = replay(t, files) })
			if *update {
				archive.Files[len(archive.Files)-1].Data = []byte(got)
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if d := diff.Diff(files["transcript"], got); d != "" {
				t.Errorf("the transcript differs (-want +got); -update accepts it:\n%s", d)
			}
		})
	}
}

type player struct {
	*cluster
	files        map[string]string
	next, always map[string]string
	wires        []*shownWire
	names        map[string]string
	out          strings.Builder
}

type shownWire struct {
	*fakeWire
	shownHead, shownEnd bool
	shownBytes          int
}

func replay(t *testing.T, files map[string]string) string {
	p := &player{
		cluster: newCluster(t, 2, files["endpoint"], cmp.Or(files["components"], doTool)),
		files:   files, next: map[string]string{}, always: map[string]string{}, names: map[string]string{},
	}
	for line := range strings.Lines(files["transcript"]) {
		mark, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if mark == "<" {
			continue
		}
		p.out.WriteString(line)
		for value, name := range p.names {
			rest = strings.ReplaceAll(rest, name, value)
		}
		switch name, value, _ := strings.Cut(rest, ": "); mark {
		case "+":
			p.next[name] = value
		case "=":
			p.always[name] = value
		case ">":
			before := len(p.wires)
			p.do(rest)
			synctest.Wait()
			for i, wire := range p.wires {
				p.show(wire, map[bool]string{true: fmt.Sprintf("[%d] ", i+1)}[i < before])
			}
		}
	}
	return p.out.String()
}

func (p *player) do(command string) {
	verb, rest, _ := strings.Cut(command, " ")
	first, second, _ := strings.Cut(rest, " ")
	id := len(p.wires) + 1
	switch verb {
	case "modern":
		p.send(modernRequest(first, cmp.Or(second, "{}"), cmp.Or(p.next["capabilities"], p.always["capabilities"], "{}"), id))
	case "legacy":
		p.send(post(), fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, first, cmp.Or(second, "{}")))
	case "POST":
		p.send(post(), strings.ReplaceAll(rest, `\xff`, "\xff"))
	case "wait":
		duration, _ := time.ParseDuration(rest)
		time.Sleep(duration)
	case "leave":
		p.wires[len(p.wires)-1].leave()
	case "reload":
		p.load(cmp.Or(p.files["endpoint"+rest], p.files["endpoint"]), cmp.Or(p.files["components"+rest], p.files["components"], doTool))
	case "change":
		p.server.change(compose.Change{Kind: kinds[first], URI: second})
	case "store":
		p.store.down.Store(rest == "down")
	case "show":
		p.report(rest)
	default:
		head := post()
		head.Method = verb
		head.Path, head.Query, _ = strings.Cut(cmp.Or(rest, head.Path), "?")
		p.send(head, "")
	}
}

func (p *player) send(head *transport.Head, body string) {
	maps.Copy(head.Header, p.always)
	maps.Copy(head.Header, p.next)
	clear(p.next)
	maps.DeleteFunc(head.Header, func(_, value string) bool { return value == "-" })
	head.Peer, head.TokenFault = head.Header["peer"], head.Header["fault"]
	if claims := head.Header["claims"]; claims != "" {
		if err := json.Unmarshal([]byte("["+claims+"]"), &head.Claims); err != nil {
			p.t.Fatal(err)
		}
	}
	wire := p.start(head, body)
	p.wires = append(p.wires, &shownWire{fakeWire: wire})
	if session := wire.sofar().header[mcp.HeaderSession]; session != "" {
		p.always[mcp.HeaderSession] = session
	}
}

func (p *player) report(what string) {
	switch what {
	case "stats":
		p.print(fmt.Sprint(p.wires[len(p.wires)-1].sofar().stats))
	case "log":
		for _, entry := range p.logs.TakeAll() {
			fields := entry.ContextMap()
			delete(fields, "stack")
			p.print(fmt.Sprint(entry.Level, " ", entry.Message, " ", fields))
		}
	case "audit":
		for _, record := range p.audited {
			p.print(record)
		}
		p.audited = nil
	}
}

func (p *player) show(w *shownWire, prefix string) {
	seen := w.sofar()
	streamed := seen.header["content-type"] == "text/event-stream"
	if seen.status != 0 && !w.shownHead && (seen.ended || w.ctx.Err() == nil) {
		w.shownHead = true
		line := prefix + strconv.Itoa(seen.status)
		for _, name := range slices.Sorted(maps.Keys(seen.header)) {
			if seen.header[name] != "application/json" {
				line += " | " + name + ": " + seen.header[name]
			}
		}
		p.print(strings.Replace(line, "| cache-control: no-cache | content-type: text/event-stream | x-accel-buffering: no", "stream", 1))
	}
	for line := range strings.Lines(seen.body[w.shownBytes:]) {
		if line != "\n" && line != "event: message\n" {
			p.print(prefix + strings.TrimSpace(line))
		}
	}
	w.shownBytes = len(seen.body)
	if streamed && seen.ended && !w.shownEnd {
		w.shownEnd = true
		p.print(prefix + "end")
	}
}

var randomValues = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"session", regexp.MustCompile(`mcp-session-id: (\S+)`)},
	{"state", regexp.MustCompile(`"requestState":"([^"]+)"`)},
	{"task", regexp.MustCompile(`"taskId":"([^"]+)"`)},
	{"call", regexp.MustCompile(`([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`)},
	{"random", regexp.MustCompile(`"([A-Z2-7]{26})"`)},
}

func (p *player) print(line string) {
	for _, kind := range randomValues {
		for _, match := range kind.pattern.FindAllStringSubmatch(line, -1) {
			for n := 1; p.names[match[1]] == ""; n++ {
				if name := fmt.Sprintf("$%s%d", kind.name, n); !slices.Contains(slices.Collect(maps.Values(p.names)), name) {
					p.names[match[1]] = name
				}
			}
		}
	}
	for value, name := range p.names {
		line = strings.ReplaceAll(line, value, name)
	}
	line = strings.ReplaceAll(line, `"io.modelcontextprotocol/serverInfo":{"name":"shop","version":"9.9"}`, "$serverInfo")
	p.out.WriteString("< " + line + "\n")
}
