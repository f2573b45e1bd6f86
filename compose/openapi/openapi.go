// Package openapi turns the operations of a Swagger 2.0, OpenAPI 3.0 or 3.1 document into ordinary http tools.
package openapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/match"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/internal/config"
)

// Tools returns the tools of a server's openapi block.
func Tools(spec *config.Document, server *config.Server) []*yaml.Node {
	d := open(spec)
	if d == nil {
		return nil
	}
	block, defaults := config.Find[*Settings](server.Sources), rest.DefaultsOf(server)
	c := newConverter(d)
	c.outputs = block.OutputSchemas.Or(true)
	c.supply(server)
	operations := d.selected(block, d.operations())
	if server.Credentials == nil && len(c.supplied) == 0 {
		if needed := d.neededSchemes(operations); len(needed) > 0 {
			d.Warnf(block.Pos, "the document asks for the security scheme %q, and this server has no credentials", needed[0])
		}
	}
	if block.BaseURL.IsSet() && !allows(server, block.BaseURL.Value) {
		d.Errorf(block.BaseURL.Pos, "base_url: its host is not in egress.hosts")
		return nil
	}
	if block.BaseURL.IsSet() || defaults.BaseURL.IsSet() {
		return c.tools(operations, func(operation) (string, error) { return strings.TrimRight(block.BaseURL.Value, "/"), nil })
	}

	reachable := func(base string) error {
		if !allows(server, base) {
			return fmt.Errorf("its server, %s, is not in egress.hosts", base)
		}
		return nil
	}
	base := d.baseURL()
	if slices.ContainsFunc(operations, func(op operation) bool { return op.server() == "" }) {
		if base == "" {
			d.Errorf(block.Pos, "openapi needs base_url, since the document gives no absolute URL for its server")
			return nil
		}
		if err := reachable(base); err != nil {
			d.Errorf(block.Pos, "the document cannot be served: %v", err)
			return nil
		}
	}
	return c.tools(operations, func(op operation) (string, error) {
		own := cmp.Or(op.server(), base)
		return own, reachable(own)
	})
}

// allows is true where the loader has something else to say: of a malformed URL, or of no egress.
func allows(server *config.Server, base string) bool {
	address, err := url.Parse(base)
	return err != nil || address.Host == "" || server.Egress == nil || server.Egress.Allows(address)
}

// operation is one method of one path.
type operation struct {
	config.Data
	item         config.Data // the path item
	method, path string
	name         string
}

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"}

func (op operation) String() string { return op.method + " " + op.path }

// server returns the URL of an operation that is not served where the rest are.
func (op operation) server() string {
	return cmp.Or(serverURL(get(op.Data, "servers")), serverURL(get(op.item, "servers")))
}

// operations returns every operation, named, in the order written.
func (d *document) operations() []operation {
	var all []operation
	for _, path := range get(d.root, "paths").Members {
		if strings.HasPrefix(path.Key.Value, "x-") {
			continue
		}
		item, err := d.resolve(path.Value)
		if err != nil {
			d.Warnf(path.Key.Pos, "%s is skipped: %v", path.Key.Value, err)
			continue
		}
		for _, member := range item.Members {
			if method := member.Key.Value; slices.Contains(methods, strings.ToLower(method)) {
				op := operation{Data: member.Value, item: item, method: strings.ToUpper(method), path: path.Key.Value}
				if op.Pos = member.Key.Pos; op.Pos.File != d.root.Pos.File {
					op.Pos = path.Key.Pos
				}
				all = append(all, op)
			}
		}
	}
	name(all)
	return all
}

// Some clients refuse a longer name, and some a name with a dot.
const longestName = 64

var notInToolName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// name names each operation so that neither the selection nor the document's order changes any
// name: where two would share one, both get a suffix from their own method and path.
func name(operations []operation) {
	uses := map[string]int{}
	clean := func(text string) string { return strings.Trim(notInToolName.ReplaceAllString(text, "_"), "_") }
	for i, op := range operations {
		operations[i].name = cmp.Or(clean(text(op.Data, "operationId")), clean(strings.ToLower(op.method)+" "+op.path))
		uses[operations[i].name]++
	}
	for i, op := range operations {
		if uses[op.name] > 1 || len(op.name) > longestName {
			digest := sha256.Sum256([]byte(op.String()))
			suffix := "_" + hex.EncodeToString(digest[:4])
			operations[i].name = op.name[:min(len(op.name), longestName-len(suffix))] + suffix
		}
	}
}

// selected returns the operations that have one of the block's tags or match one of its globs.
func (d *document) selected(block *Settings, all []operation) []operation {
	if block.Tags == nil && block.Operations == nil {
		return all
	}
	chosen := make([]bool, len(all))
	choose := func(what string, wanted []config.Text, names func(operation) []string, matches func(name, pattern string) bool) {
		for _, pattern := range wanted {
			var known []string
			found := false
			for i, op := range all {
				known = append(known, names(op)...)
				if slices.ContainsFunc(names(op), func(name string) bool { return matches(name, pattern.Value) }) {
					chosen[i], found = true, true
				}
			}
			if !found {
				d.Errorf(pattern.Pos, "no operation %s %q%s", what, pattern.Value, config.Suggest(pattern.Value, known))
			}
		}
	}
	choose("has the tag", block.Tags, func(op operation) []string { return texts(get(op.Data, "tags")) }, strings.EqualFold)
	choose("matches", block.Operations, func(op operation) []string { return []string{op.name, text(op.Data, "operationId")} }, match.Match)
	var operations []operation
	for i, op := range all {
		if chosen[i] {
			operations = append(operations, op)
		}
	}
	return operations
}
