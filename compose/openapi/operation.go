package openapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// operation is one method of one path.
type operation struct {
	config.Data
	item         config.Data // the path item
	method, path string
	name         string
	// server is the URL of an operation that is not served where the rest are.
	server string
	// extension is set for one that is not under paths.
	extension bool
	// err is why it cannot be a tool.
	err error
}

const methodQuery = "QUERY"

var methods = []string{"GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE", methodQuery}

var isMethod = regexp.MustCompile(`^[A-Z][A-Z_-]*$`).MatchString

func (op operation) String() string { return op.method + " " + op.path }

// operations returns every operation, named, in the order written.
func (d *document) operations() []operation {
	all := d.operationsUnder("paths")
	if !d.former {
		all = append(all, d.operationsUnder(azurePaths)...)
	}
	name(all)
	return all
}

// azurePaths holds the operations that only their query tells from another of the same path.
const azurePaths = "x-ms-paths"

func (d *document) operationsUnder(key string) (all []operation) {
	for _, path := range get(d.root, key).Members {
		if strings.HasPrefix(path.Key.Value, "x-") {
			continue
		}
		item, err := d.resolve(path.Value)
		if err != nil {
			d.Warnf(path.Key.Pos, "%s is skipped: %v", path.Key.Value, err)
			continue
		}
		members := slices.DeleteFunc(slices.Clone(item.Members), func(member config.Entry[config.Data]) bool {
			return !slices.Contains(methods, strings.ToUpper(member.Key.Value))
		})
		for _, member := range append(members, get(item, "additionalOperations").Members...) {
			op := operation{Data: member.Value, item: item, method: strings.ToUpper(member.Key.Value), path: path.Key.Value, extension: key == azurePaths}
			if !d.former {
				op.Data, op.err = d.resolveOperation(member.Value)
			}
			if !isMethod(op.method) || op.method == http.MethodConnect {
				op.err = errors.New("a tool cannot use its method")
			}
			op.Pos = member.Key.Pos
			if op.Pos.File != d.root.Pos.File {
				op.Pos = path.Key.Pos
			}
			op.server = cmp.Or(serverURL(get(op.Data, "servers"), d.from), serverURL(get(item, "servers"), d.from))
			all = append(all, op)
		}
	}
	return all
}

// resolveOperation follows an operation's $ref. The keys beside it come first, and so win.
func (d *document) resolveOperation(written config.Data) (config.Data, error) {
	if _, ok := refOf(written); !ok {
		return written, nil
	}
	target, err := d.resolve(written)
	if err == nil && !first(get(target, "responses"), get(target, "operationId"), get(target, "parameters"), get(target, "requestBody")).IsSet() {
		err = errors.New("its $ref leads to something that is no operation")
	}
	written.Members = slices.Concat(written.Members, target.Members)
	return written, err
}

// Some clients refuse a longer name, and some a name with a dot.
const longestName = 64

var notInToolName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// name names each operation so that neither the selection nor the document's order changes any
// name: where two would share one, both get a suffix from their own method and path.
func name(operations []operation) {
	uses, standardUses := map[string]int{}, map[string]int{}
	clean := func(text string) string { return strings.Trim(notInToolName.ReplaceAllString(text, "_"), "_") }
	for i, op := range operations {
		operations[i].name = cmp.Or(clean(text(op.Data, "operationId")), clean(strings.ToLower(op.method)+" "+op.path))
		uses[operations[i].name]++
		if !op.extension {
			standardUses[operations[i].name]++
		}
	}
	for i, op := range operations {
		if standardUses[op.name] > 1 || op.extension && uses[op.name] > 1 || len(op.name) > longestName {
			digest := sha256.Sum256([]byte(op.String()))
			suffix := "_" + hex.EncodeToString(digest[:4])
			operations[i].name = op.name[:min(len(op.name), longestName-len(suffix))] + suffix
		}
	}
}

func (op operation) description() string {
	var paragraphs []string
	if isTrue(op.Data, "deprecated") {
		paragraphs = append(paragraphs, "Deprecated.")
	}
	for _, key := range []string{"summary", "description"} {
		if paragraph := strings.TrimSpace(cmp.Or(text(op.Data, key), text(op.item, key))); paragraph != "" {
			paragraphs = append(paragraphs, paragraph)
		}
	}
	return cmp.Or(strings.Join(slices.Compact(paragraphs), "\n\n"), op.String())
}

// hints says only what HTTP promises of the method. A POST may be anything.
func (op operation) hints() *yaml.Node {
	hints, yes := native.Map(op.Pos), native.Bool(op.Pos, true)
	switch op.method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, methodQuery:
		hints.Set("readOnlyHint", yes)
	case http.MethodPut:
		hints.Set("idempotentHint", yes)
	case http.MethodDelete:
		hints.Set("destructiveHint", yes).Set("idempotentHint", yes)
	}
	return hints.OrNil()
}
