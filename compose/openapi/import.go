package openapi

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// Detect reports whether a file is an OpenAPI document. A tool file's openapi key holds a mapping.
func Detect(node *yaml.Node) bool {
	if node.Kind != yaml.MappingNode {
		return false
	}
	root := native.Mapping{Node: node}
	return root.Get("swagger") != nil || root.Get("openapi") != nil && root.Get("openapi").Kind == yaml.ScalarNode && (root.Get("paths") != nil || root.Get("info") != nil)
}

// Translate returns a tool file that declares each operation of a document as a tool.
func Translate(spec *config.Document, _ *native.Paths) *yaml.Node {
	file := native.Map(spec.Pos(spec.Root))
	d := open(spec)
	if d == nil {
		return file.Node
	}
	for _, tool := range newConverter(d).standalone(file) {
		file.Append("tools", escaped(tool, true))
	}
	spec.Former = formerContracts(spec.File, func(c *converter) []*yaml.Node { return c.standalone(native.Map(c.root.Pos)) })
	return file.Node
}

// standalone gives a tool file the settings that the document implies, and converts every operation.
func (c *converter) standalone(file native.Mapping) []*yaml.Node {
	at := c.root.Pos
	if version := text(c.root, "info", "version"); version != "" {
		file.Set("version", native.Text(at, config.EscapeText(version)))
	}
	operations := c.operations()
	egress, defaults := file.In(at, "egress"), file.In(at, "defaults")
	allowed := map[string]bool{}
	allow := func(base string) {
		if address, err := url.Parse(base); err == nil && base != "" && !allowed[address.Host] {
			allowed[address.Host] = true
			egress.Append("hosts", native.Text(at, config.EscapeText(address.Host)))
			if config.IsPrivateHost(address.Hostname()) {
				egress.Set("allow_private", native.Bool(at, true))
			}
		}
	}
	if base := c.baseURL(); base != "" {
		allow(base)
		defaults.Set("base_url", native.Text(at, config.EscapeTemplate(base)))
	} else if slices.ContainsFunc(operations, func(op operation) bool { return op.server == "" }) {
		c.Warnf(at, "the document gives no absolute URL for its server, so it is read from OPENAPI_BASE_URL, such as https://api.example.com%s", cmp.Or(text(c.root, "basePath"), "/v1"))
		c.allowHostFromEnv(egress)
		defaults.Set("base_url", native.Text(at, "${env.OPENAPI_BASE_URL}"))
	}
	c.authorize(file, operations)
	return c.tools(operations, func(op operation) (string, error) { allow(op.server); return op.server, nil })
}

// allowHostFromEnv allows the host of OPENAPI_BASE_URL, or OPENAPI_HOST where that is set.
func (c *converter) allowHostFromEnv(egress native.Mapping) {
	at, host := c.root.Pos, "${env.OPENAPI_HOST}"
	base, _ := c.source.LookupEnv("OPENAPI_BASE_URL")
	if address, err := url.Parse(base); err == nil && address.Host != "" {
		host = "${env.OPENAPI_HOST:-" + address.Host + "}"
		if config.IsPrivateHost(address.Hostname()) {
			egress.Set("allow_private", native.Bool(at, true))
		}
	}
	egress.Append("hosts", native.Text(at, host))
}

// escaped returns a copy of a tool that means the same in a tool file, where ${env.…} is read. The
// values under its http key are templates, and so are escaped already.
func escaped(node *yaml.Node, isTool bool) *yaml.Node {
	node = shallowCopy(node)
	node.Value = config.EscapeText(node.Value)
	for i, child := range node.Content {
		if isTool && i%2 == 1 && node.Content[i-1].Value == "http" {
			node.Content[i] = withEscapedKeys(child)
		} else {
			node.Content[i] = escaped(child, false)
		}
	}
	return node
}

func withEscapedKeys(node *yaml.Node) *yaml.Node {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		node.Content[i], node.Content[i+1] = escaped(node.Content[i], false), withEscapedKeys(node.Content[i+1])
	}
	return node
}

// neededSchemes returns the security schemes that operations cannot do without, the most used first.
func (d *document) neededSchemes(operations []operation) []string {
	count := map[string]int{}
	for _, op := range operations {
		for _, scheme := range d.requirement(op) {
			count[scheme]++
		}
	}
	return slices.SortedFunc(maps.Keys(count), func(a, b string) int { return cmp.Or(count[b]-count[a], cmp.Compare(a, b)) })
}

// requirement returns the schemes of an operation's first way to authorize, or none if it may go without.
func (d *document) requirement(op operation) (schemes []string) {
	choices := first(get(op.Data, "security"), get(d.root, "security")).Items
	if len(choices) == 0 || slices.ContainsFunc(choices, func(choice config.Data) bool { return len(choice.Members) == 0 }) {
		return nil
	}
	for _, scheme := range choices[0].Members {
		schemes = append(schemes, scheme.Key.Value)
	}
	return schemes
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

// authorize has the file send each scheme that is needed, from an environment variable. Those all
// start with OPENAPI_, so that a document cannot name a secret that was meant for something else.
func (c *converter) authorize(file native.Mapping, operations []operation) {
	at := c.root.Pos
	for _, name := range c.neededSchemes(operations) {
		data, _ := c.resolve(first(get(c.root, "components", "securitySchemes", name), get(c.root, "securityDefinitions", name)))
		var scheme openapi3.SecurityScheme
		_ = json.Unmarshal(only(data, "type", "scheme", "in", "name").JSON(), &scheme) // one that is malformed has no type, and is refused below
		variable := "${env.OPENAPI_" + strings.Trim(notInVariable.ReplaceAllString(strings.ToUpper(name), "_"), "_")
		sent := placeOf("header", "authorization")
		if scheme.Type == "apiKey" {
			sent = placeOf(scheme.In, scheme.Name)
		}
		key := config.EscapeText(sent.name)
		switch kind := strings.ToLower(cmp.Or(scheme.Scheme, scheme.Type)); {
		case c.supplied[sent]:
			c.Warnf(data.Pos, "the security scheme %q is left out: another one already sets %s", name, sent.name)
		case kind == "basic":
			file.In(at, "credentials").In(at, "basic").
				Set("username", native.Text(at, variable+"_USERNAME}")).Set("password", native.Text(at, variable+"_PASSWORD}"))
		case kind == "bearer" || kind == "oauth2" || kind == "openidconnect":
			file.In(at, "credentials").In(at, "headers").Set(key, native.Text(at, "Bearer "+variable+"}"))
		case kind == "apikey" && sent.in == "header":
			file.In(at, "credentials").In(at, "headers").Set(key, native.Text(at, variable+"}"))
		case kind == "apikey" && sent.in == "query":
			file.In(at, "defaults").In(at, "query").Set(key, native.Text(at, variable+"}"))
		case kind == "apikey" && sent.in == "cookie":
			file.In(at, "defaults").In(at, "cookies").Set(key, native.Text(at, variable+"}"))
		default:
			c.Errorf(cmp.Or(data.Pos, at), "the security scheme %q cannot be honoured; mount the document with openapi, and set credentials or egress.tls there", name)
		}
		c.supplied[sent] = true
	}
}
