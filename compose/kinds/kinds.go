// Package kinds lists the sources, steps and credential sources that a tool file can use.
package kinds

import (
	"github.com/attache-mcp/attache/compose/openapi"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/internal/config"
)

// All has one line for each package that defines keys of a tool file.
var All = config.NewKinds(
	proxy.Kinds,
	openapi.Kinds,
)
