// Package audit writes a line of JSON for each decision about a request, and for how it ended.
package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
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

// Attach has a snapshot write to the served file's audit log, unless it has none or env is offline.
func Attach(env *compose.Env, snapshot *compose.Snapshot) {
	settings := env.Tree.Endpoint.Audit
	if settings == nil || !settings.File.IsSet() || env.Offline {
		return
	}
	path := settings.File.Value
	log, err := lease.Hold(env.Lease, "audit:"+path, func() (*journal, error) { return openJournal(path, env.Log) })
	if err != nil {
		env.Problems.Errorf(settings.File.Pos, "cannot open the audit log: %s", env.Tree.Secrets.Hide(err.Error()))
		return
	}
	snapshot.Audit = func(r *compose.Request, decision compose.Decision) error {
		var buffer [1024]byte
		record := appendRequest(append(buffer[:0], '{'), r, decision.Origin, settings.Claims)
		err := log.append(appendDecision(record, r, decision, settings))
		if settings.FailClosed.Value {
			return err
		}
		return nil
	}
	if settings.Outcomes.Value {
		snapshot.OnEnd = append(snapshot.OnEnd, func(r *compose.Request, ending compose.Ending) {
			var buffer [1024]byte
			record := appendRequest(append(buffer[:0], '{'), r, "", settings.Claims)
			_ = log.append(appendEnding(record, r, ending)) // nothing is left to refuse, and the next record counts it as lost
		})
	}
}

// appendRequest appends who asked for what. origin is the server of a component that a filter hid.
func appendRequest(out []byte, r *compose.Request, origin string, claims []config.Text) []byte {
	out = appendText(out, "call_id", r.ID)
	out = appendCaller(rawjson.AppendKey(out, "caller"), r.Caller, claims)
	out = appendText(out, "method", cut(r.Method(), maxText))

	entry := r.Entry()
	if entry != nil {
		out = appendText(out, "server", entry.Origin)
	} else {
		out = appendText(out, "server", origin)
	}
	if entry != nil && !entry.Unlisted {
		out = appendText(out, "tool", entry.Name)
	} else {
		out = appendText(out, "tool", clean(r, r.Key))
	}
	if entry != nil && r.Op == compose.OpRead {
		out = appendText(out, "uri", clean(r, r.Key))
	}
	return appendText(out, "step", strings.TrimSuffix(r.Path, "/"))
}

func appendCaller(out []byte, caller *compose.Caller, claims []config.Text) []byte {
	out = appendText(append(out, '{'), "issuer", caller.Issuer)
	out = appendText(out, "sub", caller.Subject)
	out = appendText(out, "peer", caller.Peer)
	out = appendText(out, "client_id", cut(caller.ClientID(), maxText))
	var held rawjson.Object
	for _, name := range claims {
		// An issuer may lay its claims out over several lines. A missing one does not compact either.
		value := caller.Claim(name.Value).Clone()
		if value.Compact() != nil {
			continue
		}
		if len(value) > maxText {
			value = rawjson.String(cut(string(value), maxText))
		}
		held = held.With(name.Value, value)
	}
	if held != nil {
		out = append(rawjson.AppendKey(out, "claims"), held.JSON()...)
	}
	return append(out, '}')
}

func appendEnding(out []byte, r *compose.Request, ending compose.Ending) []byte {
	out = appendText(out, "outcome", string(ending.Outcome))
	out = strconv.AppendFloat(rawjson.AppendKey(out, "duration_ms"), float64(ending.Took.Microseconds())/1e3, 'f', -1, 64)
	out = strconv.AppendInt(rawjson.AppendKey(out, "arguments_bytes"), int64(len(r.Args)), 10)
	out = strconv.AppendInt(rawjson.AppendKey(out, "result_bytes"), int64(ending.ResultBytes()), 10)
	requests, hosts := ending.Traffic.Sent()
	if requests == 0 {
		return out
	}
	for i, host := range hosts {
		hosts[i] = r.Secrets.Hide(host)
	}
	out = strconv.AppendInt(rawjson.AppendKey(out, "upstream_requests"), int64(requests), 10)
	return append(rawjson.AppendKey(out, "upstream_hosts"), rawjson.Strings(hosts)...)
}

func appendDecision(out []byte, r *compose.Request, decision compose.Decision, settings *config.Audit) []byte {
	out = appendText(out, "verdict", string(decision.Verdict))
	if decision.Filter != "" {
		out = appendText(out, "decided_by", decision.Server)
	}
	out = appendText(out, "filter", decision.Filter)
	out = appendText(out, "rule", decision.Rule)
	out = appendText(out, "reason", clean(r, decision.Reason))
	if decision.Deciders != nil {
		out = append(rawjson.AppendKey(out, "deciders"), '[')
		for _, decider := range decision.Deciders {
			out = appendCaller(rawjson.AppendComma(out), decider, settings.Claims)
		}
		out = append(out, ']')
	}
	if len(r.Args) == 0 || r.Op == compose.OpRead {
		return out
	}
	out = appendHash(out, r.Args)
	if settings.CaptureArguments.Value {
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

func appendHash(out []byte, args jsontext.Value) []byte {
	sum := sha256.Sum256(rawjson.Sorted(args))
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
