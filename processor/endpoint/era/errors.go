package era

import (
	"net/http"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The modern era forbids the codes that it keeps for later revisions, among which is the legacy -32042.
const firstReservedCode, lastReservedCode = -32099, -32023

// TranslateError gives an error the code and HTTP status that it has in a revision, whoever made it.
func TranslateError(err mcp.Error, op compose.Op, revision mcp.Revision) (status int, translated *mcp.Error) {
	status, modern := http.StatusOK, revision.Modern()
	switch {
	case err.Code == mcp.CodeHeaderMismatch, err.Code == mcp.CodeUnsupportedVersion,
		modern && err.Code >= firstReservedCode && err.Code <= lastReservedCode:
		err.Code = mcp.CodeInternal // an upstream's, about a request that this client did not make
	case modern && err.Code == mcp.CodeResourceNotFound:
		err.Code = mcp.CodeInvalidParams
	case modern && err.Code == mcp.CodeMissingCapability:
		status = http.StatusBadRequest
	case !modern && op == compose.OpRead && err.Code == mcp.CodeInvalidParams && rawjson.Get(err.Data, "uri") != nil:
		err.Code = mcp.CodeResourceNotFound
	}
	return status, &err
}
