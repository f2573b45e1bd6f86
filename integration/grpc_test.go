package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/attache-mcp/attache/compose/grpc/grpctest"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

// everyField is a test.v1.Everything with no field at its default, as protobuf writes it.
const everyField = `{"aDouble":0.1,"aFloat":"-Infinity","anInt32":-2147483648,"anInt64":"-9223372036854775808","aUint32":4294967295,` +
	`"aUint64":"18446744073709551615","aSint32":-1,"aSint64":"-9007199254740993","aFixed32":1,"aFixed64":"9007199254740993","anSfixed32":-2,` +
	`"anSfixed64":"-3","aBool":true,"text":"é \"😀\"","someBytes":"AP8=","colour":"GREEN","maybe":0,"numbers":["1","2"],"leaves":[{"leafName":"a"}],` +
	`"byName":{"k":{"leafName":"b"}},"byNumber":{"-5":"RED"},"byFlag":{"true":"yes"},"byLeaf":{"leafName":"c"},"time":"2026-01-02T03:04:05.000000006Z",` +
	`"duration":"1.500s","mask":"aBool,child.anInt32","object":{"a":[1,null]},"value":"v","list":[true],` +
	`"any":{"@type":"type.googleapis.com/test.v1.Everything.Leaf","leafName":"d"},"empty":{},"wrappedNumber":"7","wrappedText":""}`

const grpcTools = `
mounts:
  - prefix: lab
    egress: {hosts: [$LAB, $REST], allow_private: true, requests: declared}
    credentials: {client_credentials: {token_url: "http://$REST/token", client_id: gateway, client_secret: client-secret}}
    filters: [policy: {tools: [Lab_Echo], cel: '!has(args.anInt64) || args.anInt64 != "13"'}]
    grpc:
      url: http://$LAB
      metadata: {x-team: blue}
      retry: {max_attempts: 3, backoff: 1ms}
      max_messages: 3
    tools:
      - {name: flaky, grpc: {method: test.v1.Lab/Write, message: "${args}", retry: {retry_on: [unavailable]}}}
      - {name: hasty_write, grpc: {method: test.v1.Lab/Write, message: "${args}", timeout: 2s}}
      - {name: hasty_read, grpc: {method: test.v1.Lab/Read, message: "${args}", timeout: 2s}}
      - {name: misspelt, grpc: {method: test.v1.Lab/Reed}}
      - name: trailer
        steps: [{name: seen, grpc: {method: test.v1.Lab/Read, message: {id: trailer}, metadata: {x-who: "${args.who}"}}}]
        response: {template: "${steps.seen.body.metadata['x-who']} ${steps.seen.headers['x-attempt']} ${steps.seen.body.number}"}
      - {name: report, http: {url: "http://$REST/report", body: {}, method: POST, parse: xml}}
  - prefix: secure
    egress: {hosts: [$TLS], allow_private: true, tls: {ca: ca.pem}, requests: declared}
    grpc: {url: "https://$TLS", only: ["*/EchoNumber"]}
  - prefix: tunnel
    egress: {hosts: [$BARE], allow_private: true, proxy: "http://$PROXY"}
    grpc: {url: "http://$BARE", protos: [lab.proto], only: ["*/EchoNumber"]}
  - prefix: tls_tunnel
    egress: {hosts: [$TLS], allow_private: true, tls: {ca: ca.pem}, proxy: "http://$PROXY"}
    grpc: {url: "https://$TLS", protos: [lab.proto], only: ["*/EchoNumber"]}
  - prefix: guarded
    egress: {hosts: [$BARE]}
    grpc: {url: "http://$BARE", protos: [lab.proto], only: ["*/Write"]}
  - prefix: held
    egress: {hosts: [$TLS], allow_private: true, tls: {ca: ca.pem}, requests: ["POST /grpc.reflection.*/*", "POST /test.v1.Lab/Read"]}
    grpc: {url: "https://$TLS"}
    tools: [{name: first, grpc: {method: test.v1.Lab/Read, message: {id: held}}, response: {template: "${steps.first.body.hasDeadline}"}}]
  - prefix: bare
    egress: {hosts: [$BARE], allow_private: true}
    grpc: {url: "http://$BARE"}
  - prefix: late
    egress: {hosts: [$LATE], allow_private: true}
    grpc: {url: "http://$LATE", only: ["*/Write"]}
tools:
  - name: outer
    steps: [{name: echo, grpc: {method: test.v1.Lab/Echo, server: lab, message: {an_int64: "${args.n}"}}}]
    response: {template: "${steps.echo.body.anInt64}"}
  - {name: other_version, grpc: {method: test.v2.Lab/Echo, server: lab}}
`

type grpcGateway struct {
	*harness.Gateway
	lab, bare *grpctest.Server
	rest      *harness.Backend
	late      string
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	ca, proxy := testtool.NewAuthority(t), harness.StartTinyproxy(t)
	secure := grpctest.Start(t, grpctest.Options{Reflection: "v1alpha", Server: []grpc.ServerOption{
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "127.0.0.1").TLS}})),
	}})
	var tokens atomic.Int32
	g := grpcGateway{
		// The first token is refused, so that reflection itself has to renew it.
		lab: grpctest.Start(t, grpctest.Options{Reflection: "v1", Token: "access-token-2"}), bare: grpctest.Start(t, grpctest.Options{}), late: testtool.FreeAddress(t),
		rest: harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/token" {
				harness.JSON(fmt.Sprintf(`{"access_token":"access-token-%d","token_type":"Bearer"}`, min(tokens.Add(1), 2)))(w, r)
				return
			}
			fmt.Fprintf(w, "<sent over=%q>%s</sent>", r.Proto, r.Header.Get("Content-Type"))
		}),
	}
	file := strings.NewReplacer("$LAB", g.lab.Host, "$REST", g.rest.Host, "$TLS", secure.Host, "$BARE", g.bare.Host, "$LATE", g.late, "$PROXY", proxy.Address).Replace(grpcTools)
	g.Gateway = harness.Setup{Files: harness.Files{harness.ToolFile: file, "lab.proto": grpctest.Proto, "ca.pem": ca.CertPEM}}.Run(t)
	g.Await(t, "the servers have been reflected", func() bool {
		tools := g.Tools(t)
		return slices.Contains(tools, "lab_Lab_Echo") && slices.Contains(tools, "secure_Lab_EchoNumber") && slices.Contains(tools, "held_Lab_Write")
	})
	g.AwaitLog(t, "test.v1.Lab/Chat is left out")

	for name, test := range map[string]func(*testing.T){
		"every field": g.everyField, "results": g.results, "metadata": g.metadata, "retries": g.retries,
		"streams": g.streams, "a late server": g.lateServer,
	} {
		t.Run(name, test)
	}
	proxy.AwaitLog(t, "CONNECT "+g.bare.Host)
}

func (g grpcGateway) everyField(t *testing.T) {
	g.Call(t, "lab_Lab_Echo", everyField).ExpectText(t, everyField)
	nested := g.Call(t, "lab_Lab_Echo", `{"child":{"child":`+everyField+`}}`)
	if got := nested.Get("result", "structuredContent", "child", "child"); got != everyField {
		t.Errorf("got %s", nested)
	}
	listed := gjson.GetBytes(g.Request(t, mcp.MethodListTools, "{}").Body, `result.tools.#(name=="lab_Lab_Echo").outputSchema`).Raw
	if err := schema.MustCompile(listed).Validate(rawjson.Get(nested.Body, "result", "structuredContent")); err != nil {
		t.Errorf("the result does not fit the listed schema: %v", err)
	}
}

func (g grpcGateway) results(t *testing.T) {
	for _, row := range [][3]string{
		{"secure_Lab_EchoNumber", `{"value":9007199254740993}`, `"9007199254740993"`},
		{"tunnel_Lab_EchoNumber", `{}`, `"0"`},
		{"tls_tunnel_Lab_EchoNumber", `{}`, `"0"`},
		{"held_first", `{}`, `true`},
		{"outer", `{"n":12}`, `12`},
		{"lab_trailer", `{"who":"ann"}`, `ann 1 0`},
		{"lab_report", `{}`, `{"sent":{"@over":"HTTP/1.1","#text":"application/json"}}`},
	} {
		g.Call(t, row[0], row[1]).ExpectText(t, row[2])
	}
	for _, row := range [][3]string{
		{"lab_Lab_Read", `{"id":"a","status_code":5}`, `Lab_Read: status NOT_FOUND: {"code":"NOT_FOUND","message":"100% refusé",` +
			`"details":[{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"SCRIPTED"`},
		{"lab_Lab_Read", `{}`, `id`},
		{"lab_Lab_Echo", `{"an_int64":13}`, "refused by policy"},
		{"outer", `{"n":13}`, "refused by policy"},
		{"other_version", `{}`, "it calls test.v1.Lab/Echo, and not test.v2.Lab/Echo"},
		{"lab_misspelt", `{}`, `did you mean "test.v1.Lab/Read"?`},
		{"lab_flaky", `{"hung":true}`, `"hung" is not a field of test.v1.Script; did you mean "hang"?`},
		{"guarded_Lab_Write", `{"id":"guarded"}`, "it has a private address"},
		{"held_Lab_Write", `{"id":"held"}`, "egress.requests"},
		{"bare_Lab_Echo", `{}`, "it has no server reflection; give descriptors or protos"},
	} {
		g.Call(t, row[0], row[1]).ExpectFailure(t, row[2])
	}
	g.ExpectStat(t, 1, "envoy_attache_egress", "server=guarded", "verdict=denied")
	g.ExpectStat(t, 1, "envoy_attache_egress", "server=held", "verdict=denied")
	g.ExpectStat(t, 1, "envoy_attache_egress", "server=tunnel", "verdict=allowed")
}

func (g grpcGateway) metadata(t *testing.T) {
	const trace = "0af7651916cd43dd8448eb211c80319c"
	seen := g.With("traceparent", "00-"+trace+"-b7ad6b7169203331-01").Call(t, "lab_Lab_Write", `{"id":"metadata"}`).Text()
	harness.ExpectContains(t, seen, `"x-team":"blue"`, `"authorization":"Bearer access-token-2"`, `"content-type":"application/grpc"`, trace, `"hasDeadline":true`)
	if strings.Contains(seen, "x-attache") {
		t.Errorf("the server saw a header of attache's own: %s", seen)
	}
}

func (g grpcGateway) retries(t *testing.T) {
	for id, row := range map[string]struct {
		tool, script, failure string
		calls                 int
	}{
		"chosen":   {"lab_flaky", `"status_code":14,"until_attempt":3`, "", 3},
		"spent":    {"lab_flaky", `"status_code":14`, "status UNAVAILABLE (after 3 attempts)", 3},
		"unchosen": {"lab_Lab_Write", `"status_code":14`, "status UNAVAILABLE", 1},
		"read":     {"lab_hasty_read", `"hang":true,"until_attempt":2`, "", 2},
		"write":    {"lab_hasty_write", `"hang":true`, "perhaps written: hasty_write", 1},
	} {
		reply := g.Call(t, row.tool, fmt.Sprintf(`{"id":%q,%s}`, id, row.script))
		if begun, _ := g.lab.Calls(id); begun != row.calls || reply.IsError() != (row.failure != "") || !strings.Contains(reply.Text(), row.failure) {
			t.Errorf("%s: %d calls gave %s", id, begun, reply)
		}
	}
}

func (g grpcGateway) streams(t *testing.T) {
	awaitEnd := func(id string) {
		g.Await(t, "the server's side of "+id+" ends", func() bool {
			_, ended := g.lab.Calls(id)
			return ended == 1
		})
	}
	numbers := func(reply harness.Reply) string { return gjson.Get(reply.Text(), "[messages.#.number,truncated]").Raw }
	for script, want := range map[string]string{
		`{"id":"none"}`: `[[],false]`, `{"id":"two","messages":2}`: `[[0,1],false]`, `{"id":"endless","messages":3,"hang":true}`: `[[0,1,2],true]`,
	} {
		if reply := g.Call(t, "lab_Lab_Count", script); numbers(reply) != want {
			t.Errorf("%s: got %s, want %s", script, reply, want)
		}
	}
	awaitEnd("endless")
	g.Call(t, "lab_Lab_Count", `{"id":"broken","messages":1,"status_code":10}`).ExpectFailure(t, "status ABORTED")

	// Progress comes while the stream is open, and a client that then leaves ends it.
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	params := `{"name":"lab_Lab_Count","arguments":{"id":"left","messages":2,"hang":true},"_meta":{"progressToken":1}}`
	reply, _ := g.Stream(g.NewRequest(ctx, "1", mcp.MethodCallTool, params), func(message jsontext.Value) error {
		if string(rawjson.Get(message, "params", "progress")) == "2" {
			leave()
		}
		return nil
	})
	if ctx.Err() == nil {
		t.Errorf("there was no progress before %s", reply)
	}
	awaitEnd("left")
}

func (g grpcGateway) lateServer(t *testing.T) {
	var told atomic.Bool
	g.Connect(t, harness.Legacy, &sdk.ClientOptions{ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { told.Store(true) }})
	g.Call(t, "late_Lab_Write", `{"id":"a"}`).ExpectFailure(t, `the methods of server "late" are not known`)
	g.AwaitHealth(t, "api late reflection", health.Failing, "could not connect")

	late := grpctest.Start(t, grpctest.Options{Address: g.late, Reflection: "v1"})
	g.Await(t, "the client is told of new tools", told.Load)
	g.AwaitHealth(t, "api late reflection", health.OK)

	// A server that goes away in the middle of a write keeps its tools.
	go func() {
		for begun := 0; begun == 0 && t.Context().Err() == nil; begun, _ = late.Calls("cut") {
			time.Sleep(10 * time.Millisecond)
		}
		late.Stop()
	}()
	g.Call(t, "late_Lab_Write", `{"id":"cut","hang":true}`).ExpectFailure(t, "broke before it answered", "perhaps written: Lab_Write")
	g.Call(t, "late_Lab_Write", `{"id":"after"}`).ExpectFailure(t, "could not connect to "+g.late)
}

func TestTheCommandsKnowGRPC(t *testing.T) {
	t.Parallel()
	lab := grpctest.Start(t, grpctest.Options{Reflection: "v1"})
	file := fmt.Sprintf(`
egress: {hosts: [%q], allow_private: true, requests: declared}
filters: [versions: {lockfile: tools.lock.yaml}]
grpc: {url: "http://%[1]s", only: [test.v1.Lab/Echo*]}
mounts: [{prefix: inner, egress: {hosts: [%[1]q], allow_private: true}, grpc: {url: "http://%[1]s", only: ["*/Echo"]}}]
tools:
  - {name: outer, grpc: {method: test.v1.Lab/Echo, server: inner, message: {an_int64: 8}}}
  - name: both
    steps:
      - {name: first, grpc: {method: test.v1.Lab/Count, message: {id: a, messages: 1}}}
      - {name: second, grpc: {method: test.v1.Lab/Read, message: {id: b, status_code: 5}}}
`, lab.Host)
	dir := harness.Files{"tools.yaml": file, "fewer.yaml": strings.Replace(file, "Echo*", "Echo", 1)}.Write(t)
	for _, row := range []struct {
		command string
		status  int
		want    []string
	}{
		{"lock tools.yaml", 0, nil},
		{"list tools.yaml", 0, []string{"Lab_EchoNumber", "Calls the gRPC method test.v1.Lab/Echo."}},
		{"call tools.yaml both --trace --record a.cases.yaml", 1, []string{"/test.v1.Lab/Count → 200", `→ {"id":"a","messages":1}`, `← {"messages":[{"number":0`, "Already written, and not undone: first"}},
		{`call tools.yaml Lab_EchoNumber {"value":"7"} --record a.cases.yaml`, 0, []string{`"7"`}},
		{`call tools.yaml Lab_Echo {"an_int64":7,"a_string":"x","colour":1} --record a.cases.yaml`, 0, []string{`"anInt64"`}},
		{"call tools.yaml outer --record a.cases.yaml", 0, []string{`"8"`}},
		{"doctor tools.yaml", 0, []string{"reflection"}},
		{"test a.cases.yaml", 0, []string{"4 passed, 0 failed"}},
		{"graph tools.yaml", 0, []string{"a gRPC server"}},
		{"graph tools.yaml both", 0, []string{"POST /test.v1.Lab/Count"}},
		{"plan tools.yaml fewer.yaml", 0, []string{"Lab_EchoNumber", "major"}},
	} {
		out := harness.Attache(t, dir, strings.Fields(row.command)...)
		if out.Status != row.status {
			t.Errorf("%s: status %d\n%s%s", row.command, out.Status, out.Stdout, out.Stderr)
		}
		harness.ExpectContains(t, out.Stdout+out.Stderr, row.want...)
	}
	harness.ExpectContains(t, contentOf(t, filepath.Join(dir, "tools.lock.yaml")), "Lab_EchoNumber")
}
