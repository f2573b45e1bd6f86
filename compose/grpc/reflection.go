package grpc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxImportDepth bounds the rounds with a server that sends a file without what it imports.
const maxImportDepth = 32

// reflectionMethods returns the one method of server reflection under each of its names, whose messages are the same.
var reflectionMethods = sync.OnceValue(func() (all []*method) {
	descriptor := reflectionpb.File_grpc_reflection_v1_reflection_proto.Services().Get(0).Methods().Get(0)
	for _, version := range []string{"v1", "v1alpha"} {
		all = append(all, &method{
			MethodDescriptor: descriptor, types: types{dynamicpb.NewTypes(&protoregistry.Files{})},
			name: "grpc.reflection." + version + ".ServerReflection/ServerReflectionInfo", effect: http.MethodGet,
		})
	}
	return all
})

type (
	question = reflectionpb.ServerReflectionRequest
	answer   = reflectionpb.ServerReflectionResponse
)

// reflector reads a server's descriptors once.
type reflector struct {
	client  *client
	request *compose.Request
	method  *method
	// services are those that the server lists, sorted, and files describe them.
	services []string
	files    fileSet
}

func (r *reflector) read(ctx context.Context) error {
	if err := r.listServices(ctx); err != nil {
		return err
	}
	var questions []*question
	for _, service := range r.services {
		questions = append(questions, &question{MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service}})
	}
	r.files = fileSet{}
	asked := map[string]bool{}
	for round := 0; len(questions) > 0 && round < maxImportDepth; round++ {
		if err := r.addFiles(ctx, questions); err != nil {
			return err
		}
		questions = nil
		for _, name := range r.files.missing() {
			if !asked[name] {
				asked[name] = true
				questions = append(questions, &question{MessageRequest: &reflectionpb.ServerReflectionRequest_FileByFilename{FileByFilename: name}})
			}
		}
	}
	return nil
}

// listServices also finds which version of reflection the server has.
func (r *reflector) listServices(ctx context.Context) error {
	for _, r.method = range reflectionMethods() {
		answers, err := r.ask(ctx, []*question{{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{ListServices: "*"}}})
		// A proxy that routes by path answers 404 for a version that it does not know.
		if status, ok := errors.AsType[*rest.StatusError](err); ok && (status.Response.Code == codeUnimplemented || status.Response.Status == http.StatusNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if refusal := answers[0].GetErrorResponse(); refusal != nil {
			return fmt.Errorf("it does not list its services: %.300s", refusal.GetErrorMessage())
		}
		for _, service := range answers[0].GetListServicesResponse().GetService() {
			if !strings.HasPrefix(service.GetName(), "grpc.reflection.") {
				r.services = append(r.services, service.GetName())
			}
		}
		slices.Sort(r.services)
		return nil
	}
	return errors.New("it has no server reflection; give descriptors or protos")
}

// addFiles passes over an answer that is an error, since the other services can do without that file.
func (r *reflector) addFiles(ctx context.Context, questions []*question) error {
	answers, err := r.ask(ctx, questions)
	for _, answer := range answers {
		for _, encoded := range answer.GetFileDescriptorResponse().GetFileDescriptorProto() {
			file := &descriptorpb.FileDescriptorProto{}
			if err := proto.Unmarshal(encoded, file); err != nil {
				return fmt.Errorf("a descriptor is not valid: %s", plainly(err))
			}
			r.files[file.GetName()] = file
		}
	}
	return err
}

// ask sends the questions on one stream, and returns an answer to each.
func (r *reflector) ask(ctx context.Context, questions []*question) (answers []*answer, err error) {
	wire := &wireCall{method: r.method, budget: &r.request.Budget, maxMessages: len(questions)}
	for _, question := range questions {
		if wire.frames, err = appendFrame(wire.frames, question); err != nil {
			return nil, err
		}
	}
	response, err := r.client.Invoke(ctx, &template.Vars{Request: r.request}, &rest.Use{}, &rest.RPC{Name: r.method.name, Effect: r.method.effect, Protocol: wire})
	if err != nil {
		return nil, err
	}
	for _, message := range rawjson.Elements(rawjson.Get(response.Body.JSON, "messages")) {
		answers = append(answers, &answer{})
		if err := protojson.Unmarshal(message, answers[len(answers)-1]); err != nil {
			return nil, err
		}
	}
	if len(answers) != len(questions) {
		return nil, fmt.Errorf("it gave %d answers to %d questions", len(answers), len(questions))
	}
	return answers, nil
}

func (r *reflector) offers(service protoreflect.ServiceDescriptor) bool {
	return slices.Contains(r.services, string(service.FullName()))
}

// equal reports whether two readings found the same.
func (r *reflector) equal(other *reflector) bool {
	for name, file := range r.files {
		if !proto.Equal(file, other.files[name]) {
			return false
		}
	}
	return slices.Equal(r.services, other.services)
}
