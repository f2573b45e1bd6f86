package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// MaxFileSize is five times GitHub's OpenAPI description, among the largest that there are.
const MaxFileSize Bytes = 64 << 20

// Files returns the absolute path of every file that was read or looked for so far, even by a
// load that failed: a change to any of them may change the outcome.
func (t *Tree) Files() []string {
	t.loader.mu.Lock()
	defer t.loader.mu.Unlock()
	return slices.Sorted(maps.Keys(t.loader.files))
}

// ReadFile reads a file and adds it to Files. Data is nil where it could not be read, which is
// reported to the Problems that Load returned.
func (t *Tree) ReadFile(path Path) File { return t.loader.read(path) }

// ReadFile reads a file named on the command line. Data is nil where it could not be read.
func ReadFile(name string, problems *Problems) File {
	return newLoader(Options{}, problems).readNamed(name)
}

func (l *loader) readNamed(name string) File {
	absolute, err := filepath.Abs(name)
	file := File{Path: absolute, Name: name, Pos: Pos{File: name}}
	if err == nil {
		file.Data, err = l.contents(absolute)
	}
	if err != nil {
		l.problems.Errorf(file.Pos, "cannot read the file: %v", err)
	}
	return file
}

func (l *loader) read(path Path) File {
	file := File{Path: path.Value, Name: path.Name, Pos: path.Pos}
	if l.isUnresolved(path.Value) {
		return file
	}
	var err error
	if file.Data, err = l.contents(path.Value); err != nil {
		l.problems.Errorf(path.Pos, "cannot read %s: %v", path.Name, err)
	}
	return file
}

// contents reads each file once, so that one load sees one version of it.
func (l *loader) contents(path string) (data []byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	data = l.files[path]
	if data == nil {
		data, err = l.options.ReadFile(path)
		l.files[path] = data
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return data, err
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(MaxFileSize)+1))
	if err != nil {
		return nil, err
	}
	if Bytes(len(data)) > MaxFileSize {
		return nil, fmt.Errorf("it is larger than the limit of %s", MaxFileSize)
	}
	return data, nil
}
