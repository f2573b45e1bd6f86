package openapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/source"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

const fetchTimeout = 30 * time.Second

// startsAsJSON goes by the text, since servers give documents all sorts of media types.
var startsAsJSON = regexp.MustCompile(`^\x{feff}?\s*\{\s*"`).Match

// Serve implements source.Served for a document at a URL. A file's tools are declared by Complete.
func (s *Settings) Serve(ctx context.Context, env *compose.Env, options source.Options) compose.Server {
	if !s.isURL() {
		return compose.NewStatic()
	}
	env.CheckReach("spec", s.Spec)
	if options.StandIn != nil {
		return options.StandIn(env)
	}
	if env.Offline {
		env.Problems.Warnf(s.Spec.Pos, "the document is not fetched offline, so its tools are not checked")
		return unknownTools()
	}
	file, from, err := s.fetch(ctx, env)
	if err != nil {
		env.Problems.Errorf(s.Spec.Pos, "fetching the document: %v", err)
		return unknownTools()
	}
	return options.Declare(s.tools(env.Tree.Parse(file), from, env.Server))
}

// unknownTools lists nothing, and keeps the filters from reporting the names that it lacks.
func unknownTools() compose.Server {
	unknown := compose.NewStatic()
	unknown.Outline().Open[compose.Tool] = true
	return unknown
}

// Reaches implements config.Reacher. Which requests a document at a URL has is not known before it is fetched.
func (s *Settings) Reaches(*config.Server) []config.Reach {
	if !s.isURL() {
		return nil
	}
	operations := config.Reach{Method: http.MethodGet, URL: config.Template{Source: "${operation}", Pos: s.Spec.Pos}}
	return []config.Reach{config.Request(http.MethodGet, s.Spec), operations}
}

// fetch returns the document, and its URL without the query, which may hold a key.
func (s *Settings) fetch(ctx context.Context, env *compose.Env) (file config.File, from *url.URL, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Spec.Value, nil)
	if err != nil {
		return file, nil, errors.New("the URL is malformed")
	}
	request.Header.Set("Accept", "application/json, application/yaml, */*")
	for _, header := range s.SpecHeaders {
		request.Header.Set(header.Key.Value, header.Value.Value)
	}
	response, err := env.Transport.RoundTrip(request)
	if err != nil {
		return file, nil, err
	}
	defer response.Body.Close()
	outbound.Decompress(response)
	if response.StatusCode != http.StatusOK {
		return file, nil, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, int64(config.MaxFileSize)+1))
	if err != nil {
		return file, nil, err
	}
	if config.Bytes(len(data)) > config.MaxFileSize {
		return file, nil, fmt.Errorf("it is larger than the limit of %s", config.MaxFileSize)
	}
	from = &url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: request.URL.Path}
	file = config.File{Name: env.Tree.Secrets.Hide(from.String()), Path: "document.yaml", Data: data}
	if startsAsJSON(data) {
		file.Path = "document.json" // which chooses the parser
	}
	return file, from, nil
}
