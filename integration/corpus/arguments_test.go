//go:build corpus

package corpus

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"mime"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// intent is what a request should carry, in the document's terms.
type intent struct {
	// parameters has the path's first. One with a nil value is not sent.
	parameters []parameterValue
	// body is nil where none is sent.
	body       any
	bodySchema *openapi3.Schema
	encoding   encoding
	styles     map[string]*openapi3.Encoding
}

type parameterValue struct {
	*openapi3.Parameter
	value any
}

// encoding is how a body is written. A tool uses the first that its operation offers.
type encoding int

const (
	asJSON encoding = iota
	asOtherJSON
	asForm
	asMultipart
	asAnything
	asText
	asBytes
)

var textType = regexp.MustCompile(`^text/[^*]|xml$|yaml$|^application/(x-ndjson|jsonl|graphql|sql|jwt|javascript)$`)

func encodingOf(mediaType string) encoding {
	switch plain, _, _ := mime.ParseMediaType(mediaType); {
	case plain == "application/json":
		return asJSON
	case plain == "*/*", plain == "application/*+json":
		return asAnything
	case strings.HasSuffix(plain, "+json"):
		return asOtherJSON
	case plain == "application/x-www-form-urlencoded":
		return asForm
	case plain == "multipart/form-data":
		return asMultipart
	case textType.MatchString(plain):
		return asText
	}
	return asBytes
}

var (
	pathVariable = regexp.MustCompile(`\{([^{}]+)\}`)
	// reservedHeader matches those that OpenAPI says to ignore, and those that the manual says are no caller's to set.
	reservedHeader = regexp.MustCompile(`(?i)^(accept|content-type|authorization|content-length|host|connection|keep-alive|te|transfer-encoding|upgrade|proxy-authorization)$`)
)

// parametersOf returns the parameters that a caller gives.
func parametersOf(path string, item *openapi3.PathItem, declared *openapi3.Operation) (all []*openapi3.Parameter) {
	find := func(in, name string) *openapi3.Parameter {
		return cmp.Or(declared.Parameters.GetByInAndName(in, name), item.Parameters.GetByInAndName(in, name))
	}
	add := func(p *openapi3.Parameter) {
		same := func(other *openapi3.Parameter) bool {
			return other.In == p.In && (other.Name == p.Name || p.In == "header" && strings.EqualFold(other.Name, p.Name))
		}
		if at := slices.IndexFunc(all, same); at >= 0 {
			all[at] = p
		} else if p.Name != "" {
			all = append(all, p)
		}
	}
	for _, variable := range pathVariable.FindAllStringSubmatch(path, -1) {
		_, query, _ := strings.Cut(path, "?")
		if find("path", variable[1]) == nil && find("query", variable[1]) != nil && strings.Contains(query, variable[0]) {
			continue // the path only repeats a query parameter
		}
		add(cmp.Or(find("path", variable[1]), openapi3.NewPathParameter(variable[1])))
	}
	for _, ref := range slices.Concat(item.Parameters, declared.Parameters) {
		if p := ref.Value; p.In != "path" && (p.In != "header" || !reservedHeader.MatchString(p.Name)) {
			add(find(p.In, p.Name))
		}
	}
	return all
}

// intend gives a value to each parameter and to the body. It fails if a required one can be given none.
func (c *checker) intend(op operation, item *openapi3.PathItem, declared *openapi3.Operation) (*intent, error) {
	want := &intent{}
	for _, p := range parametersOf(op.path, item, declared) {
		schema := schemaOf(p.Schema)
		for _, media := range p.Content {
			schema = schemaOf(media.Schema)
		}
		unsendable := func(value any) bool {
			return isEmpty(value) || p.In == "header" && !httpguts.ValidHeaderFieldValue(fmt.Sprint(value))
		}
		value := c.valueFor(schema, slices.DeleteFunc(examplesOf(p.Example, p.Examples, schema), unsendable))
		switch {
		case unsendable(value) && allows(schema, awkwardText):
			value = awkwardText
		case unsendable(value):
			value = nil
		}
		if value == awkwardText && c.keepsDelimiters(p) && allows(schema, "a b/c") {
			value = "a b/c"
		}
		if value == nil && (p.Required || p.In == "path") {
			return nil, fmt.Errorf("the parameter %s", p.Name)
		}
		want.parameters = append(want.parameters, parameterValue{p, value})
	}
	if err := want.dropClashingMembers(); err != nil {
		return nil, err
	}
	if declared.RequestBody == nil || len(declared.RequestBody.Value.Content) == 0 {
		return want, nil
	}
	content := declared.RequestBody.Value.Content
	mediaType := chooseMediaType(content)
	media := cmp.Or(content[mediaType], &openapi3.MediaType{})
	want.encoding, want.bodySchema = encodingOf(mediaType), cmp.Or(schemaOf(media.Schema), &openapi3.Schema{})
	want.styles = media.Encoding
	if want.encoding == asAnything && isFile(want.bodySchema) {
		want.encoding = asBytes
	}
	examples := examplesOf(media.Example, media.Examples, want.bodySchema)
	if want.encoding >= asText {
		want.body = "<a>" + awkwardText + "</a>"
		return want, nil
	}
	if want.bodySchema.Type == nil && (len(want.bodySchema.Properties) > 0 || want.encoding == asForm || want.encoding == asMultipart) {
		// Without a type, the validator decodes no form, and allows an example that is the body's text, as many are.
		want.bodySchema.Type = &openapi3.Types{"object"}
	}
	if want.encoding == asMultipart {
		completeParts(want.bodySchema)
	}
	want.body = c.valueFor(want.bodySchema, examples, openapi3.VisitAsRequest())
	if want.body == nil && declared.RequestBody.Value.Required {
		return nil, fmt.Errorf("the body, as %s", mediaType)
	}
	return want, nil
}

// completeParts makes text of a file that has no type, and of a part that is required but not described.
func completeParts(form *openapi3.Schema) {
	for _, part := range form.Properties {
		if part.Value.Type == nil && isFile(part.Value) {
			part.Value.Type = &openapi3.Types{"string"}
		}
	}
	for _, name := range form.Required {
		if propertyOf(form, name) == nil {
			form.WithProperty(name, openapi3.NewStringSchema())
		}
	}
}

// chooseMediaType returns the one that a tool uses. A list has no field names, and so cannot be a form.
func chooseMediaType(content openapi3.Content) string {
	rank := func(mediaType string) encoding {
		way, media := encodingOf(mediaType), cmp.Or(content[mediaType], &openapi3.MediaType{})
		if schema := schemaOf(media.Schema); (way == asForm || way == asMultipart) && schema != nil && schema.Type.Is("array") {
			return asBytes + 1
		}
		return way
	}
	return slices.MinFunc(slices.Sorted(maps.Keys(content)), func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
}

// dropClashingMembers leaves out each optional object that would explode into a key that the query
// already has. No API could tell the two apart, and attache refuses to send them.
func (want *intent) dropClashingMembers() error {
	taken := map[string]bool{}
	for _, p := range want.parameters {
		taken[p.Name] = taken[p.Name] || p.In == "query"
	}
	for _, required := range []bool{true, false} {
		for i, p := range want.parameters {
			members, _ := p.value.(map[string]any)
			if p.In != "query" || p.Required != required || p.Content != nil || cmp.Or(p.Style, "form") != "form" {
				continue
			}
			for name := range members {
				if taken[name] && name != p.Name {
					if required {
						return fmt.Errorf("the parameter %s, whose %s clashes", p.Name, name)
					}
					want.parameters[i].value = nil
				}
				taken[name] = true
			}
		}
	}
	return nil
}

// keepsDelimiters is true of a parameter whose slashes its publisher wants sent as they are.
func (c *checker) keepsDelimiters(p *openapi3.Parameter) bool {
	google := p.In == "path" && len(c.model.Servers) > 0 && strings.Contains(c.model.Servers[0].URL, ".googleapis.com")
	return google || p.AllowReserved || p.Extensions["x-ms-skip-url-encoding"] == true || p.Extensions["x-multi-segment"] == true
}

// isEmpty is true of the values that a parameter cannot tell from an absent one.
func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !isEmpty(item) })
	case map[string]any:
		return isEmpty(slices.Collect(maps.Values(value)))
	}
	return value == nil || value == ""
}

func isFile(schema *openapi3.Schema) bool {
	return schema != nil && (schema.Format == "binary" || schema.Type.Is("file") || schema.ContentMediaType != "" && schema.ContentEncoding == "")
}

// propertyOf returns the schema that a body declares for a member, in any of its branches.
func propertyOf(schema *openapi3.Schema, name string) *openapi3.Schema {
	for _, part := range slices.Concat(alternatives(schema)...) {
		if property := part.Properties[name]; property != nil {
			return property.Value
		}
	}
	return nil
}

var notInArgumentName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// namer names arguments as the manual says.
type namer map[string]bool

func (taken namer) name(in, name string) string {
	if notInArgumentName.MatchString(name) {
		name = strings.Trim(notInArgumentName.ReplaceAllString(name, "_"), "_")
	}
	name = cmp.Or(fmt.Sprintf("%.*s", longestName, name), in)
	free := name
	for n := 1; taken[free]; n++ {
		free = fmt.Sprintf("%s_%.52s", in, name)
		if n > 1 {
			free += strconv.Itoa(n)
		}
	}
	taken[free] = true
	return free
}

// arguments returns the intent as the arguments of a tool with these listed properties.
func (want *intent) arguments(listed map[string]gjson.Result) map[string]any {
	arguments, names := map[string]any{}, namer{}
	for _, p := range want.parameters {
		if name := names.name(p.In, p.Name); p.value != nil {
			arguments[name] = p.value
		}
	}
	if want.body == nil {
		return arguments
	}
	whole := maps.Clone(names).name("request", "body")
	members, isObject := want.body.(map[string]any)
	if !isObject || listed[whole].Exists() && !want.listsMembers(listed, names) {
		arguments[whole] = inBase64(want.body, listed[whole])
		if choice := names.name("request", "content_type"); listed[choice].Exists() && want.encoding == asBytes {
			_, offered, _ := strings.Cut(listed[choice].Get("description").Str, ": ")
			arguments[choice] = strings.ReplaceAll(strings.TrimSuffix(strings.Fields(offered)[0], "."), "*", "png")
		}
		return arguments
	}
	for _, member := range slices.Sorted(maps.Keys(members)) {
		name := names.name("body", member)
		if propertyOf(want.bodySchema, member) == nil && propertyOf(want.bodySchema, name) != nil {
			name = member // a slip, which naming it as an argument would mend
		}
		arguments[name] = members[member]
		if property := propertyOf(want.bodySchema, member); want.encoding == asMultipart && property != nil && (isFile(property) || isFile(schemaOf(property.Items))) {
			arguments[name] = inBase64(members[member], listed[name])
		}
	}
	return arguments
}

// listsMembers tells a body that has a member named body from one that is the argument of that name.
func (want *intent) listsMembers(listed map[string]gjson.Result, names namer) bool {
	if propertyOf(want.bodySchema, "body") == nil {
		return false
	}
	whole := listed[maps.Clone(names).name("request", "body")]
	return len(listed) > len(names)+1 || !strings.Contains(whole.Raw, `"body":`)
}

// inBase64 encodes a file's content, where the argument is listed as taking that.
func inBase64(value any, listed gjson.Result) any {
	switch value := value.(type) {
	case string:
		if listed.Get("contentEncoding").Str == "base64" {
			return base64.StdEncoding.EncodeToString([]byte(value))
		}
	case []any:
		encoded := make([]any, len(value))
		for i, item := range value {
			encoded[i] = inBase64(item, listed.Get("items"))
		}
		return encoded
	}
	return value
}
