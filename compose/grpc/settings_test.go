package grpc_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/grpc"
	"github.com/attache-mcp/attache/compose/grpc/grpctest"
	"github.com/attache-mcp/attache/compose/source"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	egress    = "egress: {hosts: ['api.test:9']}\n"
	shopProto = `syntax = "proto3"; package shop;
service Orders { rpc GetOrder(Query) returns (Query); rpc Cancel(Query) returns (Query); }
message Query { string order_id = 1; repeated Query parts = 2; map<string, Query> named = 3; }`
)

func withSource(keys string) string {
	return egress + "grpc: {url: 'http://api.test:9', " + keys + "}\n"
}

func withStep(keys string) string { return "tools: [{name: t, grpc: {" + keys + "}}]\n" }

func TestProblems(t *testing.T) {
	const mounted = "{egress: {hosts: ['api.test:9']}, grpc: {url: 'http://api.test:9', only: [shop.Orders/Get*]}, prefix: "
	shop := withSource("protos: [shop.proto]")
	for _, row := range [][2]string{
		{"grpc: {url: 'http://api.test:9'}", "needs its own egress"},
		{egress + "grpc: {url: 'api.test:9'}", "url: expected a URL that starts with"},
		{withSource("protos: [syntax.proto]"), `syntax.proto:2:22: syntax error`},
		{withSource("protos: [type.proto]"), `type.proto:2:13: field A.b: unknown type B`},
		{withSource("protos: [import.proto]"), `import.proto:2:8: "gone.proto" is in none of the import_paths`},
		{withSource("protos: [outer.proto]"), `syntax.proto:2:22: syntax error`},
		{withSource("protos: [empty.proto]"), "no service with a method"},
		{withSource("protos: []"), "expected at least one file"},
		{withSource("protos: [gone.proto]"), "cannot read"},
		{withSource("descriptors: shop.proto"), "is not a binary FileDescriptorSet"},
		{withSource("import_paths: [.]"), "import_paths has no effect without protos"},
		{withSource("only: [shop.Orders]"), "only: expected a method's full name or a glob"},
		{withSource("protos: [shop.proto], except: [shop.Orders/Cancl]"), `no method matches "shop.Orders/Cancl"; did you mean "shop.Orders/Cancel"?`},
		{withSource("protos: [lab.proto], except: ['*/Chat']"), "warning: test.v1.Lab/Upload is left out: it takes a stream"},
		{withSource("metadata: {grpc-timeout: 1S}"), "belong to the protocol"},
		{withSource("retry: {max_attempts: 2, retry_on: [UNAVAILABL]}"), `did you mean "UNAVAILABLE"?`},
		{withStep("method: shop.Orders/GetOrder"), "a grpc step needs grpc"},
		{shop + withStep("method: shop.Orders.GetOrder"), "method: expected a method's full name"},
		{shop + withStep("method: shop.Orders/GetOrders"), `did you mean "shop.Orders/GetOrder"?`},
		{shop + withStep("method: Orders/GetOrder"), `did you mean "shop.Orders/GetOrder"?`},
		{shop + withStep("method: shop.Orders/GetOrder, message: [1]"), "message: expected a map"},
		{shop + withStep("method: shop.Orders/GetOrder, message: {order_id: a, parts: [{named: {a: {orderID: b}}}]}"), `:3:100: "orderID" is not a field of shop.Query; did you mean "orderId"?`},
		{"mounts: [" + mounted + "a}]\n" + withStep("method: shop.Orders/Cancel"), `the only or except of server "a" leaves out shop.Orders/Cancel`},
		{"mounts: [" + mounted + "a}]\n" + withStep("method: shop.Orders/GetOrder, timeout: 1s"), "a mounted server makes its own calls"},
		{"mounts: [" + mounted + "a}, " + mounted + "b}]\n" + withStep("method: shop.Orders/GetOrder"), `servers "a" and "b" may both have`},
		{"mounts: [" + mounted + "orders}]\n" + withStep("method: shop.Orders/GetOrder, server: order"), `did you mean "orders"?`},
	} {
		const head = "syntax = \"proto3\";\n"
		env := composetest.Env(t, row[0], "shop.proto", shopProto, "lab.proto", grpctest.Proto, "empty.proto", head,
			"syntax.proto", head+"message A { string b }", "type.proto", head+"message A { B b = 1; }",
			"import.proto", head+`import "gone.proto";`, "outer.proto", head+`import "syntax.proto";`)
		if report := configtest.Report(env.Problems); !strings.Contains(report, row[1]) || strings.Contains(report, "\n") {
			t.Errorf("%s\n got: %s\nwant: %s", row[0], report, row[1])
		}
	}
}

func TestReaches(t *testing.T) {
	reflection := []string{"POST /grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "POST /grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}
	for file, want := range map[string][]string{
		withSource("protos: [shop.proto], except: ['*/Cancel']"):                              {"POST /shop.Orders/GetOrder"},
		withSource("protos: [shop.proto], only: []") + withStep("method: shop.Orders/Cancel"): {"POST /shop.Orders/Cancel"},
		withSource(""): append(reflection, "POST /${name}/${name}"),
		withSource("only: [shop.Orders/Get*, 'pay.*']"): append(reflection, "POST /shop.Orders/Get${name}", "POST /pay.${name}/${name}"),
	} {
		var got []string
		for _, reach := range composetest.Env(t, file, "shop.proto", shopProto).Server.Reaches() {
			got = append(got, reach.String())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s\n got: %q\nwant: %q", file, got, want)
		}
	}
}

// serve returns the source of a tool file as a server.
func serve(t testing.TB, env *compose.Env) compose.Server {
	t.Helper()
	server := config.Find[*grpc.Settings](env.Server.Sources).Serve(t.Context(), env, source.Options{})
	if env.Problems.Failed() {
		t.Fatal(configtest.Report(env.Problems))
	}
	return server
}

func TestToolsFromFiles(t *testing.T) {
	lab, err := grpctest.Compile(t.Context(), grpctest.Proto)
	if err != nil {
		t.Fatal(err)
	}
	withoutImports, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(lab)}})
	if err != nil {
		t.Fatal(err)
	}
	for keys, want := range map[string]string{
		"descriptors: lab.binpb":                                     "Lab_Count Lab_Echo Lab_EchoNumber Lab_Read Lab_Write",
		"protos: [saved.proto]":                                      "Orders_Cancel Orders_GetOrder",
		"protos: [p/v2/shop.proto], import_paths: [p]":               "Orders_GetOrder",
		"protos: [p/v2/shop.proto, p/shop.proto], import_paths: [p]": "Orders_Cancel shop_Orders_GetOrder shop_v2_Orders_GetOrder",
	} {
		env := composetest.Env(t, withSource(keys), "lab.binpb", string(withoutImports),
			"saved.proto", "\ufeff"+strings.ReplaceAll(shopProto, "\n", "\r\n"), "p/shop.proto", shopProto,
			"p/v2/shop.proto", `syntax = "proto3"; package shop.v2; import "shop.proto"; service Orders { rpc GetOrder(Query) returns (Query); }`)
		var names []string
		for _, tool := range serve(t, env).Outline().Declared[compose.Tool] {
			names = append(names, tool.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}

func TestDefinitions(t *testing.T) {
	definitions := rawjson.Object{}
	for _, tool := range serve(t, composetest.Env(t, withSource("protos: [lab.proto]"), "lab.proto", grpctest.Proto)).Outline().Declared[compose.Tool] {
		definitions = definitions.With(tool.Name, tool.Def)
	}
	for path, want := range map[string]string{
		"Lab_Echo description":                                                    `"Returns what it is given."`,
		"Lab_Echo annotations":                                                    `{"readOnlyHint":true,"title":"test.v1.Lab/Echo"}`,
		"Lab_Read annotations readOnlyHint":                                       `true`,
		"Lab_Write annotations":                                                   `{"title":"test.v1.Lab/Write"}`,
		"Lab_Write inputSchema required":                                          `["id"]`,
		"Lab_Write inputSchema properties statusCode":                             `{"type":"integer","format":"int32","description":"The status to fail with."}`,
		"Lab_Echo inputSchema properties aUint64":                                 `{"type":"string","format":"uint64","pattern":"^[0-9]+$"}`,
		"Lab_Echo inputSchema properties colour":                                  `{"type":"string","enum":["COLOUR_UNSPECIFIED","RED","GREEN","LIME"],"description":"RED: Like a brick."}`,
		"Lab_Echo inputSchema properties byText":                                  `{"type":"string","description":"Give at most one of byText, byLeaf."}`,
		"Lab_Echo inputSchema properties maybe":                                   `{"type":"integer","format":"int32"}`,
		"Lab_Echo inputSchema properties child":                                   `{"$ref":"#/$defs/test.v1.Everything"}`,
		"Lab_Echo inputSchema properties time":                                    `{"type":"string","format":"date-time"}`,
		"Lab_Echo inputSchema properties wrappedText":                             `{"type":"string"}`,
		"Lab_EchoNumber inputSchema properties value format":                      `"int64"`,
		"Lab_EchoNumber outputSchema":                                             ``,
		"Lab_Count outputSchema properties messages items properties number type": `"integer"`,
	} {
		if got := string(rawjson.Get(definitions.JSON(), strings.Fields(path)...)); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", path, got, want)
		}
	}
}
