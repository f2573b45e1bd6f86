package openapi

import (
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// formerContracts returns a way to look up a tool's description and schemas in their former form:
// see compose.Component.Former. Only a lockfile that does not match, or a search in code mode, asks
// for one, so the document is parsed again then, and convert is run on it with former set.
//
// Whatever changes a listed definition must leave this form alone, by testing document.former.
func formerContracts(file config.File, convert func(*converter) []*yaml.Node) func(tool string) jsontext.Value {
	contracts := sync.OnceValue(func() map[string]contract {
		spec := config.Parse(file, &config.Problems{}) // the first reading has reported them
		if spec == nil {
			return nil
		}
		d := open(spec)
		if d == nil {
			return nil
		}
		d.former = true
		c := newConverter(d)
		convert(c)
		return c.contracts
	})
	return func(tool string) jsontext.Value {
		c, ok := contracts()[tool]
		if !ok {
			return nil
		}
		return rawjson.Object{
			{Key: "description", Value: rawjson.String(c.description)},
			{Key: "inputSchema", Value: c.input.wholeData().JSON()},
			{Key: "outputSchema", Value: c.output.wholeData().JSON()},
		}.JSON()
	}
}
