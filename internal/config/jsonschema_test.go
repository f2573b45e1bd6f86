package config_test

import (
	"testing"

	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestJSONSchema(t *testing.T) {
	t.Parallel()
	type quota struct {
		Max config.Int `key:"max,required" min:"1" doc:"The most."`
	}
	text, err := config.JSONSchema(kinds.All, config.FilterKind{Name: "quota", Doc: "Counts.", Settings: []any{&quota{}}})
	if err != nil {
		t.Fatal(err)
	}
	for name, definition := range rawjson.Members(rawjson.Set(rawjson.Get(text, "definitions"), text, "Server")) {
		for key, property := range rawjson.Members(rawjson.Get(definition, "properties")) {
			if rawjson.Text(property, "description") == "" {
				t.Errorf("%s.%s has no description", name, key)
			}
		}
	}

	validate := configtest.Validator(t, text)
	for file, valid := range map[string]bool{
		"{x-a: 1, version: 1.0, ttl: 1d, tools: {name: a, http: {url: /, retry: {max_attempts: '${env.N}'}}}}": true,
		"mounts: [{prefix: p, mounts: {upstream: {command: x, tools: {only: a}}}}]":                            true,
		"{filters: [{quota: {max: 1}}], endpoint: {limits: {request: 4MiB}}}":                                  true,

		"tols: []": false, "ttl: 30": false, "status: live": false, "tools: [{static: 1}]": false, "mounts: [{endpoint: {}}]": false,
		"filters: [{quota: {max: 0}}]": false, "filters: [{qota: {}}]": false, "tools: {name: a, input_schema: {registry: r}}": false,
	} {
		expect(t, file, validate(file) == nil, valid)
	}
}
