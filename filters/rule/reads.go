package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The roots that exist at each point of a request.
const (
	onRequest = template.Principal | template.Request
	onList    = onRequest | template.Rule
	// BeforeCall and AfterCall are what a filter's own expressions may read.
	BeforeCall = onList | template.Call | template.Now | template.Args
	AfterCall  = BeforeCall | template.Result
)

// Condition compiles CEL that may read the roots.
func (r *Rule) Condition(code config.Code, roots template.Roots) *template.Condition {
	var reads template.Reads
	condition := template.CompileCondition(r.Env, template.Scope{Roots: roots, Reads: &reads}, code)
	r.Reads(code.Pos, reads.Paths, roots)
	return condition
}

// Text compiles a template that may read the roots.
func (r *Rule) Text(source config.Template, roots template.Roots) *template.Text {
	var reads template.Reads
	text := template.CompileText(r.Env, template.Scope{Roots: roots, Reads: &reads}, source)
	r.Reads(source.Pos, reads.Paths, roots)
	return text
}

// Reads notes the paths, such as args.amount, that one of the rule's expressions reads, and reports
// each that can never have a value. An empty path stands for everything.
func (r *Rule) Reads(pos config.Pos, paths [][]string, roots template.Roots) {
	for _, path := range paths {
		switch head := Head(path); {
		case head == "mcp.result" || head == "result":
			if roots&template.Result == 0 {
				r.Errorf(pos, "%s does not exist here: there is no result until after the call", head)
			}
		case (head == "mcp.arguments" || head == "mcp.session") && roots&template.Args == 0:
			r.Errorf(pos, "%s does not exist here: a list is not a call", head)
		case strings.HasPrefix(head, "principal."):
			r.needIdentity(pos, path[1])
		case head == "request":
			r.Env.Problems.Warnf(pos, "a caller can put any value in request.headers, so this filter cannot rely on it; prefer principal.claims")
		case head == "args":
			r.argumentsRead = append(r.argumentsRead, path[1:])
		case head == "mcp.arguments":
			r.argumentsRead = append(r.argumentsRead, path[2:])
		case head == "" || head == "mcp":
			r.argumentsRead = append(r.argumentsRead, nil)
		}
	}
}

// Head returns the part of a path that attache itself names, such as args or mcp.session.
func Head(path []string) string {
	length := 1
	if len(path) > 0 && (path[0] == "mcp" || path[0] == "principal") {
		length = 2
	}
	return strings.Join(path[:min(len(path), length)], ".")
}

// needsRequest reports whether what was read can differ between two requests for one component
// by one caller.
func needsRequest(reads template.Reads) bool {
	return reads.Roots&^onList != 0 || slices.ContainsFunc(reads.Paths, func(path []string) bool {
		return slices.Contains([]string{"mcp", "mcp.arguments", "mcp.session"}, Head(path))
	})
}

// checkCase fails where a rule that reads value at path might not see what an upstream will: many
// decoders ignore case, and so would obey an AMOUNT that the rule never looked at.
func checkCase(value jsontext.Value, path []string) error {
	if len(path) == 0 {
		return CheckDistinct(value)
	}
	for key, member := range rawjson.Members(value) {
		if key == path[0] {
			if err := checkCase(member, path[1:]); err != nil {
				return err
			}
		} else if strings.EqualFold(key, path[0]) {
			return fmt.Errorf("the argument %q must be spelled %q", key, path[0])
		}
	}
	return nil
}

// CheckDistinct fails where two keys of an object, anywhere in value, differ only in case.
func CheckDistinct(value jsontext.Value) error {
	for _, element := range rawjson.Elements(value) {
		if err := CheckDistinct(element); err != nil {
			return err
		}
	}
	if value.Kind() != '{' {
		return nil
	}
	seen := map[string]string{}
	for key, member := range rawjson.Members(value) {
		folded := strings.ToLower(strings.ToUpper(key))
		if other, ok := seen[folded]; ok {
			return fmt.Errorf("the arguments %.100q and %.100q differ only in case", other, key)
		}
		seen[folded] = key
		if err := CheckDistinct(member); err != nil {
			return err
		}
	}
	return nil
}
