// Package content finds secrets and personal data in arguments and results.
package content

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/detect"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Settings is the filter's own keys.
type Settings struct {
	Secrets config.Text `key:"secrets" enum:"none,warn,redact,block" doc:"What to do about keys and tokens. Default: none."`
	PII     config.Text `key:"pii" enum:"none,warn,redact,block" doc:"What to do about personal data. Default: none."`
}

// The actions.
const (
	none   = "none"
	warn   = "warn"
	redact = "redact"
	block  = "block"
)

// check is what is done about one set of detectors.
type check struct {
	detectors detect.Set
	action    string
}

type content struct {
	*rule.Rule
	checks []check
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	c := &content{Rule: r}
	// Secrets first: a key may hold something shaped like a card number.
	for _, check := range []check{
		{detect.Secrets, s.Secrets.Or(none)},
		{detect.PII, s.PII.Or(none)},
	} {
		if check.action == none {
			continue
		}
		if r.Warns() {
			check.action = warn
		}
		c.checks = append(c.checks, check)
	}
	if !s.Secrets.IsSet() && !s.PII.IsSet() {
		r.Errorf(r.Pos, "content needs secrets or pii, each one of none, warn, redact, block")
	}
	return rule.Behavior{
		Ops:    []compose.Op{compose.OpCall, compose.OpRead, compose.OpGet, compose.OpComplete},
		Stages: compose.Stages{Before: c.arguments, Send: c.screen, After: c.outcome, SeesErrors: true},
	}
}

func (c *content) arguments(_ context.Context, u *compose.Use) error {
	return verdict(scan(c.checks, "the arguments", &u.Args, detect.Set.RedactJSON, u.Warn))
}

func (c *content) outcome(_ context.Context, u *compose.Use) error {
	if u.Err != nil {
		return verdict(scan(c.checks, "the error", &u.Err, redactError, u.Warn))
	}
	return verdict(scan(c.checks, "the result", &u.Result, redactResult, u.Warn))
}

func verdict(blocked *rule.Violation, err error) error {
	if blocked != nil {
		return blocked
	}
	return err
}

// scan runs each check on a value, which it replaces where the action is to redact. It returns why
// the value is blocked, if it is, and fails where a warning cannot be recorded.
func scan[T any](checks []check, what string, value *T, clean func(detect.Set, T, *detect.Found) T, record func(string) error) (*rule.Violation, error) {
	var blocked detect.Found
	for _, check := range checks {
		var found detect.Found
		redacted := clean(check.detectors, *value, &found)
		if found == nil {
			continue
		}
		verb := "found"
		switch check.action {
		case block:
			blocked = append(blocked, found...)
			continue
		case redact:
			*value, verb = redacted, "redacted"
		}
		if err := record(fmt.Sprintf("%s %s in %s", verb, strings.Join(found, ", "), what)); err != nil {
			return nil, err
		}
	}
	if blocked != nil {
		return &rule.Violation{Reason: fmt.Sprintf("found %s in %s", strings.Join(blocked, ", "), what)}, nil
	}
	return nil, nil
}

func redactResult(detectors detect.Set, result *compose.Result, found *detect.Found) *compose.Result {
	for _, member := range result.Members {
		var inMember detect.Found
		var redacted jsontext.Value
		switch member.Key {
		case "content", "contents", "messages":
			redacted = redactBlocks(detectors, member.Value, &inMember)
		default:
			redacted = detectors.RedactJSON(member.Value, &inMember)
		}
		if inMember != nil {
			result = result.With(member.Key, redacted)
			found.Add(inMember...)
		}
	}
	if *found != nil && result.Cause != nil { // the log quotes it
		result = &compose.Result{Members: result.Members, Cause: redactError(detectors, result.Cause, found)}
	}
	return result
}

// redactBlocks follows the protocol's own structure, where alone a data or a blob is base64.
func redactBlocks(detectors detect.Set, value jsontext.Value, found *detect.Found) jsontext.Value {
	switch value.Kind() {
	case '[':
		var blocks []jsontext.Value
		for _, block := range rawjson.Elements(value) {
			blocks = append(blocks, redactBlocks(detectors, block, found))
		}
		return rawjson.Array(blocks...)
	case '{':
		block := rawjson.Split(value)
		for i, member := range block {
			switch {
			case (member.Key == "data" || member.Key == "blob") && member.Value.Kind() == '"':
			case member.Key == "content" || member.Key == "resource":
				block[i].Value = redactBlocks(detectors, member.Value, found)
			default:
				block[i].Value = detectors.RedactJSON(member.Value, found)
			}
		}
		return block.JSON()
	}
	return detectors.RedactJSON(value, found)
}

func redactError(detectors detect.Set, err error, found *detect.Found) error {
	if relayed, ok := errors.AsType[*mcp.Error](err); ok {
		return &mcp.Error{Code: relayed.Code, Message: detectors.Redact(relayed.Message, found), Data: detectors.RedactJSON(relayed.Data, found)}
	}
	return &redactedError{detectors.Redact(err.Error(), found), err}
}

// redactedError keeps its cause, so that a timeout still counts as one.
type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.cause }
