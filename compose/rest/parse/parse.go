// Package parse turns a body in XML, CSV or NDJSON into JSON.
package parse

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Format returns text as compact JSON, or nil where it holds no value. It may change text. Its
// errors say where the fault is.
type Format func(text []byte, limits *config.Limits) (jsontext.Value, error)

// CSV returns the format that makes each row an object, keyed by the first row.
func CSV(separator string) Format {
	comma, _ := utf8.DecodeRuneInString(separator)
	return func(text []byte, limits *config.Limits) (jsontext.Value, error) {
		reader := csv.NewReader(bytes.NewReader(text))
		reader.Comma = comma
		header, err := readHeader(reader)
		out := []byte{'['}
		for reader.ReuseRecord = true; err == nil; {
			var row []string
			if row, err = reader.Read(); err != nil {
				break
			}
			out = append(rawjson.AppendComma(out), '{')
			for i, field := range row {
				out = rawjson.AppendString(rawjson.AppendKey(out, header[i]), field)
			}
			out = append(out, '}')
			err = checkSize(out, limits) // each row repeats the header, so a small body can grow without bound
		}
		if !errors.Is(err, io.EOF) {
			return nil, err
		}
		return append(out, ']'), nil
	}
}

func readHeader(reader *csv.Reader) ([]string, error) {
	header, err := reader.Read()
	if err != nil {
		return nil, err
	}
	seen := make(map[string]bool, len(header))
	for i, name := range header {
		name = string([]rune(name)) // as JSON will have it
		if seen[name] {
			line, column := reader.FieldPos(i)
			return nil, fmt.Errorf("line %d, column %d: the header has %.80q twice", line, column, name)
		}
		seen[name] = true
	}
	return header, nil
}

// NDJSON makes an array of the values, of which each line that is not blank has one.
func NDJSON(text []byte, _ *config.Limits) (jsontext.Value, error) {
	out, number := append(make([]byte, 0, len(text)+2), '['), 0
	for line := range bytes.Lines(text) {
		number++
		value := jsontext.Value(bytes.TrimSpace(line))
		if len(value) == 0 {
			continue
		}
		if err := value.Compact(jsontext.AllowInvalidUTF8(false)); err != nil {
			if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
				err = syntax.Err
			}
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		out = append(rawjson.AppendComma(out), value...)
	}
	return append(out, ']'), nil
}

func checkSize(value []byte, limits *config.Limits) error {
	if len(value) > int(limits.CallBytes) {
		return &compose.LimitError{Limit: "call_bytes", Value: limits.CallBytes}
	}
	return nil
}
