package compose

import (
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// ReadOnly reports whether the component is a tool that says that it changes nothing.
func (c *Component) ReadOnly() bool {
	return c.Kind == Tool && rawjson.Get(c.Def, "annotations", "readOnlyHint").Kind() == 't'
}

// HasHints reports whether the component is a tool with the wanted annotations. An absent hint has
// the specification's default, and the two that describe writes mean nothing on a read-only tool.
func (c *Component) HasHints(wanted *config.Hints) bool {
	annotations := rawjson.Split(rawjson.Get(c.Def, "annotations"))
	readOnly := annotations.Get("readOnlyHint").Kind() == 't'
	fits := func(want config.Bool, has bool) bool { return want.Or(has) == has }
	return c.Kind == Tool && fits(wanted.ReadOnly, readOnly) &&
		fits(wanted.Destructive, !readOnly && annotations.Get("destructiveHint").Kind() != 'f') &&
		fits(wanted.Idempotent, readOnly || annotations.Get("idempotentHint").Kind() == 't') &&
		fits(wanted.OpenWorld, annotations.Get("openWorldHint").Kind() != 'f')
}
