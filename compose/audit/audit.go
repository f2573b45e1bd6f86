// Package audit writes a line of JSON for each decision about a request.
package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/detect"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// maxArguments bounds the captured arguments, in bytes.
	maxArguments = 8 << 10
	// maxText bounds, in bytes, each field that a caller or a script can write.
	maxText = 1 << 10
)

var detectors = slices.Concat(detect.Secrets, detect.PII)

// sensitiveKey matches the names of arguments whose values are secret whatever they look like.
var sensitiveKey = regexp.MustCompile(`(?i)pass(word|wd|phrase|code)|secret|token$|(api|access|private)[-_ ]?key|authorization|credential|cookie|^(pwd|pin|otp|cvv|cvc|ssn)$`)

// Open returns Snapshot.Audit for the served file, or nil where it has no audit log or env is offline.
func Open(env *compose.Env) func(*compose.Request, compose.Decision) error {
	settings := env.Tree.Endpoint.Audit
	if settings == nil || !settings.File.IsSet() || env.Offline {
		return nil
	}
	path := settings.File.Value
	log, err := lease.Hold(env.Lease, "audit:"+path, func() (*journal, error) { return openJournal(path, env.Log) })
	if err != nil {
		env.Problems.Errorf(settings.File.Pos, "cannot open the audit log: %s", env.Tree.Secrets.Hide(err.Error()))
		return nil
	}
	return func(r *compose.Request, decision compose.Decision) error {
		var buffer [1024]byte
		err := log.append(appendRecord(append(buffer[:0], '{'), r, decision, settings.CaptureArguments.Value))
		if settings.FailClosed.Value {
			return err
		}
		return nil
	}
}

// appendRecord appends the members of a record that do not depend on its place in the log.
func appendRecord(out []byte, r *compose.Request, decision compose.Decision, capture bool) []byte {
	out = appendText(out, "call_id", r.ID)
	out = append(rawjson.AppendKey(out, "caller"), '{')
	out = appendText(out, "issuer", r.Caller.Issuer)
	out = appendText(out, "sub", r.Caller.Subject)
	out = append(appendText(out, "peer", r.Caller.Peer), '}')
	out = appendText(out, "method", cut(r.Method(), maxText))

	entry := r.Entry()
	if entry != nil {
		out = appendText(out, "server", entry.Origin)
	} else {
		out = appendText(out, "server", decision.Origin)
	}
	if entry != nil && !entry.Unlisted {
		out = appendText(out, "tool", entry.Name)
	} else {
		out = appendText(out, "tool", clean(r, r.Key))
	}
	if entry != nil && r.Op == compose.OpRead {
		out = appendText(out, "uri", clean(r, r.Key))
	}
	out = appendText(out, "step", strings.TrimSuffix(r.Path, "/"))

	out = appendText(out, "verdict", string(decision.Verdict))
	if decision.Filter != "" {
		out = appendText(out, "decided_by", decision.Server)
	}
	out = appendText(out, "filter", decision.Filter)
	out = appendText(out, "rule", decision.Rule)
	out = appendText(out, "reason", clean(r, decision.Reason))
	if len(r.Args) == 0 || r.Op == compose.OpRead {
		return out
	}
	out = appendHash(out, r.Args)
	if capture {
		out = appendArguments(out, r)
	}
	return out
}

func appendText(out []byte, key, value string) []byte {
	if value == "" {
		return out
	}
	return rawjson.AppendString(rawjson.AppendKey(out, key), value)
}

// clean redacts before it cuts, since half a secret would no longer be recognised.
func clean(r *compose.Request, text string) string {
	if text == "" {
		return ""
	}
	return cut(detectors.Redact(r.Secrets.Hide(text), new(detect.Found)), maxText)
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "")
}

// appendHash sorts keys but leaves numbers alone: RFC 8785 would make two long ids equal.
func appendHash(out []byte, args jsontext.Value) []byte {
	args = args.Clone()
	_ = args.Format(jsontext.ReorderRawObjects(true)) // it is valid
	sum := sha256.Sum256(args)
	out = append(rawjson.AppendKey(out, "arguments_hash"), `"sha256:`...)
	return append(hex.AppendEncode(out, sum[:]), '"')
}

func appendArguments(out []byte, r *compose.Request) []byte {
	args := detectors.RedactJSON(r.Secrets.HideJSON(appendWithoutSensitive(nil, r.Args)), new(detect.Found))
	if len(args) <= maxArguments && args.IsValid() {
		return append(rawjson.AppendKey(out, "arguments"), args...)
	}
	// What is cut is no longer JSON, so it goes as text under a key of its own.
	out = appendText(out, "arguments_start", cut(string(args), maxArguments))
	return fmt.Appendf(rawjson.AppendKey(out, "arguments_bytes"), "%d", len(r.Args))
}

// appendWithoutSensitive appends a value, compact, with a placeholder under each sensitive key.
func appendWithoutSensitive(out []byte, value jsontext.Value) []byte {
	switch value.Kind() {
	case '{':
		out = append(out, '{')
		for key, member := range rawjson.Members(value) {
			if sensitiveKey.MatchString(key) {
				member = jsontext.Value(`"[REDACTED]"`)
			}
			out = appendWithoutSensitive(rawjson.AppendKey(out, key), member)
		}
		return append(out, '}')
	case '[':
		out = append(out, '[')
		for _, element := range rawjson.Elements(value) {
			out = appendWithoutSensitive(rawjson.AppendComma(out), element)
		}
		return append(out, ']')
	}
	return append(out, value...)
}
