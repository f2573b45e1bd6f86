package identity

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/processor/transport"
)

func TestOnlyATokenThatKeysCouldMendIsToldToWait(t *testing.T) {
	const live, mesh = `{"iss": "acme", "exp": 99999999999}`, ""
	down := errors.New("down")
	for name, test := range map[string]struct {
		payload, fault string
		reports        []error
		wait           bool
	}{
		"Envoy has no keys":                {live, faultNoKeys, nil, true},
		"a new key in an outage":           {live, faultUnknownKey, []error{nil, down}, true},
		"a wrong key":                      {live, faultUnknownKey, []error{nil}, false},
		"a wrong signature in an outage":   {live, "Jwt verification fails", []error{down}, false},
		"a mesh that never had keys":       {live, mesh, []error{down}, true},
		"a mesh that has had keys":         {live, mesh, []error{nil, down}, false},
		"a mesh, and an expired token":     {`{"iss": "acme", "exp": 1}`, mesh, []error{down}, false},
		"a mesh, and another issuer":       {`{"iss": "other", "exp": 99999999999}`, mesh, []error{down}, false},
		"a mesh, and an unreadable token":  {`{`, mesh, []error{down}, false},
		"a mesh, and an issuer not probed": {live, mesh, nil, false},
	} {
		registry := health.New(zap.NewNop(), strings.Clone)
		part := registry.Add(health.Issuer, "acme", nil)
		for _, err := range test.reports {
			part.Report(err)
		}
		token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(test.payload)) + ".c2ln"
		authenticator := NewAuthenticator(&config.Endpoint{Auth: &config.Auth{JWT: []*config.JWT{{Issuer: config.Text{Value: "acme"}}}}}, "", registry)
		_, _, err := authenticator.Identify(&transport.Head{Header: map[string]string{"authorization": "Bearer " + token}, TokenFault: test.fault})
		if err == nil || errors.Is(err, errKeysUnavailable) != test.wait {
			t.Errorf("%s: %v", name, err)
		}
	}
}
