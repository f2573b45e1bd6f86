package cases

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/filters/versions"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

const server = `
egress: {hosts: [api.example.com]}
defaults: {base_url: "https://api.example.com", headers: {authorization: "Bearer ${env.CASES_TEST_UNSET}"}}
endpoint: {auth: {tokens: {token: abcdefghijklmnopqrstuvwxyz, sub: ci}}}
tools:
  - {name: get, http: {url: "/items/${args.id}", query: {a: 1, b: "x y"}, retry: {max_attempts: 3, retry_on: [503, connect_error], backoff: 5s}}}
  - {name: pay, scope: pay, http: {method: POST, url: /pay, headers: {key: "${call.id}"}, form: {amount: "${args.amount}"}}}
  - {name: put, http: {method: PUT, url: /put, body: {n: "${args.n}"}}, summary: stored}
  - {name: fetch, http: {url: "${args.url}"}}
  - name: upload
    scope: upload
    steps:
      - {name: raw, http: {method: PUT, url: /raw, body_base64: "${args.data}"}}
      - {name: form, http: {method: PUT, url: /form, multipart: {n: 1, file: {base64: "${args.data}"}}}}
resources: [{name: terms, uri: "doc://terms", static: Net 30}]
prompts: [{name: hi, arguments: [{name: who}], messages: [{role: user, text: "Hi ${args.who}"}]}]
mounts:
  - {prefix: mail, override: {send: {arguments: {from: us}}}, upstream: {command: [no-such-program], scopes: {send: mail}}}
filters:
  - quota: {tools: [put], max: 1, per: 1h}
  - approval: {tools: [pay]}
`

const itemURL = `"https://api.example.com/items/7?b=x%20y&a=1"`

func write(t *testing.T, cases string) string {
	t.Helper()
	return filepath.Join(filepath.Dir(configtest.Write(t, server, "cases.yaml", cases)), "cases.yaml")
}

func run(t *testing.T, path string) []Result {
	t.Helper()
	file, problems := Load(path)
	if problems.Failed() {
		t.Fatal(configtest.Report(problems))
	}
	tree, problems := gateway.Parse(file.Server.Value, true)
	results, err := file.Run(t.Context(), tree, problems)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestCases(t *testing.T) {
	const put = `call: put, arguments: {n: 9007199254740993}, upstream: {request: {method: put, url: "https://api.example.com/put", body: {n: %N}}, response: {body: {}}}, expect: {text: stored}`
	const send = `call: mail_send, as: {scope: mail}, arguments: {to: you, from: them}, expect: {value: sent}, upstream: {
		tool: {server: mail, name: send, arguments: {to: you, from: %F}}, result: {content: [{type: text, text: sent}]}}`
	const upload = `call: upload, as: {scope: upload}, arguments: {data: AP8=}, expect: {text: done}, upstream: [
		{request: {method: PUT, url: "https://api.example.com/raw", body: AP8=}},
		{request: {method: PUT, url: "https://api.example.com/form", body: {n: 1, file: %D}}, response: {body: done}}]`
	tests := []struct{ keys, failure string }{
		{`call: get, arguments: {id: 7}, expect: {value: {b: 2.0, a: 1}}, upstream: [
			{request: {url: ` + itemURL + `}, fault: connect},
			{request: {url: ` + itemURL + `}, response: {status: 503}},
			{request: {url: ` + itemURL + `, headers: {Authorization: "Bearer ${env.CASES_TEST_UNSET}"}}, response: {body: {a: 1, b: 2}}}]`, ""},
		{`call: pay, as: {sub: a, scope: pay}, approve: true, arguments: {amount: 5}, expect: {value: done}, upstream: [
			{request: {method: POST, url: "https://api.example.com/pay", headers: {key: ` + CallID + `}, body: {amount: 5}}, response: {body: done}}]`, ""},
		{`call: pay, as: {sub: a, scope: pay}, expect: {error: not approved}`, ""},
		{`call: pay, expect: {error: scopes}`, ""},
		{`call: fetch, arguments: {url: "https://other.example.com/"}, expect: {error: egress.hosts}`, ""},
		{`call: fetch, arguments: {url: "https://api.example.com/"}, expect: {error: timed out}, upstream: {request: {url: "https://api.example.com/"}, fault: timeout}`, ""},
		{`list: tools, expect: {names: [put, get, fetch]}`, ""},
		{`read: "doc://terms", expect: {value: Net 30}`, ""},
		{`get: hi, arguments: {who: you}, expect: {text: Hi you}`, ""},
		{strings.ReplaceAll(put, "%N", "9007199254740993"), ""},
		{strings.ReplaceAll(put, "%N", "9007199254740993"), ""}, // the quota starts afresh
		{strings.ReplaceAll(upload, "%D", "AP8="), ""},
		{strings.ReplaceAll(send, "%F", "us"), ""},
		{`list: tools, as: {scope: mail}, expect: {names: [put, get, fetch, mail_send]}`, ""},

		{strings.ReplaceAll(upload, "%D", "AAA="), `+  "file": "AP8="`},
		{strings.ReplaceAll(send, "%F", "them"), "-  \"from\": \"them\",\n+  \"from\": \"us\","},
		{`call: mail_send, as: {scope: mail}, expect: {error: ""}`, "a request that no mock expects: CALL mail/send"},
		{strings.ReplaceAll(put, "%N", "9007199254740992"), "-  \"n\": 9007199254740992\n+  \"n\": 9007199254740993"},
		{`read: "doc://terms", expect: {value: Net 60}`, "-\"Net 60\"\n+\"Net 30\""},
		{`read: "doc://terms", expect: {value: Net 30}, upstream: {request: {url: "https://api.example.com/"}}`, "was never requested"},
		{`call: get, arguments: {id: 7}, expect: {error: ""}`, "a request that no mock expects: GET https://api.example.com/items/7"},
		{`read: "doc://terms", expect: {error: anything}`, "it succeeded"},
		{`call: nope, expect: {value: 1}`, `it failed: unknown tool "nope"`},
		{`list: prompts, expect: {names: []}`, "+hi"},
	}
	text := "server: test.yaml\ncases:\n"
	for _, test := range tests {
		text += "  - {name: x, " + strings.ReplaceAll(test.keys, "\t", "  ") + "}\n"
	}
	for i, result := range run(t, write(t, text)) {
		got, want := strings.Join(result.Failures, "\n"), tests[i].failure
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\nfailed with %q, want %q", tests[i].keys, got, want)
		}
	}
}

func TestFaultsInAFileOfCasesHavePositions(t *testing.T) {
	for keys, want := range map[string]string{
		`call: get`:                                                                           `cases.yaml:3:5: `,
		`call: get, expect: {}`:                                                               `cases.yaml:3:34: expect needs`,
		`call: get, expect: {valeu: 1}`:                                                       `did you mean "value"?`,
		`call: get, read: x, expect: {value: 1}`:                                              `cases.yaml:3:5: a case needs exactly one of`,
		`call: get, expect: {names: [a]}`:                                                     `names is what a list returns`,
		`call: get, expect: {value: 1}, upstream: {request: {url: /a}}`:                       `expected a whole URL`,
		`call: get, expect: {value: 1}, upstream: {response: {}}`:                             `cases.yaml:3:56: a mock needs a request`,
		`call: get, expect: {value: 1}, upstream: {tool: {server: a, name: b}}`:               `a proxied tool and its result`,
		`call: get, expect: {value: 1}, upstream: {tool: {server: a, name: b}, result: done}`: `expected an MCP result`,

		`call: get, expect: {value: 1}, upstream: {tool: {server: a, name: b, given: {}}, result: {content: []}}`: `given needs the arguments`,
	} {
		_, problems := Load(write(t, "server: test.yaml\ncases:\n  - {name: x, "+keys+"}\n"))
		if got := configtest.Report(problems); !problems.Failed() || !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s, want %s", keys, got, want)
		}
	}
}

func TestProxiedToolsComeFromTheLockfile(t *testing.T) {
	lockfile := versions.Lockfile{Tools: map[string]versions.Locked{
		"mail_send": versions.Lock([]byte(`{"name":"mail_send","description":"Send mail.","inputSchema":{"type":"object"}}`), "1.0.0"),
	}}
	locked, err := lockfile.Encode()
	if err != nil {
		t.Fatal(err)
	}
	const file = `
mounts: {prefix: mail, egress: {hosts: mail.example.com}, upstream: {url: "https://mail.example.com/mcp"}}
filters: [versions: {lockfile: lock.yaml, block_unlocked: true}]`
	for keys, want := range map[string]string{
		`list: tools, expect: {names: [mail_send]}`:                                                                "[]",
		`call: mail_send, expect: {value: 1}, upstream: {tool: {server: mial, name: send}, result: {content: []}}`: `did you mean "mail"?`,
	} {
		path := configtest.Write(t, file, "lock.yaml", string(locked), "cases.yaml", "server: test.yaml\ncases: {name: x, "+keys+"}")
		cases, _ := Load(filepath.Join(filepath.Dir(path), "cases.yaml"))
		tree, problems := gateway.Parse(path, true)
		results, err := cases.Run(t.Context(), tree, problems)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(results[0].Failures)
		}
		if !strings.HasSuffix(got, want) {
			t.Errorf("%s\ngot %s, want %s", keys, got, want)
		}
	}
}

func TestAppendLeavesTheRestOfTheFileAlone(t *testing.T) {
	const before = "\ufeffserver: test.yaml\r\n\r\ncases:\r\n# a comment\r\n- {name: old, list: prompts, expect: {names: [hi]}}"
	path := write(t, before)
	appender, err := NewAppender(path, filepath.Join(filepath.Dir(path), configtest.Name))
	if err != nil {
		t.Fatal(err)
	}
	if err := appender.Append([]byte(`{"name":"new","read":"doc://terms","expect":{"value":"Net 30"}}`)); err != nil {
		t.Fatal(err)
	}
	after, _ := os.ReadFile(path)
	if want := before + "\r\n- name: new\r\n  read: doc://terms\r\n  expect:\r\n    value: Net 30\r\n"; string(after) != want {
		t.Errorf("got %q", after)
	}
	if _, err := NewAppender(path, path); err == nil {
		t.Error("a case for another tool file was accepted")
	}
}

func TestJUnitIsXMLWhateverAFailureSays(t *testing.T) {
	report, err := JUnit([]Suite{{File: "a", Results: []Result{{Name: "ok"}, {Name: "<bad>", Failures: []string{"]]>\x1b"}}}}, {File: "b", Error: "no"}})
	var parsed struct {
		Suites []junitSuite `xml:"testsuite"`
	}
	if err != nil || xml.Unmarshal(report, &parsed) != nil || parsed.Suites[0].Tests != 2 || parsed.Suites[0].Failures != 1 || parsed.Suites[1].Errors != 1 {
		t.Errorf("%v\n%s", err, report)
	}
}
