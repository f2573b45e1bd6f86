package resources

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxServerSize keeps one server from filling a gateway's Secret, or its mesh's resources.
const maxServerSize = maxSize / 4

// vet loads one server with only its own files in reach, and holds it to its allowance. A pod's
// load has everyone's files and a real environment, but it asks for just what this one did.
func (g *Gateway) vet(ctx context.Context, root, server *part, allowance *Allowance) (faults Faults) {
	defer func() {
		if recover() != nil { // the cause could quote a secret
			faults = server.fault("attache failed while loading this; please report it")
		}
	}()
	if server.size() > maxServerSize {
		return server.fault("a ToolServer and all that it reads must fit in %s", maxServerSize)
	}
	salt := rand.Text()
	l := g.load(ctx, salt+".json", endpointOf(root, salt), server)
	mount := l.mountOf(server)
	if mount != nil {
		faults = l.denials(server, mount, allowance)
	}
	if refusals := l.refusals(server); refusals != nil {
		return append(refusals, faults...) // and not the loader's word for the same thing, that it is missing
	}
	if !faults.Failed() && l.printMesh() > maxServerSize {
		return server.fault("a ToolServer's egress rules must fit in %s of the mesh's resources; list fewer hosts or requests", maxServerSize)
	}
	faults = append(faults, l.faults()[server]...)
	if mount == nil && !faults.Failed() {
		return server.fault("expected the keys of one mount")
	}
	return faults
}

// endpointOf returns the part of a gateway that a server's load depends on. Its files get names that the server cannot guess.
func endpointOf(root *part, salt string) *part {
	endpoint := rawjson.Split(objectOr(rawjson.Get(root.keys, "endpoint"))).With("pinned", nil).With("toolsets", nil) // they name tools
	keys := rawjson.Object{}.With("name", rawjson.Get(root.keys, "name")).With("endpoint", endpoint.JSON()).JSON()
	hidden := &part{Meta: root.Meta, field: root.field, keys: bytes.ReplaceAll(keys, []byte(gatewayFiles), []byte(salt+gatewayFiles)), files: Files{}}
	for name, data := range root.files {
		hidden.files[salt+name] = data
	}
	return hidden
}

// denials returns what a mount may not do. Each counts against the server, wherever it seems to stand.
func (l *load) denials(server *part, mount *config.Mount, allowance *Allowance) (faults Faults) {
	var denied config.Problems
	checkKeys(mount, server.files, &denied)
	allowance.checkName(mount, server.Namespace, &denied)
	allowance.checkEgress(mount.Server.Egress, l.gateway.ownPorts(), &denied)
	allowance.checkCredentials(mount.Server, l.callerToken, &denied)
	for _, problem := range denied.All() {
		owner, place := l.locate(problem.Pos)
		if owner != server {
			place = server.field
		}
		faults = append(faults, Fault{Place: place, Message: asWritten(l.tree.Secrets.Hide(problem.Message))})
	}
	return slices.Compact(faults)
}

// fault returns an error of the part as a whole.
func (p *part) fault(format string, args ...any) Faults {
	return Faults{{Place: p.field, Message: fmt.Sprintf(format, args...)}}
}
