package grpc

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/match"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/attache-mcp/attache/internal/config"
)

// api is the methods of one server. It is immutable.
type api struct {
	// methods is by full name, and has those that cannot be called too.
	methods map[string]*method
	// names are its keys, sorted.
	names []string
	// served are the methods that are tools, sorted, and warnings say why others that were selected are not.
	served   []*method
	warnings []string
}

// method is one method of a service.
type method struct {
	// MethodDescriptor is nil offline, for a method that only reflection could describe.
	protoreflect.MethodDescriptor
	types types
	// name is the full name, as in shop.Orders/GetOrder, and tool is the name of its tool.
	name, tool string
	// effect is the HTTP method that it is like.
	effect string
	// unsupported says why it cannot be called, if it cannot.
	unsupported string
}

// newAPI returns the methods of the services in files that the server offers.
func (s *Settings) newAPI(files fileSet, offers func(protoreflect.ServiceDescriptor) bool) (*api, error) {
	linked, err := files.link()
	if err != nil {
		return nil, err
	}
	a, known := &api{methods: map[string]*method{}}, types{dynamicpb.NewTypes(linked)}
	for file := range linked.RangeFiles {
		for service := range each(file.Services()) {
			if !offers(service) || strings.HasPrefix(string(service.FullName()), "grpc.reflection.") {
				continue
			}
			for descriptor := range each(service.Methods()) {
				m := newMethod(descriptor, known)
				a.methods[m.name] = m
			}
		}
	}
	a.names = slices.Sorted(maps.Keys(a.methods))
	uses := map[string]int{}
	for _, name := range a.names {
		switch m := a.methods[name]; {
		case !s.selects(name):
		case m.unsupported != "":
			a.warnings = append(a.warnings, fmt.Sprintf("%s is left out: %s", name, m.unsupported))
		default:
			a.served = append(a.served, m)
			uses[m.tool]++
		}
	}
	for _, m := range a.served {
		if uses[m.tool] > 1 {
			m.tool = underscores.Replace(m.name)
		}
	}
	return a, nil
}

var underscores = strings.NewReplacer(".", "_", "/", "_")

// toolName returns Orders_GetOrder for shop.Orders/GetOrder.
func toolName(name string) string {
	return underscores.Replace(name[strings.LastIndexByte(name, '.')+1:])
}

func newMethod(descriptor protoreflect.MethodDescriptor, known types) *method {
	name := string(descriptor.Parent().FullName()) + "/" + string(descriptor.Name())
	m := &method{MethodDescriptor: descriptor, types: known, name: name, tool: toolName(name), effect: effectOf(descriptor)}
	uses := usesOf(descriptor.Input(), descriptor.Output())
	switch {
	case descriptor.IsStreamingClient():
		m.unsupported = "it takes a stream of messages, and a call has only one"
	case uses.undefined != "":
		m.unsupported = fmt.Sprintf("the descriptors do not define %s", uses.undefined)
	}
	return m
}

func effectOf(descriptor protoreflect.MethodDescriptor) string {
	options, _ := descriptor.Options().(*descriptorpb.MethodOptions)
	rule, _ := proto.GetExtension(options, annotations.E_Http).(*annotations.HttpRule)
	switch level := options.GetIdempotencyLevel(); {
	case level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS, level == descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN && rule.GetGet() != "":
		return http.MethodGet
	case rule.GetDelete() != "":
		return http.MethodDelete
	case level == descriptorpb.MethodOptions_IDEMPOTENT, rule.GetPut() != "":
		return http.MethodPut
	}
	return http.MethodPost
}

func (a *api) has(pattern string) bool {
	return slices.ContainsFunc(a.names, func(name string) bool { return match.Match(name, pattern) })
}

// find returns a method that can be called.
func (a *api) find(name string) (*method, error) {
	m := a.methods[name]
	if m == nil {
		names := a.names
		hint := config.Suggest(name, names)
		if at := slices.IndexFunc(names, func(known string) bool { return strings.HasSuffix(known, "."+name) }); at >= 0 {
			hint = cmp.Or(hint, config.Suggest(names[at], names)) // only its package was left out
		}
		return nil, fmt.Errorf("the server has no method %q%s", name, hint)
	}
	if m.unsupported != "" {
		return nil, fmt.Errorf("%s cannot be called: %s", name, m.unsupported)
	}
	return m, nil
}

// list is any of protoreflect's lists of descriptors.
type list[T any] interface {
	Len() int
	Get(int) T
}

func each[T any](items list[T]) func(yield func(T) bool) {
	return func(yield func(T) bool) {
		for i := range items.Len() {
			if !yield(items.Get(i)) {
				return
			}
		}
	}
}
