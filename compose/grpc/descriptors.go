package grpc

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	_ "google.golang.org/genproto/googleapis/rpc/errdetails" // the standard details of a status
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"
)

// fileSet is descriptors by their import names, wherever they came from.
type fileSet map[string]*descriptorpb.FileDescriptorProto

// add adds a file and what it imports, apart from those that the set has.
func (f fileSet) add(file protoreflect.FileDescriptor) {
	if f[file.Path()] != nil {
		return
	}
	f[file.Path()] = describe(file)
	for i := range file.Imports().Len() {
		f.add(file.Imports().Get(i).FileDescriptor)
	}
}

// describe returns a file as it would be read from the wire, which gives its options their Go types.
func describe(file protoreflect.FileDescriptor) *descriptorpb.FileDescriptorProto {
	described := &descriptorpb.FileDescriptorProto{}
	encoded, _ := proto.Marshal(protodesc.ToFileDescriptorProto(file)) // it is valid
	_ = proto.Unmarshal(encoded, described)
	return described
}

// missing returns the imports that the set lacks, sorted.
func (f fileSet) missing() (names []string) {
	for _, file := range f {
		for _, name := range file.Dependency {
			if f[name] == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// link resolves the files' references. Servers often lack a file that only defines options, so what
// is missing becomes a placeholder, and only the methods that need it are left out.
func (f fileSet) link() (*protoregistry.Files, error) {
	for _, name := range f.missing() {
		if file := builtIn(name); file != nil {
			f.add(file)
		}
	}
	return protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&descriptorpb.FileDescriptorSet{File: slices.Collect(maps.Values(f))})
}

// builtIn returns one of Google's common files, such as the well-known types and the annotations, or nil.
func builtIn(name string) protoreflect.FileDescriptor {
	file, err := protoregistry.GlobalFiles.FindFileByPath(name)
	if err != nil || !strings.HasPrefix(name, "google/") {
		return nil
	}
	return file
}

// types finds what an Any holds: a type of the server's own, or else one of Google's common ones.
type types struct{ *dynamicpb.Types }

func (t types) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	found, err := t.Types.FindMessageByURL(url)
	if err != nil && strings.Contains(url, "/google.") {
		return protoregistry.GlobalTypes.FindMessageByURL(url)
	}
	return found, err
}

// replyTypes shows an Any of an unknown type by its name alone, which is better than losing the reply.
type replyTypes struct{ types }

func (t replyTypes) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if found, err := t.types.FindMessageByURL(url); err == nil {
		return found, nil
	}
	return new(emptypb.Empty).ProtoReflect().Type(), nil
}

// libraryPrefix is the library's name, and a place in JSON that no user has seen.
var libraryPrefix = regexp.MustCompile(`proto:[ \x{a0}]|\(line \d+:\d+\): `)

// plainly returns what the protobuf library says is wrong.
func plainly(err error) string { return libraryPrefix.ReplaceAllString(err.Error(), "") }
