package rest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/requests"
)

// Kinds is a server's defaults key.
var Kinds = []config.Kind{config.KindOf[Defaults](config.AsDefaults, "defaults", "base_url, and any http key, for every call of this server.")}

// HTTP is one upstream call, as written: the server's defaults are not merged in.
type HTTP struct {
	Pos             config.Pos                  `definition:"HTTP"`
	URL             config.Template             `key:"url" doc:"Absolute, or a path appended to base_url."`
	Method          config.Text                 `key:"method" doc:"Default: GET. It may be a template."` // Check makes it upper case
	Headers         config.Map[config.Template] `key:"headers" doc:"Header templates."`
	Cookies         config.Map[config.Template] `key:"cookies" doc:"Cookie templates, joined into one header."`
	Query           config.Shape                `key:"query" doc:"Query templates. An array repeats its key; an object becomes key[sub]=value."`
	Body            config.Shape                `key:"body" doc:"A JSON template, or text with another content-type."`
	BodyBase64      config.Shape                `key:"body_base64" doc:"The body's bytes, in base64, in place of body."`
	Form            config.Shape                `key:"form" doc:"A URL-encoded form, in place of body."`
	Multipart       config.Shape                `key:"multipart" doc:"A multipart form, in place of body."`
	QuerySchema     *config.Schema              `key:"query_schema" doc:"Send only this schema's properties in the query."`
	BodySchema      *config.Schema              `key:"body_schema" doc:"Send only this schema's properties in the body."`
	Parse           config.Text                 `key:"parse" enum:"auto,xml,csv,ndjson" doc:"Turn a response in this format into JSON. Default: auto, which takes JSON as JSON and the rest as text or bytes."`
	Separator       config.Text                 `key:"separator" doc:"The character between the fields of a CSV. Default: a comma."`
	OK              config.Code                 `key:"ok" doc:"CEL over response: is this a success? Default: a 2xx."`
	Timeout         config.Duration             `key:"timeout" min:"1ms" doc:"For one attempt. Default: 30s."`
	FollowRedirects config.Bool                 `key:"follow_redirects" doc:"Follow up to 10 redirects."`
	Retry           *Retry                      `key:"retry" doc:"When to send the request again."`
	Repeat          *Repeat                     `key:"repeat" doc:"Paging and polling."`
}

// Defaults is what a server's calls start from.
type Defaults struct {
	HTTP    `definition:"Defaults"`
	BaseURL config.Template `key:"base_url" doc:"What a url that is a path is appended to."`
}

// Retry says when a request is sent again.
type Retry struct {
	Pos         config.Pos      `definition:"Retry"`
	MaxAttempts config.Int      `key:"max_attempts" min:"1" max:"16" doc:"Default: 1."`
	RetryOn     []config.Text   `key:"retry_on" doc:"connect_error, timeout or status codes."`
	Backoff     config.Duration `key:"backoff" doc:"The first wait, which doubles up to 5s. Default: 100ms."`
}

// Repeat pages or polls.
type Repeat struct {
	Pos     config.Pos      `definition:"Repeat"`
	While   config.Code     `key:"while,required" doc:"CEL over response: is there more?"`
	With    *HTTP           `key:"with" doc:"The http keys of the next request."`
	Collect config.Template `key:"collect" doc:"The array to gather from each response. Default: keep the last body."`
	Every   config.Duration `key:"every" doc:"The wait between requests."`
	Max     config.Int      `key:"max" min:"1" doc:"The most requests; needing more fails. Default: 20."`
}

// DefaultsOf returns a server's defaults, which are empty where it has none.
func DefaultsOf(server *config.Server) *Defaults {
	if defaults := config.Find[*Defaults](server.Defaults); defaults != nil {
		return defaults
	}
	return &Defaults{}
}

// Requests returns the requests that the block makes when it starts from defaults: the first, those
// of its repeat, and those that fetch its schemas.
func (h *HTTP) Requests(defaults *Defaults) []config.Reach {
	request := func(layers layers) config.Reach {
		method, _ := latest(layers, func(h *HTTP) config.Text { return h.Method })
		url, _ := latest(layers, func(h *HTTP) config.Template { return h.URL })
		return config.Reach{Method: method.Or(http.MethodGet), Base: defaults.BaseURL, URL: url}
	}
	blocks := layers{&defaults.HTTP, h}
	all := []config.Reach{request(blocks)}
	if repeat := cmp.Or(h.Repeat, defaults.Repeat); repeat != nil && repeat.With != nil {
		blocks = append(blocks, repeat.With)
		next := request(blocks)
		next.After = new(all[0])
		all = append(all, next)
	}
	for _, block := range blocks {
		all = append(all, config.SchemaRequests(block.QuerySchema, block.BodySchema)...)
	}
	return all
}

// Check implements config.Checked, for a block that stands for a request of its own.
func (h *HTTP) Check(c *config.Checker) {
	c.Requests(h.Pos)
	c.UsesDefaults = true
	if !h.URL.IsSet() && !DefaultsOf(c.Server).URL.IsSet() && !c.Attempted(h.Pos, "url") {
		c.Errorf(h.Pos, `missing the required key "url"`)
	}
	h.checkKeys(c)
}

// Check implements config.Checked.
func (d *Defaults) Check(c *config.Checker) { d.checkKeys(c) }

var (
	methodForm    = config.NewForm(`^[A-Za-z][A-Za-z_-]*$`, "an HTTP method")
	separatorForm = config.NewForm(`^[^"\r\n\x00\x{FFFD}]$`, `one character, such as ; or "\t"`)
	commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"}
)

// RetryCauses are what retry_on takes besides statuses.
var RetryCauses = []string{"connect_error", "timeout"}

// checkKeys checks http keys, wherever they stand.
func (h *HTTP) checkKeys(c *config.Checker) {
	checkMethod(c, &h.Method)
	c.AtMostOne(config.Key("body", h.Body.Pos), config.Key("body_base64", h.BodyBase64.Pos), config.Key("form", h.Form.Pos), config.Key("multipart", h.Multipart.Pos))
	c.Schemas(h.QuerySchema, h.BodySchema)
	c.Timeout(h.Timeout)
	for _, header := range h.Headers {
		if requests.Limited(c.Server.Egress) && requests.IsOverride(header.Key.Value) {
			c.Warnf(header.Key.Pos, "egress.requests refuses every request that has the header %s", header.Key.Value)
		}
	}
	c.Matches("separator", separatorForm, h.Separator)
	if h.Retry != nil {
		for _, cause := range h.Retry.RetryOn {
			if status, _ := strconv.Atoi(cause.Value); c.Known(cause) && !slices.Contains(RetryCauses, cause.Value) && (status < 100 || status > 599) {
				c.Errorf(cause.Pos, "retry_on: expected connect_error, timeout or a status code, found %q%s", cause.Value, config.Suggest(cause.Value, RetryCauses))
			}
		}
	}
	if h.Repeat != nil && h.Repeat.With != nil {
		if nested := h.Repeat.With.Repeat; nested != nil {
			c.Errorf(nested.Pos, "repeat has no effect inside with")
		}
		h.Repeat.With.checkKeys(c)
	}
}

func checkMethod(c *config.Checker, method *config.Text) {
	if !c.Known(*method) || strings.Contains(method.Value, "${") { // a template's value is checked at each call
		return
	}
	c.Matches("method", methodForm, *method)
	written := method.Value
	method.Value = strings.ToUpper(written)
	if method.Value == "CONNECT" {
		c.Errorf(method.Pos, "method: CONNECT opens a tunnel, which a tool cannot use")
	} else if methodForm.Fits(written) && !slices.Contains(commonMethods, method.Value) {
		c.Warnf(method.Pos, "%q is not a common HTTP method%s", written, config.Suggest(written, commonMethods))
	}
}
