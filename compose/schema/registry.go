package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const registryTimeout = 10 * time.Second

// fetch returns a subject's schema from a registry with Confluent's API. Failing that, it reports
// why and returns nil.
func fetch(ctx context.Context, env *compose.Env, registry *config.Registry) jsontext.Value {
	env.CheckReach("registry", registry.URL)
	subject := registry.Subject.Value
	if env.Offline {
		env.Problems.Warnf(registry.Pos, "the schema of subject %q is not fetched offline, so nothing is checked against it", subject)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	document, err := fetchVersion(ctx, env, registry)
	if err != nil {
		env.Problems.Errorf(registry.Pos, "fetching the schema of subject %q: %s", subject, env.Tree.Secrets.Hide(err.Error()))
	}
	return document
}

func fetchVersion(ctx context.Context, env *compose.Env, registry *config.Registry) (jsontext.Value, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, registry.VersionURL().Value, nil)
	if err != nil || request.URL.Host == "" {
		return nil, errors.New("expected the registry's http or https URL")
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	for _, header := range registry.Headers {
		request.Header.Set(header.Key.Value, header.Value.Value)
	}
	response, err := env.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	outbound.Decompress(response)
	limit := env.Limits().Response
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	switch {
	case err != nil:
		return nil, err
	case config.Bytes(len(body)) > limit:
		return nil, &compose.LimitError{Limit: "response", Value: limit}
	}
	return readVersion(response.StatusCode, body)
}

func readVersion(status int, body []byte) (jsontext.Value, error) {
	var version struct {
		Schema     string           `json:"schema"`
		SchemaType string           `json:"schemaType"`
		References []jsontext.Value `json:"references"`
		Message    string           `json:"message"`
	}
	err := json.Unmarshal(body, &version)
	document := jsontext.Value(version.Schema)
	switch {
	case status != http.StatusOK:
		return nil, fmt.Errorf("the registry answered %d %.200q", status, cmp.Or(version.Message, http.StatusText(status)))
	case err != nil || version.Schema == "":
		return nil, errors.New(`expected the registry to answer with a JSON object that has a "schema"`)
	case version.SchemaType != "" && version.SchemaType != "JSON":
		return nil, fmt.Errorf("expected a schema of type JSON, got %.20q", version.SchemaType)
	case !document.IsValid():
		return nil, errors.New("the schema is not valid JSON")
	case rawjson.Text(document, "type") == "record": // a registry leaves out the type of an Avro schema
		return nil, errors.New(`expected a schema of type JSON, got "AVRO"`)
	case len(version.References) > 0:
		return nil, errors.New("it refers to other subjects, which is not supported: register one that stands alone")
	}
	return document, document.Compact()
}
