// Package kinds lists the sources, steps and credential sources that a tool file can use.
package kinds

import (
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/credentials/account"
	"github.com/attache-mcp/attache/compose/credentials/basic"
	"github.com/attache-mcp/attache/compose/credentials/lookup"
	"github.com/attache-mcp/attache/compose/credentials/oauth"
	"github.com/attache-mcp/attache/compose/grpc"
	"github.com/attache-mcp/attache/compose/openapi"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/steps/httpstep"
	"github.com/attache-mcp/attache/compose/steps/toolstep"
	"github.com/attache-mcp/attache/internal/config"
)

// All has one line for each package that defines keys of a tool file.
var All = config.NewKinds(
	proxy.Kinds,
	openapi.Kinds,
	grpc.Kinds,

	rest.Kinds,
	httpstep.Kinds,
	toolstep.Kinds,

	credentials.Kinds,
	basic.Kinds,
	oauth.Kinds,
	lookup.Kinds,
	account.Kinds,
)
