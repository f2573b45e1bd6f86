package resources

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// Assembly is what a gateway should serve.
type Assembly struct {
	Gateway *Gateway
	// Faults are the gateway's own. With an error among them, Files is nil.
	Faults Faults
	Files  Files
	// Tools counts the declared tools.
	Tools int
	// State is the settings that a pod reads only as it starts.
	State config.State
	// Servers has an entry for each one, by Key, once the gateway's own keys could be read.
	Servers map[string]*Outcome
}

// Outcome is what became of one server.
type Outcome struct {
	// NotAllowed is set where its namespace may not attach.
	NotAllowed bool
	// Faults are those of its present version.
	Faults Faults
	// Served is the version in Files, which is an earlier one if Faults has an error. It is nil for none.
	Served *Meta
	// Tools counts that version's declared tools. With Remote, it also has those that its upstream lists.
	Tools  int
	Remote bool
}

// candidate is a server's versions that passed on their own. Either may be nil.
type candidate struct {
	*Outcome
	present  *part
	lastGood func() *part
	chosen   *part
	// deleted is set for a server that only the previous files have.
	deleted bool
}

// Assemble joins a gateway and the servers that name it. A server with an error keeps the version
// that it has in previous, which may be nil, for as long as that is within its allowance.
func Assemble(ctx context.Context, g *Gateway, servers []*Server, read Reader, previous Files) *Assembly {
	read = once(read)
	a := &Assembly{Gateway: g, Servers: map[string]*Outcome{}}
	root, faults := gatewayPart(g, read)
	lastGood, err := previous.split()
	a.Faults = slices.Concat(g.checkMode(), g.checkPorts(), g.checkAllowances(), faults)
	if err != nil {
		a.Faults = append(a.Faults, Fault{Place: "status", Message: err.Error()})
	}
	if a.Faults == nil {
		// Its other errors may be names that only the servers declare.
		a.Faults = g.load(ctx, ToolFile, root).refusals(root)
	}
	if a.Faults != nil {
		return a
	}

	var candidates []*candidate
	for _, server := range slices.SortedFunc(slices.Values(servers), oldestFirst) {
		c := g.admit(ctx, root, server, read, lastGood[server.Key()])
		a.Servers[server.Key()], candidates = c.Outcome, append(candidates, c)
	}
	l := g.loadAll(ctx, root, candidates)
	if l.problems.Failed() {
		for _, key := range slices.Sorted(maps.Keys(lastGood)) {
			if a.Servers[key] == nil {
				c := g.newCandidate(ctx, root, lastGood[key].Meta, lastGood[key])
				c.deleted, candidates = true, append(candidates, c)
			}
		}
		l = g.settleConflicts(ctx, root, candidates)
	}
	a.Faults = slices.Concat(l.errors(root), l.refusals(root), g.checkReplicas(l.tree.Endpoint.State))
	if !a.Faults.Failed() {
		a.record(l, candidates)
	}
	return a
}

func oldestFirst(a, b *Server) int {
	return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Key(), b.Key()))
}

// newCandidate returns one whose last good version is earlier, if that is still within its allowance.
func (g *Gateway) newCandidate(ctx context.Context, root *part, server Meta, earlier *part) *candidate {
	allowance := g.allowanceOf(server.Namespace)
	return &candidate{Outcome: &Outcome{NotAllowed: allowance == nil}, lastGood: func() *part {
		if allowance == nil || earlier == nil || earlier.UID != server.UID || g.vet(ctx, root, earlier, allowance).Failed() {
			return nil
		}
		return earlier
	}}
}

func (g *Gateway) admit(ctx context.Context, root *part, server *Server, read Reader, earlier *part) *candidate {
	c := g.newCandidate(ctx, root, server.Meta, earlier)
	if c.NotAllowed {
		c.Faults = Faults{{Place: "spec.gateway", Message: fmt.Sprintf("the ToolGateway %s does not list the namespace %s under tenants", g.Key(), server.Namespace)}}
		return c
	}
	present, faults := serverPart(server, read)
	c.Faults = faults
	if faults == nil {
		c.Faults = g.vet(ctx, root, present, g.allowanceOf(server.Namespace))
	}
	if c.Faults.Failed() {
		c.chosen = c.lastGood()
	} else {
		c.present, c.chosen = present, present
	}
	return c
}

// settleConflicts starts from what is served, and takes each change that adds no error. So the
// server that came last is the one that is refused, and one that was deleted stays for as long
// as the gateway's own keys name its tools.
func (g *Gateway) settleConflicts(ctx context.Context, root *part, candidates []*candidate) *load {
	for _, c := range candidates {
		if c.present != nil || c.deleted {
			c.chosen = c.lastGood()
		}
	}
	settled := g.loadAll(ctx, root, candidates)
	for _, c := range candidates {
		before := c.chosen
		if c.present == nil && !c.deleted {
			continue
		}
		if before != nil && c.present != nil && bytes.Equal(before.keys, c.present.keys) && maps.EqualFunc(before.files, c.present.files, bytes.Equal) {
			before.Meta = c.present.Meta
			continue
		}
		c.chosen = c.present
		blamed := cmp.Or(c.present, root)
		tried, known := g.loadAll(ctx, root, candidates), settled.errors(blamed)
		if added := slices.DeleteFunc(tried.errors(blamed), func(fault Fault) bool { return slices.Contains(known, fault) }); len(added) > 0 {
			c.Faults, c.chosen = added, before
		} else {
			settled = tried
		}
	}
	return g.loadAll(ctx, root, candidates) // anew, for the generations that alone have changed
}

func (g *Gateway) loadAll(ctx context.Context, root *part, candidates []*candidate) *load {
	var chosen []*part
	for _, c := range candidates {
		if c.chosen != nil {
			chosen = append(chosen, c.chosen)
		}
	}
	l := g.load(ctx, ToolFile, root, chosen...)
	if l.printMesh() > maxSize || l.files.size() > maxSize {
		l.problems.Errorf(config.Pos{}, "the gateway is full: its files must fit in %s, and so must its mesh's resources", maxSize)
	}
	return l
}

func (a *Assembly) record(l *load, candidates []*candidate) {
	a.Files, a.Faults, a.Tools = l.files, append(a.Faults, l.faults()[l.root]...), len(l.tools)
	a.State = l.tree.Endpoint.State
	for _, c := range candidates {
		if c.chosen == nil {
			continue
		}
		if c.deleted {
			a.Faults = slices.Insert(a.Faults, 0, Fault{
				Place: c.Faults[0].Place, Message: "this needs the deleted ToolServer " + c.chosen.Key() + ", which is therefore still served", Warning: true,
			})
		}
		mount := l.mountOf(c.chosen)
		c.Served, c.Remote = &c.chosen.Meta, mount.Server.Any((*config.Server).HasRemoteSource)
		for _, tool := range l.tools {
			if strings.HasPrefix(tool, mount.Prefix.Value+"_") {
				c.Tools++
			}
		}
	}
}
