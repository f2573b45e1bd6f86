package config

import (
	"cmp"
	"slices"

	"github.com/attache-mcp/attache/internal/secret"
)

// HideInside is the value of Mount.HideSecrets with which other servers' calls do not hide its secrets.
const HideInside = "inside"

// SecretsOf returns those of Secrets that were put into one server's own keys. Egress rules go by
// them, so that no server's secret changes another's rules.
func (t *Tree) SecretsOf(server *Server) *secret.Set {
	if t.loader == nil {
		return t.Secrets
	}
	return cmp.Or(t.loader.secretsOf[server], t.Secrets)
}

// SecretsAt returns those of Secrets that a call of a server's hides: all but those of the mounts
// which it is not in, and which hide theirs only inside.
func (t *Tree) SecretsAt(server *Server) *secret.Set {
	return cmp.Or(t.secretsAt[server.Name.Value], t.Secrets)
}

// scopeSecrets fills in secretsAt. Its sets include the servers' own, which still grow as filters are decoded.
func (t *Tree) scopeSecrets() {
	hidesInside := func(mount *Mount) bool { return mount.HideSecrets.Value == HideInside }
	if !t.Root.Any(func(server *Server) bool { return slices.ContainsFunc(server.Mounts, hidesInside) }) {
		return
	}
	common, scopes := &secret.Set{}, map[*Server]*secret.Set{}
	scopes[t.Root], t.secretsAt = common, map[string]*secret.Set{}
	t.Root.Walk(func(server *Server) {
		scope := scopes[server]
		t.secretsAt[server.Name.Value] = scope
		for _, mount := range server.Mounts {
			scopes[mount.Server] = scope
			if hidesInside(mount) {
				scopes[mount.Server] = &secret.Set{Parent: scope}
			}
		}
	})
	for server, own := range t.loader.secretsOf {
		cmp.Or(scopes[server], common).Include(own)
	}
}

// addSecret adds to the tree's secrets and to one server's share, which is nil outside a server.
func (l *loader) addSecret(share *secret.Set, value, placeholder string) {
	l.secrets.Add(value, placeholder)
	if share == nil {
		share = l.secretsOf[nil]
	}
	share.Add(value, placeholder)
}
