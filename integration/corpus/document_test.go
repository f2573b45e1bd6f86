//go:build corpus

package corpus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

const toolFile = `
egress: {hosts: ["127.0.0.1:1"], allow_private: true}
openapi: {spec: %q, base_url: "http://127.0.0.1:1"}
`

// operation is one method of one path, found without attache's help.
type operation struct {
	method, path string
	// tool is the name that the manual gives it.
	tool string
}

func (op operation) String() string { return op.method + " " + op.path }

var (
	methods       = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"}
	notInToolName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

const longestName = 64

func operationsOf(document []byte) (all []operation) {
	clean := func(text string) string { return strings.Trim(notInToolName.ReplaceAllString(text, "_"), "_") }
	uses := map[string]int{}
	for path, item := range gjson.GetBytes(document, "paths").ForEach {
		if ref := item.Get("$ref").Str; ref != "" {
			item = atPointer(document, ref)
		}
		for method, declared := range item.ForEach {
			if slices.Contains(methods, method.Str) && !strings.HasPrefix(path.Str, "x-") {
				name := cmp.Or(clean(declared.Get("operationId").String()), clean(method.Str+" "+path.Str))
				all = append(all, operation{strings.ToUpper(method.Str), strings.Clone(path.Str), strings.Clone(name)})
				uses[name]++
			}
		}
	}
	for i, op := range all {
		if uses[op.tool] > 1 || len(op.tool) > longestName {
			digest := sha256.Sum256([]byte(op.String()))
			all[i].tool = fmt.Sprintf("%.*s_%x", longestName-len("_01234567"), op.tool, digest[:4])
		}
	}
	return all
}

func atPointer(document []byte, ref string) gjson.Result {
	pointer, _ := url.PathUnescape(ref) // a malformed one finds nothing
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(key))
	}
	return gjson.GetBytes(document, strings.Join(keys, "."))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// checker checks the operations of one loaded document.
type checker struct {
	*result
	loaded   *gateway.Loaded
	upstream *upstream
	// model is the validator's reading of the document.
	model *openapi3.T
}

func checkDocument(path string) *result {
	ctx := context.Background()
	var operations []operation
	if *calls { // or this copy of the document would count as attache's memory
		operations = operationsOf(must(os.ReadFile(path)))
	}
	c := &checker{result: &result{Operations: len(operations)}, upstream: &upstream{}}
	folder := must(os.MkdirTemp("", "corpus"))
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "tools.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, toolFile, path), 0o644); err != nil {
		panic(err)
	}

	stop := loadCap.enforce("loading", len(operations))
	tree, problems := gateway.Parse(file, true)
	err := gateway.Offline(ctx, tree, problems, func(compiler *gateway.Compiler) {
		compiler.Transport = func(*config.Server) http.RoundTripper { return c.upstream }
	}, func(loaded *gateway.Loaded) error {
		c.loaded = loaded
		tools, err := trial.List(ctx, loaded.Snapshot, c.newCall(), compose.Tool)
		if err != nil {
			return err
		}
		stop()
		load := used()
		c.LoadCPU, c.LoadMiB = load.cpu.Seconds(), load.mib
		c.count(documentLoaded)

		defer checkCap.enforce("checking", len(operations))()
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(int64(checkCap.mib) << 20 * 3 / 4)
		c.checkListing(tools)
		if *calls {
			c.checkOperations(path, operations, tools)
		}
		return nil
	})
	switch {
	case err != nil && len(operations) == 0 && strings.Contains(err.Error(), "no operation"):
		c.count(documentEmpty)
	case err != nil:
		errors := slices.DeleteFunc(problems.All(), func(p config.Problem) bool { return p.Warning })
		c.add(documentRefused, "loading", fmt.Sprintf("%v %.200s", errors[:min(len(errors), 3)], err))
	}
	return c.result
}

func (c *checker) newCall() *compose.Call { return c.loaded.NewCall(&compose.Caller{}) }

// particulars are the parts of a reason that differ from one operation to the next.
var particulars = regexp.MustCompile(`"(\\.|[^"\\])*"| at .*?\.json:\d+:\d+`)

func (c *checker) checkOperations(path string, operations []operation, tools []*compose.Component) {
	byName, reasons := map[string]*compose.Component{}, map[string]string{}
	for _, tool := range tools {
		byName[tool.Name] = tool
	}
	for _, problem := range c.loaded.Problems.All() {
		if what, reason, ok := strings.Cut(problem.Message, " is skipped: "); ok {
			reasons[what] = reason
		}
	}
	var unreadable error
	c.model, unreadable = readModel(must(os.ReadFile(path)))
	for _, op := range operations {
		tool, reason := byName[op.tool], cmp.Or(reasons[op.String()], reasons[op.path])
		switch {
		case tool == nil && reason == "":
			c.add(operationLost, op.String(), "no tool is named "+op.tool)
		case tool == nil:
			c.add(operationSkipped+", "+outcome(particulars.ReplaceAllString(reason, "…")), op.String(), reason)
		case unreadable != nil:
			c.count(operationServed)
			c.add(requestUnreadable, op.String(), unreadable.Error())
		default:
			c.count(operationServed)
			c.checkCall(op, tool)
		}
	}
}
