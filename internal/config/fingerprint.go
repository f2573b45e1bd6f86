package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Fingerprint returns a digest of values that leaves out where they were written, so settings
// that only moved in their file keep theirs. It covers exported fields only, and no functions.
func Fingerprint(values ...any) string {
	return fingerprinter{}.sum(values...)
}

// PortableFingerprint is Fingerprint for comparing two checkouts: it is the same wherever the tool
// file lies. It also leaves out the keys that are named, at any depth.
func PortableFingerprint(without []string, values ...any) string {
	return fingerprinter{true, without}.sum(values...)
}

type fingerprinter struct {
	portable bool
	without  []string
}

func (p fingerprinter) sum(values ...any) string {
	digest := sha256.New()
	p.write(digest, reflect.ValueOf(values))
	return hex.EncodeToString(digest.Sum(nil))
}

// located returns a file or a path without the tool file's own place, and any other value as it is.
func (p fingerprinter) located(value any) any {
	if file, ok := value.(File); ok && p.portable {
		return file.Data
	}
	if path, ok := value.(Path); ok && p.portable {
		if !path.IsSet() {
			return []byte(nil)
		}
		folder, _ := filepath.Abs(filepath.Dir(path.Pos.File))
		return []byte(strings.TrimPrefix(path.Value, folder))
	}
	return value
}

func (p fingerprinter) write(w io.Writer, value reflect.Value) {
	if !value.IsValid() {
		fmt.Fprint(w, "nil;")
		return
	}
	switch typed := p.located(value.Interface()).(type) {
	case Pos:
		fmt.Fprint(w, typed != Pos{}, ";") // an explicit false or 0 is not an absent one
		return
	case []byte:
		fmt.Fprintf(w, "%d:%s", len(typed), typed)
		return
	case Raw:
		if typed.IsSet() {
			fmt.Fprintf(w, "%s;", typed.quietly().JSON())
		}
		return
	}
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		p.write(w, value.Elem())
	case reflect.Struct:
		for f, member := range value.Fields() {
			if f.IsExported() && f.Type.Kind() != reflect.Func && !slices.Contains(p.without, f.Tag.Get("key")) {
				p.write(w, member)
			}
		}
	case reflect.Slice:
		fmt.Fprint(w, value.IsNil(), value.Len(), ";")
		for i := range value.Len() {
			p.write(w, value.Index(i))
		}
	case reflect.Map:
		var entries []string
		for key, member := range value.Seq2() {
			entries = append(entries, p.sum(key.Interface(), member.Interface()))
		}
		slices.Sort(entries)
		fmt.Fprint(w, strings.Join(entries, ","), ";")
	default:
		fmt.Fprintf(w, "%#v;", value.Interface())
	}
}

// quietly returns the value with env and file values in place, and reports nothing.
func (r Raw) quietly() Data {
	l := newLoader(r.from.loader.options, &Problems{})
	d := decoder{Document: &Document{File: r.from.File, Problems: l.problems, loader: l}, literal: r.from.literal}
	return d.data(r.node, plainText)
}
