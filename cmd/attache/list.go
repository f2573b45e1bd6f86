package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/search"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/logging"
	"github.com/attache-mcp/attache/internal/rawjson"
)

type listCommand struct {
	fileArgument
	toolsetFlag
	callerFlags
	envoyFlag
	jsonFlag
}

func (*listCommand) Help() string {
	return "It works offline, unless the file has an upstream or a resource list to ask. Token counts are estimates.\n\n" +
		example(`attache list shop.yaml --as '{"sub": "ann", "scope": "orders:read"}'`)
}

func (c *listCommand) Run(ctx context.Context, log *logging.Log) error {
	list := func(loaded *gateway.Loaded) error {
		printWarnings(loaded.Problems)
		if err := c.enter(loaded); err != nil {
			return err
		}
		call := loaded.NewCall(c.caller(loaded.Tree))
		var lists [len(compose.Kinds)][]*compose.Component
		var incomplete error
		for _, kind := range compose.Kinds {
			listing, err := trial.Listing(ctx, loaded.Snapshot, call, kind)
			if err != nil {
				return fmt.Errorf("%s", call.Secrets.Hide(err.Error()))
			}
			lists[kind] = listing.Components
			if listing.NeedsAccount() {
				fmt.Fprintln(os.Stderr, "An upstream lists its tools only to an account; --account SERVER=TOKEN gives one.")
			}
			if listing.Partial {
				incomplete = errors.New("the list is incomplete: an upstream could not be listed, for the reason logged above")
			}
		}
		sizes, err := sizesByDiscovery(ctx, loaded, call)
		if err != nil {
			return fmt.Errorf("%s", call.Secrets.Hide(err.Error()))
		}
		if c.JSON {
			return errors.Join(printListsAsJSON(lists, sizes), incomplete)
		}
		if c.As == nil && loaded.Endpoint.Auth != nil {
			defer fmt.Fprintln(os.Stderr, "This is what a caller with no claims sees; --as gives them some.")
		}
		return errors.Join(printLists(lists, sizes), incomplete)
	}
	tree, problems := gateway.Parse(c.File, true)
	if problems.Failed() || !tree.Root.Any(listsAtRunTime) {
		return gateway.Offline(ctx, tree, problems, nil, list)
	}
	tree, problems = gateway.Parse(c.File, false)
	return gateway.Private(ctx, log, c.Envoy, tree, problems, nil, list)
}

func listsAtRunTime(server *config.Server) bool {
	return server.HasRemoteSource() || slices.ContainsFunc(server.Resources, func(r *config.Resource) bool { return r.List != nil })
}

// sizesByDiscovery returns the tokens that the tool list would take under each value of endpoint.discovery.
func sizesByDiscovery(ctx context.Context, loaded *gateway.Loaded, call *compose.Call) (map[string]int, error) {
	sizes := map[string]int{}
	for _, discovery := range []string{config.DiscoveryList, config.DiscoverySearch, config.DiscoveryCode} {
		listing, err := search.InMode(loaded.Snapshot, loaded.Tree.Root, discovery).List(ctx, call, compose.Tool)
		if err != nil {
			return nil, err
		}
		sizes[discovery] = trial.Tokens(listing.Components...)
	}
	return sizes, nil
}

func printLists(lists [len(compose.Kinds)][]*compose.Component, sizes map[string]int) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tNAME\tTOKENS\tDESCRIPTION")
	for _, component := range slices.Concat(lists[:]...) {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", component.Kind, display.Line(component.Key(), 2*lineWidth), trial.Tokens(component),
			display.Line(rawjson.Text(component.Def, "description"), lineWidth))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Printf("\nThe tool list takes about %d tokens.\n", trial.Tokens(lists[compose.Tool]...))
	fmt.Printf("By endpoint.discovery: list %d, search %d, code %d.\n", sizes[config.DiscoveryList], sizes[config.DiscoverySearch], sizes[config.DiscoveryCode])
	return nil
}

func printListsAsJSON(lists [len(compose.Kinds)][]*compose.Component, sizes map[string]int) error {
	type entry struct {
		Server     string         `json:"server"`
		Tokens     int            `json:"tokens"`
		Definition jsontext.Value `json:"definition"`
	}
	report := map[string]any{"tokens": trial.Tokens(lists[compose.Tool]...), "discovery": sizes}
	for kind, key := range [...]string{"tools", "resources", "resourceTemplates", "prompts"} {
		var entries []entry
		for _, component := range lists[kind] {
			entries = append(entries, entry{component.Origin, trial.Tokens(component), component.Def})
		}
		report[key] = entries
	}
	return printJSON(report)
}
