package egress

import (
	"context"
	"net/http"
	"net/url"

	"github.com/attache-mcp/attache/envoy"
)

// Report gives Envoy's stats one report. A configuration that knows of no reports ignores it.
func (c *Client) Report(ctx context.Context, fields map[string]string) error {
	header := http.Header{serverHeader: {envoy.ReportServer}, probeHeader: {"1"}}
	for name, value := range fields {
		header.Set(envoy.ReportHeaderPrefix+name, value)
	}
	request := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "http", Host: "attache.invalid", Path: "/"}}
	response, _, err := c.connections.send(ctx, request, header)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
