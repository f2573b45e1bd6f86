package subscription

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/processor/transport"
)

// refresh records what the caller sees now, and watches it.
func (s *Stream) refresh(ctx context.Context) {
	snapshot, caller, _ := s.host.View()
	// The call never ends, so its bytes are not counted as in flight.
	call := snapshot.NewCall(caller)
	ctx, cancel := context.WithCancel(ctx)
	defer s.stopWatching() // the earlier watch, once the new one stands, so that nothing falls between them
	s.stopWatching = cancel

	for i, list := range lists {
		if s.lists[i] {
			s.fingerprints[i] = fingerprint(ctx, snapshot, call, list.kinds)
		}
	}
	digests, unsure := s.findResources(ctx, snapshot, call)
	s.digests, s.retry = digests, nil
	if unsure {
		s.retry = time.After(transport.KeepAliveEvery)
	}
	snapshot.Server.Watch(ctx, slices.Sorted(maps.Keys(digests)), func(change compose.Change) {
		if change.Caller != "" && change.Caller != caller.ID() {
			return
		}
		s.note(func(c *changes) {
			if _, watched := digests[change.URI]; watched {
				c.addResource(change.URI)
			}
			for i, list := range lists {
				c.lists[i] = c.lists[i] || change.URI == "" && slices.Contains(list.kinds, change.Kind)
			}
		})
	})
}

// noteReload notes what differs for the caller in a new snapshot.
func (s *Stream) noteReload(ctx context.Context) {
	fingerprints, digests := s.fingerprints, s.digests
	s.refresh(ctx)
	s.note(func(c *changes) {
		for i, now := range s.fingerprints {
			c.lists[i] = c.lists[i] || now != fingerprints[i] || now == unknown
		}
		for _, uri := range s.uris {
			before, had := digests[uri]
			if now, has := s.digests[uri]; had != has || before != now {
				c.addResource(uri)
			}
		}
	})
}

// findResources returns the digest of each subscribed resource that the caller may read. It is
// unsure where the store or an upstream could not say.
func (s *Stream) findResources(ctx context.Context, snapshot *compose.Snapshot, call *compose.Call) (digests map[string]string, unsure bool) {
	if s.session != nil {
		stored, err := s.session.Subscriptions(ctx)
		unsure = err != nil
		if !unsure {
			s.uris = texts(stored)
		}
	}
	digests = map[string]string{}
	for _, uri := range s.uris {
		resource, err := snapshot.Find(ctx, call, compose.Resource, uri)
		if err == nil {
			digests[uri] = resource.Digest
		} else if _, refused := errors.AsType[*compose.Refusal](err); !refused {
			unsure = true
		}
	}
	return digests, unsure
}

var fingerprintSeed = maphash.MakeSeed()

// unknown is the fingerprint of a list that every reload is taken to change: one that failed,
// or one that only upstreams could give, which an idle stream is no reason to ask.
const unknown = 0

func fingerprint(ctx context.Context, snapshot *compose.Snapshot, call *compose.Call, kinds []compose.Kind) uint64 {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	for _, kind := range kinds {
		if snapshot.Server.Outline().Open[kind] {
			return unknown
		}
		listing, err := snapshot.List(ctx, call, kind)
		if err != nil {
			return unknown
		}
		for _, component := range listing.Components {
			hash.Write(component.Def)
		}
	}
	return hash.Sum64()
}
