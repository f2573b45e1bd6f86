package main

import (
	"fmt"

	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

type schemaCommand struct{}

func (*schemaCommand) Help() string { return example("attache schema > attache.schema.json") }

func (*schemaCommand) Run() error {
	var filterKinds []config.FilterKind
	for _, kind := range filters.Kinds {
		filterKinds = append(filterKinds, config.FilterKind{Name: kind.Name, Doc: kind.Doc, Settings: []any{&rule.Settings{}, kind.New()}})
	}
	schema, err := config.JSONSchema(kinds.All, filterKinds...)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s\n", schema)
	return err
}
