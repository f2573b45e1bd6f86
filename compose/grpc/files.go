package grpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/reporter"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/attache-mcp/attache/internal/config"
)

// Complete implements config.Completer. It reads the methods from the files that the source names.
func (s *Settings) Complete(in *config.Document, _ *config.Server) {
	if s.reflects() {
		return
	}
	s.api = &api{}
	files, offers := fileSet{}, func(protoreflect.ServiceDescriptor) bool { return true }
	if s.Descriptors.IsSet() {
		files.addDescriptors(s.Descriptors, in.Problems)
	} else {
		named := s.compileProtos(in, files)
		offers = func(service protoreflect.ServiceDescriptor) bool {
			return slices.Contains(named, service.ParentFile().Path())
		}
	}
	if len(files) == 0 {
		return
	}
	made, err := s.newAPI(files, offers)
	switch {
	case err != nil:
		in.Problems.Errorf(s.Pos, "the descriptors are not valid: %s", plainly(err))
	case len(made.methods) == 0:
		in.Problems.Errorf(s.Pos, "the files define no service with a method")
	default:
		s.api = made
	}
}

func (f fileSet) addDescriptors(file config.File, problems *config.Problems) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(file.Data, &set); file.Data != nil && (err != nil || len(set.File) == 0) {
		problems.Errorf(file.Pos, "descriptors: %s is not a binary FileDescriptorSet, as protoc --descriptor_set_out and buf build write", file.Name)
		return
	}
	for _, described := range set.File {
		f[described.GetName()] = described
	}
}

// compileProtos adds the protos and what they import to files, and returns their names as imports.
func (s *Settings) compileProtos(in *config.Document, files fileSet) (named []string) {
	if len(s.Protos) == 0 && !in.Problems.Failed() {
		in.Problems.Errorf(s.Pos, "protos: expected at least one file")
	}
	sources := &protoSources{in: in, folders: slices.Clone(s.ImportPaths)}
	for _, file := range s.Protos {
		if file.Data == nil {
			return nil // that has been reported
		}
		name := sources.nameOf(file)
		if other, taken := sources.read.LoadOrStore(name, file); taken {
			in.Problems.Errorf(file.Pos, "protos: %s would be imported as %q, as %s is; set import_paths to a folder above both", file.Name, name, fileOf(other).Name)
			return nil
		}
		named = append(named, name)
	}
	if s.ImportPaths == nil {
		sources.folders = append(sources.folders, in.Folder())
	}
	report := func(err reporter.ErrorWithPos) error {
		at := err.GetPosition()
		file, _ := sources.read.Load(at.Filename)
		in.Problems.Errorf(config.Pos{File: fileOf(file).Name, Line: at.Line, Column: at.Col}, "%v", err.Unwrap())
		return nil
	}
	compiler := protocompile.Compiler{
		Resolver: protocompile.WithStandardImports(sources), SourceInfoMode: protocompile.SourceInfoStandard, Reporter: reporter.NewReporter(report, nil),
	}
	compiled, err := compiler.Compile(context.Background(), named...)
	if positioned, ok := errors.AsType[reporter.ErrorWithPos](err); ok {
		_ = report(positioned) // a missing import does not reach the reporter
	} else if err != nil && !errors.Is(err, reporter.ErrInvalidSource) {
		in.Problems.Errorf(s.Pos, "protos: %v", err)
	}
	if err != nil {
		return nil
	}
	for _, file := range compiled {
		files.add(file)
	}
	return named
}

// protoSources finds .proto files for the compiler, through the loader, so that a change to one causes a reload.
type protoSources struct {
	in      *config.Document
	folders []config.Path
	// read holds a config.File for each import name.
	read sync.Map
}

func fileOf(read any) config.File {
	file, _ := read.(config.File)
	return file
}

// nameOf returns a file's path below the first folder that holds it, adding its own if none does.
func (p *protoSources) nameOf(file config.File) string {
	for _, folder := range p.folders {
		if name, err := filepath.Rel(folder.Value, file.Path); err == nil && filepath.IsLocal(name) {
			return filepath.ToSlash(name)
		}
	}
	p.folders = append(p.folders, config.Path{Value: filepath.Dir(file.Path), Name: filepath.Dir(file.Name)})
	return filepath.Base(file.Path)
}

func (p *protoSources) FindFileByPath(name string) (protocompile.SearchResult, error) {
	if file, ok := p.read.Load(name); ok {
		return protocompile.SearchResult{Source: bytes.NewReader(fileOf(file).Data)}, nil
	}
	for _, folder := range p.folders {
		if path := filepath.Join(folder.Value, name); filepath.IsLocal(name) && p.in.CanRead(path) == nil {
			file := p.in.ReadFile(path, &yaml.Node{})
			file.Name = filepath.Join(folder.Name, name)
			p.read.Store(name, file)
			return protocompile.SearchResult{Source: bytes.NewReader(file.Data)}, nil
		}
	}
	if file := builtIn(name); file != nil {
		// As a proto it is linked to the user's own copy of whatever it imports, if there is one.
		return protocompile.SearchResult{Proto: describe(file)}, nil
	}
	return protocompile.SearchResult{}, fmt.Errorf("%q is in none of the import_paths", name)
}
