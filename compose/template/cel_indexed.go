package template

import (
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// indexed(value) turns each list in a value into a map by position, which a query or a form writes as key[0]=….
var indexedFunction = unary("indexed", func(value ref.Val) ref.Val {
	encoded, err := encode(value, config.DefaultLimits().CallBytes)
	if err != nil {
		return types.WrapErr(err)
	}
	return adapt(appendIndexed(nil, &rawjson.Cursor{Data: encoded}))
})

func appendIndexed(out jsontext.Value, c *rawjson.Cursor) jsontext.Value {
	kind := c.Peek()
	if kind != '{' && kind != '[' {
		return append(out, c.Value()...)
	}
	out = append(out, '{')
	c.Enter()
	for index := 0; c.More(); index++ {
		key := strconv.Itoa(index)
		if kind == '{' {
			_, name := c.Text()
			key = string(name)
		}
		out = appendIndexed(rawjson.AppendKey(out, key), c)
	}
	return append(out, '}')
}
