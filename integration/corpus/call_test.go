//go:build corpus

package corpus

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
)

// upstream stands for the API: it keeps the last request, and answers with an example.
type upstream struct {
	answer  example
	request *http.Request
	body    []byte
}

// example is a successful reply. Its value is nil where the document gives none.
type example struct {
	status    int
	mediaType string
	value     any
}

func (u *upstream) RoundTrip(request *http.Request) (*http.Response, error) {
	u.request, u.body = request, nil
	if request.Body != nil {
		defer request.Body.Close()
		u.body = must(io.ReadAll(request.Body))
	}
	var body []byte
	if u.answer.value != nil {
		body = must(json.Marshal(u.answer.value))
	}
	return &http.Response{
		StatusCode: u.answer.status, Header: http.Header{"Content-Type": {u.answer.mediaType}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request,
	}, nil
}

// exampleReply returns the first JSON example of a success, whether or not its own schema allows it.
func exampleReply(declared *openapi3.Operation) example {
	responses := declared.Responses.Map()
	for _, key := range slices.Sorted(maps.Keys(responses)) {
		status, err := strconv.Atoi(strings.ReplaceAll(key, "XX", "00"))
		if err != nil || status/100 != 2 || status == http.StatusNoContent || responses[key].Value == nil {
			continue
		}
		content := responses[key].Value.Content
		for _, mediaType := range slices.Sorted(maps.Keys(content)) {
			media := content[mediaType]
			if media == nil || encodingOf(mediaType) > asOtherJSON {
				continue
			}
			for _, value := range examplesOf(media.Example, media.Examples, schemaOf(media.Schema)) {
				if text, ok := value.(string); ok && json.Valid([]byte(text)) { // many are given as their text
					value = decoded([]byte(text))
				}
				return example{status, mediaType, value}
			}
		}
	}
	return example{status: http.StatusNoContent}
}

// decoded returns nil for what is not JSON.
func decoded(text []byte) (value any) {
	_ = json.Unmarshal(text, &value)
	return value
}

func (c *checker) checkCall(op operation, tool *compose.Component) {
	item := c.model.Paths.Value(op.path)
	declared := item.GetOperation(op.method)
	want, err := c.intend(op, item, declared)
	if err != nil {
		c.add(requestNoValues, op.String(), err.Error())
		return
	}
	arguments := must(json.Marshal(want.arguments(gjson.GetBytes(tool.Def, "inputSchema.properties").Map())))
	*c.upstream = upstream{answer: exampleReply(declared)}
	reply := trial.Request{Op: compose.OpCall, Key: tool.Name, Args: arguments}.Run(context.Background(), c.loaded.Snapshot, c.newCall())
	if c.upstream.request == nil {
		verdict := requestRefused
		if slip := nearMiss.FindStringSubmatch(trial.Text(reply)); slip != nil && want.misspells(slip[1], slip[2]) {
			verdict = requestMisspelt
		}
		c.add(verdict, op.String(), fmt.Sprintf("%s; arguments %s", lastOf(trial.Text(reply), 500), arguments))
		return
	}
	verdict, err := c.judgeRequest(op, item, want, reply)
	if err != nil {
		sent := c.upstream.request
		message, _, _ := strings.Cut(err.Error(), "\n") // the rest is the whole schema
		c.add(verdict, op.String(), fmt.Sprintf("%.400s; sent %.300s %s %.300q; arguments %s", message, sent.URL.RequestURI(), sent.Header.Get("Content-Type"), c.upstream.body, arguments))
	} else {
		c.count(verdict)
	}
	verdict, detail := judgeReply(op, tool, c.upstream.answer, reply)
	c.add(verdict, op.String(), detail)
}

// lastOf returns the end of a message, which is where its cause is.
func lastOf(message string, size int) string { return message[max(len(message)-size, 0):] }

var nearMiss = regexp.MustCompile(`"(.*)" is not an argument; did you mean "(.*)"`)

// misspells reports whether the body has a member that its schema lacks, in place of one that it has.
func (want *intent) misspells(given, meant string) bool {
	members, _ := want.body.(map[string]any)
	_, isGiven := members[given]
	return isGiven && propertyOf(want.bodySchema, given) == nil && propertyOf(want.bodySchema, meant) != nil
}

func judgeReply(op operation, tool *compose.Component, sent example, reply compose.Reply) (verdict outcome, detail string) {
	text := trial.Text(reply)
	if trial.Failed(reply) {
		return replyFailed, fmt.Sprintf("HTTP %d: %s", sent.status, text)
	}
	structured := reply.Result.Members.Get("structuredContent")
	if listed := gjson.GetBytes(tool.Def, "outputSchema"); listed.Exists() {
		if err := validateOutput(listed.Raw, structured); err != nil {
			return replyOffSchema, err.Error()
		}
	}
	switch {
	case sent.value == nil || op.method == http.MethodHead:
		return replyNoExample, ""
	case text != sent.value && !reflect.DeepEqual(decoded([]byte(text)), sent.value):
		return replyAltered, fmt.Sprintf("the text is %.500s, for %s", text, must(json.Marshal(sent.value)))
	case structured != nil && !reflect.DeepEqual(decoded(structured), sent.value):
		return replyAltered, fmt.Sprintf("structuredContent is %.500s, for %s", structured, must(json.Marshal(sent.value)))
	}
	return replyWhole, ""
}

// validateOutput does what a client does with the result of a tool that lists an output schema.
func validateOutput(listed string, structured []byte) error {
	if structured == nil {
		return fmt.Errorf("there is no structuredContent for %s", listed)
	}
	const name = "urn:output"
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(name, decoded([]byte(listed))); err != nil {
		return err
	}
	schema, err := compiler.Compile(name)
	if err != nil {
		return err
	}
	return schema.Validate(decoded(structured))
}
