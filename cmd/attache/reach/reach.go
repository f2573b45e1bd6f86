// Package reach works out what `egress.requests: declared` allows, from what each server's keys say that they send.
package reach

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/requests"
)

// Declare checks each server's egress.requests, and fills in what declared stands for there.
func Declare(tree *config.Tree, problems *config.Problems) {
	tree.Root.Walk(func(server *config.Server) {
		egress := server.Egress
		if !requests.Limited(egress) {
			return
		}
		requests.Check(tree, egress, problems)
		if slices.Contains(config.Values(egress.Requests), requests.Declared) {
			declare(tree, server, problems)
		}
	})
}

func declare(tree *config.Tree, server *config.Server, problems *config.Problems) {
	egress, secrets := server.Egress, tree.SecretsOf(server)
	// Whoever lists entries beside declared has taken on the requests that it cannot tell.
	alone := len(egress.Requests) == 1
	for _, reach := range sent(server, problems) {
		if written, _, _ := strings.Cut(reach.Base.Source+reach.URL.Source, "?"); tree.Unresolved(written) {
			// No rule comes of this entry, but `attache envoy` sees it and asks for the value.
			egress.Declared = append(egress.Declared, config.Text{Value: written, Pos: reach.URL.Pos})
		}
		target, err := targetOf(reach, secrets)
		switch {
		case err == nil:
		case errors.Is(err, errOpen) && reach.After != nil:
			if alone {
				problems.Warnf(reach.URL.Pos, "the upstream gives the URL of %s's next page, and requests: declared allows only the first page's path; list any other beside it, %s", reach.By, example)
			}
			if target, err = targetOf(*reach.After, secrets); err != nil {
				continue // which is reported for the first page
			}
		case alone:
			problems.Errorf(reach.URL.Pos, "the URL of %s is too open for requests: declared: %v; write more of it out, or list its requests beside it, %s", reach.By, err, example)
			continue
		default:
			continue
		}
		for _, method := range methodsOf(reach) {
			egress.Declared = append(egress.Declared, config.Text{Value: method + " " + target, Pos: reach.URL.Pos})
		}
	}
}

const example = `as in [declared, "GET /files/**"]`

// sent returns every request that the server may send under its own egress rules.
func sent(server *config.Server, problems *config.Problems) []config.Reach {
	all := server.Reaches()
	for _, entry := range server.Filters {
		_, own := filters.Decode(entry, problems)
		for _, reach := range rule.Describe(own).Reaches {
			reach.By = "the " + entry.Kind.Value + " filter"
			all = append(all, reach)
		}
	}
	return slices.DeleteFunc(all, func(reach config.Reach) bool {
		return reach.Method == ""
	})
}

var methodForm = regexp.MustCompile(`^[A-Za-z_-]+$|\$\{(env\.|file:)`)

// methodsOf keeps a method whose env value is missing as it is, so that the entry is known to be incomplete.
func methodsOf(reach config.Reach) []string {
	if methodForm.MatchString(reach.Method) {
		return []string{reach.Method}
	}
	return rest.TemplatedMethods
}
