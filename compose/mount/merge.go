// Package mount puts servers together: it merges them, prefixes their names, and selects and
// overrides their components.
package mount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// Parts is what one file's server is made of.
type Parts struct {
	// Outline is what the file says of itself. Merge adds what the parts bring.
	Outline compose.Outline
	TTL     time.Duration
	// Own are the servers whose handlers do the work: the declared components, then the upstream.
	Own    []compose.Server
	Mounts []Mount
}

// Mount is a server inside another.
type Mount struct {
	Server compose.Server
	Prefix Prefix
	// OnClash keeps the prefix for the components whose own key is already taken.
	OnClash bool
	Pos     config.Pos
}

// member is one part of a merged server.
type member struct {
	compose.Server
	// onClash, where set, is the same server under the prefix that resolves a clash.
	onClash *prefixed
}

// merged is several servers as one. What is declared owns its key, whether or not the caller may
// see it, so that an upstream never shadows it. Among upstreams, the first to list a key has it.
type merged struct {
	outline compose.Outline
	ttl     time.Duration
	members []member
	owners  [len(compose.Kinds)]map[string]compose.Server
	latest  [len(compose.Kinds)]atomic.Pointer[derivedListing]
}

// Merge returns the parts as one server, and reports each key that two of them declare.
func Merge(parts Parts, problems *config.Problems) compose.Server {
	m := &merged{outline: parts.Outline, ttl: parts.TTL}
	m.outline.Servers = []string{m.outline.Name}
	for _, kind := range compose.Kinds {
		m.owners[kind] = map[string]compose.Server{}
	}
	var sections []section
	for _, own := range parts.Own {
		m.add(member{Server: own}, problems)
		absorb(&m.outline, own.Outline())
		sections = append(sections, section{own.Outline().Name, own.Outline()})
	}
	for _, mount := range parts.Mounts {
		m.add(mount.member(problems), problems)
		absorb(&m.outline, mount.Server.Outline())
		sections = append(sections, section{cmp.Or(mount.Prefix.Name, mount.Server.Outline().Name), mount.Server.Outline()})
	}
	addInstructions(&m.outline, sections)
	return m
}

func (mount Mount) member(problems *config.Problems) member {
	if mount.Prefix.Name == "" {
		return member{Server: mount.Server}
	}
	declared := mount.Server.Outline().Declared
	for _, resource := range slices.Concat(declared[compose.Resource], declared[compose.Template]) {
		if !mount.Prefix.shows(resource) {
			problems.Errorf(mount.Pos, "%q (%s) has no scheme:// for a prefix to follow: leave it out with except, or set uri_format",
				resource.URI, resource.Pos)
		}
	}
	if mount.OnClash {
		return member{mount.Server, newPrefixed(mount.Server, mount.Prefix)}
	}
	return member{Server: newPrefixed(mount.Server, mount.Prefix)}
}

func (m *merged) add(part member, problems *config.Problems) {
	m.members = append(m.members, part)
	for kind, components := range part.Outline().Declared {
		for _, component := range components {
			owner := part.Server
			if m.owners[kind][component.Key()] != nil && part.onClash != nil {
				owner, component = part.onClash, part.onClash.outward(component)
			}
			if key := component.Key(); m.owners[kind][key] != nil {
				first := slices.IndexFunc(m.outline.Declared[kind], func(c *compose.Component) bool { return c.Key() == key })
				problems.Errorf(component.Pos, "%s %q is listed twice by server %q, here and at %s: rename one, or mount it under a prefix",
					component.Kind, key, m.outline.Name, m.outline.Declared[kind][first].Pos)
				continue
			}
			m.owners[kind][component.Key()] = owner
			m.outline.Declared[kind] = append(m.outline.Declared[kind], component)
		}
	}
}

// owner returns the server that declared a key, or a template that matches it.
func (m *merged) owner(kind compose.Kind, key string) compose.Server {
	if owner := m.owners[kind][key]; owner != nil || kind != compose.Resource {
		return owner
	}
	for _, template := range m.outline.Declared[compose.Template] {
		if template.Matches(key) {
			return m.owners[compose.Template][template.URI]
		}
	}
	return nil
}

func (m *merged) Outline() *compose.Outline { return &m.outline }

func (m *merged) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	listings, err := m.listEach(ctx, call, kind)
	if err != nil {
		return nil, err
	}
	if latest := m.latest[kind].Load(); latest != nil && slices.Equal(latest.from, listings) {
		return latest.listing, nil
	}
	all := &compose.Listing{TTL: m.ttl}
	listed := map[string]bool{}
	claim := func(component *compose.Component, by compose.Server) bool {
		key := component.Key()
		owner := m.owner(kind, key)
		if owner != nil && owner != by || listed[key] {
			return false
		}
		if m.outline.Open[kind] { // otherwise the owners alone keep keys apart
			listed[key] = true
		}
		all.Components = append(all.Components, component)
		return true
	}
	for i, part := range m.members {
		for _, component := range listings[i].Components {
			claimed := claim(component, part.Server)
			if !claimed && part.onClash != nil && part.onClash.prefix.shows(component) {
				claim(part.onClash.outward(component), part.onClash)
			}
		}
		if part.Outline().Has(kind) {
			all.TTL, all.Private = min(all.TTL, listings[i].TTL), all.Private || listings[i].Private
			all.Partial = all.Partial || listings[i].Partial
		}
	}
	m.latest[kind].Store(&derivedListing{listings, all})
	return all, nil
}

// listEach asks the members that may have to wait all at once, so that the slowest sets the pace.
func (m *merged) listEach(ctx context.Context, call *compose.Call, kind compose.Kind) ([]*compose.Listing, error) {
	listings := make([]*compose.Listing, len(m.members))
	errs := make([]error, len(m.members))
	var waiting errgroup.Group
	for i, part := range m.members {
		if !part.Outline().Open[kind] {
			listings[i], errs[i] = part.List(ctx, call, kind)
			continue
		}
		waiting.Go(func() (err error) {
			defer func() {
				if recovered := recover(); recovered != nil {
					err = fmt.Errorf("listing panicked: %v", recovered)
				}
			}()
			listings[i], err = part.List(ctx, call, kind)
			return err
		})
	}
	return listings, errors.Join(append(errs, waiting.Wait())...)
}

func (m *merged) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	if owner := m.owner(kind, key); owner != nil {
		return owner.Resolve(ctx, call, kind, key)
	}
	// A member that lists the key beats one that would only try it, which beats any failure.
	var unlisted compose.Route
	failure := compose.ErrNotFound
	for i := range m.members {
		route, err := m.resolveOpen(ctx, call, i, kind, key)
		switch {
		case err == nil && !route.Component.Unlisted:
			return route, nil
		case err == nil && unlisted.Component == nil:
			unlisted = route
		case err != nil && errors.Is(failure, compose.ErrNotFound):
			failure = err
		}
	}
	if unlisted.Component != nil {
		return unlisted, nil
	}
	return compose.Route{}, failure
}

// resolveOpen looks among the components that one member has only at run time.
func (m *merged) resolveOpen(ctx context.Context, call *compose.Call, at int, kind compose.Kind, key string) (compose.Route, error) {
	part := m.members[at]
	if open := part.Outline().Open; !open[kind] && (kind != compose.Resource || !open[compose.Template]) {
		return compose.Route{}, compose.ErrNotFound
	}
	if part.onClash != nil {
		if bare, ok := part.onClash.prefix.inward(kind, key); ok && m.takenBefore(ctx, call, at, kind, bare) {
			return part.onClash.Resolve(ctx, call, kind, key)
		}
	}
	return part.Resolve(ctx, call, kind, key)
}

func (m *merged) takenBefore(ctx context.Context, call *compose.Call, at int, kind compose.Kind, key string) bool {
	if owner := m.owner(kind, key); owner != nil {
		return owner != m.members[at].Server
	}
	for earlier := range at {
		if route, err := m.resolveOpen(ctx, call, earlier, kind, key); err == nil && !route.Component.Unlisted {
			return true
		}
	}
	return false
}

func (m *merged) Watch(ctx context.Context, uris []string, notify func(compose.Change)) {
	for _, part := range m.members {
		if part.Outline().Open == [len(compose.Kinds)]bool{} {
			continue // only a reload changes what is declared
		}
		unowned := slices.DeleteFunc(slices.Clone(uris), func(uri string) bool {
			owner := m.owner(compose.Resource, uri)
			return owner != nil && owner != part.Server
		})
		part.Watch(ctx, unowned, notify)
		if part.onClash != nil && len(unowned) > 0 {
			part.onClash.Watch(ctx, unowned, func(change compose.Change) {
				if change.URI != "" {
					notify(change)
				}
			})
		}
	}
}
