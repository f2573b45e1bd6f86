package template

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Escape appends text to a document in a form that stays text there.
type Escape func(document, text []byte) ([]byte, error)

// EscapeFor returns the Escape of an XML or HTML content type, and nil for any other.
func EscapeFor(contentType string) Escape {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";") // a malformed parameter must not turn escaping off
	mediaType = strings.TrimSpace(mediaType)
	switch {
	case mediaType == "text/html":
		return escapeHTML
	case strings.HasSuffix(mediaType, "/xml"), strings.HasSuffix(mediaType, "+xml"):
		return escapeXML
	}
	return nil
}

func escapeHTML(document, text []byte) ([]byte, error) {
	return append(document, html.EscapeString(string(text))...), nil
}

const cdataOpen, cdataClose = "<![CDATA[", "]]>"

var errNotXML = errors.New("it has a control character, which XML cannot hold")

func escapeXML(document, text []byte) ([]byte, error) {
	if bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\n\r", r) || r == 0xFFFE || r == 0xFFFF }) {
		return nil, errNotXML
	}
	if bytes.LastIndex(document, []byte(cdataOpen)) <= bytes.LastIndex(document, []byte(cdataClose)) {
		out := bytes.NewBuffer(document)
		err := xml.EscapeText(out, text)
		return out.Bytes(), err
	}
	// CDATA has no escapes, so the section is split wherever the text would help to end it.
	for _, c := range text {
		if c == '>' && bytes.HasSuffix(document, []byte("]]")) {
			document = append(document, cdataClose+cdataOpen...)
		}
		document = append(document, c)
	}
	if bytes.HasSuffix(text, []byte("]")) {
		document = append(document, cdataClose+cdataOpen...)
	}
	return document, nil
}

// CompileBody is CompileJSON for a request's body, which as a string may have ${+…} in it.
func CompileBody(env *compose.Env, scope Scope, shape config.Shape) *JSON {
	return compileJSON(&compiler{env: env, scope: scope, allowsRaw: shape.Kind == config.String}, shape)
}

// EvalEscaped is Eval for a template that may be the text of a document. Each placeholder there but
// a ${+…} passes through escape, unless it is the whole document or escape is nil.
func (j *JSON) EvalEscaped(ctx context.Context, vars *Vars, escape Escape) (jsontext.Value, error) {
	if escape == nil || !isDocument(j.root.parts) {
		return j.Eval(ctx, vars)
	}
	var document []byte
	for _, part := range j.root.parts {
		if part.value == nil {
			document = append(document, part.text...)
			continue
		}
		value, err := part.value.eval(ctx, vars)
		if err != nil {
			return nil, err
		}
		if part.value.raw {
			document = AppendText(document, value)
			continue
		}
		if document, err = escape(document, AppendText(nil, value)); err != nil {
			return nil, fmt.Errorf("%s: %w", part.value.written, err)
		}
	}
	return rawjson.AppendString(nil, document), nil
}

// isDocument reports whether there is more than one placeholder and the white space that a YAML block
// leaves around it.
func isDocument(parts []part) bool {
	isBlank := func(p part) bool { return p.value == nil && strings.TrimSpace(p.text) == "" }
	return len(slices.DeleteFunc(slices.Clone(parts), isBlank)) > 1
}
