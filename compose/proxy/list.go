package proxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/match"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/upstream"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxTagged bounds the tools of one upstream that get stats of their own.
const maxTagged = 1000

// list is one of an upstream's lists, checked and indexed. It is immutable.
type list struct {
	listing *compose.Listing
	byKey   map[string]compose.Entry
	// offered is whether the upstream has such a list at all.
	offered bool
	digest  [sha256.Size]byte
}

// compile turns definitions into components. A list that has not changed comes back as the same
// one, so that every server above can keep what it made of it.
func (c *catalog) compile(kind compose.Kind, read upstream.List) *list {
	made := &list{listing: &compose.Listing{TTL: c.file.ListTTL.Or(defaultListTTL), Private: true}, offered: read.Offered}
	if read.HasTTL {
		made.listing.TTL = read.TTL
	}
	made.digest = sha256.Sum256(rawjson.Array(read.Definitions...))
	c.mu.Lock()
	latest := c.latest[kind]
	c.mu.Unlock()
	if latest != nil && latest.digest == made.digest && latest.offered == made.offered && latest.listing.TTL == made.listing.TTL {
		return latest
	}

	made.byKey = make(map[string]compose.Entry, len(read.Definitions))
	var keys []string
	for _, definition := range read.Definitions {
		key := rawjson.Text(definition, kind.KeyMember())
		names := []string{key} // the settings may use the upstream's name or the one that is served
		if kind == compose.Tool {
			names = append(names, servedName(key, c.prefixLength))
		}
		keys = append(keys, slices.Compact(slices.Clone(names))...)
		if !c.exposes(kind, names...) {
			continue
		}
		component, target, err := define(kind, definition, c.prefixLength)
		if err != nil {
			c.source.Log.Warn("a malformed definition is left out", zap.Stringer("kind", kind),
				zap.String("name", clip(c.source.Secrets.Hide(key))), zap.String("reason", clip(c.source.Secrets.Hide(err.Error()))))
			continue
		}
		if made.byKey[component.Key()].Component != nil {
			continue
		}
		component.Origin, component.OriginName = c.source.Server, component.Name
		if kind == compose.Tool {
			component.Prepare = schema.PrepareProxied(component.Def, c.strict)
		}
		component.Unwatched = c.source.Credentials.PerCaller()
		for _, scopes := range c.file.Scopes {
			if !kind.HasURI() && slices.Contains(names, scopes.Key.Value) {
				component.Scopes = append(component.Scopes, config.Values(scopes.Value)...)
			}
		}
		made.listing.Components = append(made.listing.Components, component)
		made.byKey[component.Key()] = compose.Entry{Component: component, Handle: c.handler(target)}
	}
	c.warnOfUnmatched(kind, keys)

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, component := range made.listing.Components {
		if kind == compose.Tool && len(c.tagged) < maxTagged {
			c.tagged[component.Name] = true
		}
		component.Untagged = kind == compose.Tool && !c.tagged[component.Name]
	}
	c.latest[kind] = made
	return made
}

func (c *catalog) handler(target upstream.Target) compose.Handler {
	return func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		result, err := c.source.Call(ctx, r, target)
		failure, unavailable := errors.AsType[*upstream.UnavailableError](err)
		if !unavailable || r.Op != compose.OpCall {
			return result, err
		}
		result = compose.Failed(err)
		result.Cause = fmt.Errorf("%w (%s)", err, failure.Reason()) // the log is told more than the client
		return result, nil
	}
}

func (c *catalog) exposure(kind compose.Kind) config.Exposure {
	switch kind {
	case compose.Tool:
		return c.file.Tools
	case compose.Prompt:
		return c.file.Prompts
	}
	return config.Exposure{Off: !c.file.Resources.Or(true)}
}

func (c *catalog) exposes(kind compose.Kind, keys ...string) bool {
	exposure := c.exposure(kind)
	names := func(pattern config.Text) bool { return matchesAny(pattern, keys) }
	return !exposure.Off && (exposure.Only == nil || slices.ContainsFunc(exposure.Only, names)) && !slices.ContainsFunc(exposure.Except, names)
}

func matchesAny(pattern config.Text, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return match.Match(key, pattern.Value) })
}

// warnOfUnmatched points out a name that the upstream does not list: a typo in except or scopes
// would leave open what it was meant to guard.
func (c *catalog) warnOfUnmatched(kind compose.Kind, keys []string) {
	warn := func(setting string, name config.Text) {
		c.source.Log.Warn(setting+" names something that the upstream does not list"+config.Suggest(name.Value, keys),
			zap.String("name", name.Value), zap.Stringer("at", name.Pos))
	}
	exposure := c.exposure(kind)
	for setting, patterns := range map[string][]config.Text{"only": exposure.Only, "except": exposure.Except} {
		for _, pattern := range patterns {
			if !matchesAny(pattern, keys) {
				warn(setting, pattern)
			}
		}
	}
	if kind != compose.Tool {
		return
	}
	for _, entry := range c.file.Scopes {
		if slices.Contains(keys, entry.Key.Value) {
			continue
		}
		c.source.Go(func() { // it may be a prompt's, which the tools should not wait to find out
			caller := &compose.Caller{}
			prompts, err := c.list(c.source.Context(), caller, compose.Prompt, minAgeToResolve)
			if err == nil && prompts.byKey[entry.Key.Value].Component == nil {
				warn("scopes", entry.Key)
			}
		})
	}
}

func clip(text string) string { return text[:min(len(text), 300)] }
