package grpc_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/mcp"
)

// A filter judges the prepared arguments, so preparing them again must find no other spelling.
func FuzzRespell(f *testing.F) {
	f.Add(`{"an_int64":1e3,"colour":2,"by_name":{"a":{"leaf_name":"x"}},"someBytes":"-_8","duration":"1.5s","numbers":["-0"]}`)
	l := newLab(f)
	f.Fuzz(func(t *testing.T, args string) {
		if mcp.Validate([]byte(args), 32) != nil || args[0] != '{' {
			return
		}
		route, request := l.route(t, "Lab_Echo", args)
		once, err := route.Component.Prepare(t.Context(), request)
		if err != nil {
			return
		}
		request.Args = once
		if twice, err := route.Component.Prepare(t.Context(), request); err != nil || string(twice) != string(once) {
			t.Errorf("%s became %s, and then %s, %v", args, once, twice, err)
		}
	})
}

func FuzzStatusDetails(f *testing.F) {
	f.Add("no%20such%ff", []byte("\x1a\x24\x0a\x1aa/google.protobuf.Duration\x12\x06\x08\x01\x10\x01\x08\x02"))
	l := newLab(f)
	f.Fuzz(func(t *testing.T, message string, details []byte) {
		got := l.call(t, "Lab_Echo", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Grpc-Status", "5")
			w.Header().Set("Grpc-Message", message)
			w.Header().Set("Grpc-Status-Details-Bin", base64.StdEncoding.EncodeToString(details))
			reply("", "")(w, r)
		})
		if !strings.Contains(got, "NOT_FOUND") && !strings.Contains(got, "past the limit") {
			t.Errorf("got %q", got)
		}
	})
}

// Server reflection gives the same descriptors.
func FuzzDescriptors(f *testing.F) {
	file := protodesc.ToFileDescriptorProto(structpb.File_google_protobuf_struct_proto)
	file.Name, file.Options = new("a.proto"), nil
	file.Service = []*descriptorpb.ServiceDescriptorProto{{Name: new("S"), Method: []*descriptorpb.MethodDescriptorProto{
		{Name: new("Get"), InputType: new("Struct"), OutputType: new("Value")},
	}}}
	set, _ := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{file}})
	f.Add(strings.ReplaceAll(string(set), "google.protobuf", "a.package.named")) // so that its types are not the well-known ones
	f.Fuzz(func(t *testing.T, set string) {
		env := composetest.Env(t, withSource("descriptors: set.pb, output_schemas: true"), "set.pb", set)
		if env.Problems.Failed() {
			return
		}
		ctx, request := composetest.Request(t, env, &compose.Caller{}, "", "{}")
		tools, err := serve(t, env).List(ctx, request.Call, compose.Tool)
		if err != nil {
			t.Fatal(err)
		}
		for _, tool := range tools.Components {
			if !tool.Def.IsValid() {
				t.Errorf("a tool is listed as %s", tool.Def)
			}
		}
	})
}
