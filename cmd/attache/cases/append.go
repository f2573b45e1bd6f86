package cases

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/yamlout"
)

// Appender adds a case to the end of a file as text, which leaves the rest exactly as it was written.
type Appender struct {
	path   string
	text   []byte
	indent string
}

// NewAppender checks that a case for toolFile can go in the file at path, which need not exist yet.
// That is worth knowing before the call is made.
func NewAppender(path, toolFile string) (*Appender, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return newFile(path, toolFile)
	}
	file, problems := Load(path)
	if problems.Failed() {
		return nil, &gateway.LoadError{Problems: problems}
	}
	named, errNamed := os.Stat(file.Server.Value)
	called, errCalled := os.Stat(toolFile)
	if errNamed != nil || errCalled != nil || !os.SameFile(named, called) {
		return nil, fmt.Errorf("%s: these cases are for %s, not %s", file.Server.Pos, file.Server.Name, toolFile)
	}
	doc := config.Parse(config.ReadFile(path, problems), problems)
	if doc == nil {
		return nil, &gateway.LoadError{Problems: problems}
	}
	keys := doc.Root.Content
	if list := keys[len(keys)-1]; keys[len(keys)-2].Value == "cases" && list.Kind == yaml.SequenceNode && list.Style&yaml.FlowStyle == 0 {
		return &Appender{path, doc.File.Data, strings.Repeat(" ", list.Column-1)}, nil
	}
	return nil, fmt.Errorf("%s: to be recorded into, the file must end with its cases, one under the other", path)
}

func newFile(path, toolFile string) (*Appender, error) {
	dir, errDir := filepath.Abs(filepath.Dir(path))
	server, errServer := filepath.Abs(toolFile)
	relative, errRelative := filepath.Rel(dir, server)
	_, errExists := os.Stat(dir)
	head, err := yamlout.Encode(yamlout.Node(rawjson.Object{{Key: "server", Value: rawjson.String(config.EscapeText(relative))}}.JSON()))
	return &Appender{path, append(head, "cases:\n"...), "  "}, errors.Join(errDir, errServer, errRelative, errExists, err)
}

// Append writes the file with a case, given in JSON, added.
func (a *Appender) Append(recorded jsontext.Value) error {
	item, err := yamlout.Encode(yamlout.Node(rawjson.Array(recorded)))
	if err != nil {
		return err
	}
	newline, text := "\n", bytes.Clone(a.text)
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, newline...)
	}
	for line := range strings.Lines(string(item)) {
		text = append(text, a.indent+strings.TrimSuffix(line, "\n")+newline...)
	}
	return os.WriteFile(a.path, text, 0o644)
}
