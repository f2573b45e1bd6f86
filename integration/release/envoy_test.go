package release

import (
	"context"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

func TestServesBehindTheReleasesEnvoyConfiguration(t *testing.T) {
	s := newShop(t)
	printed := sample(t, "envoy.yaml", func() string {
		command := s.Command
		command.Args = []string{"envoy", harness.ToolFile, "--listen", "127.0.0.1:8080", "--access-log", "-"}
		command.Env = append(command.Env, "ISSUER_URL=http://127.0.0.1:9905")
		out := command.Run(t)
		if out.Status != 0 {
			t.Fatal(out.Stderr)
		}
		return out.Stdout
	})
	// Only the ports are changed.
	listen, admin, grpc, egress := testtool.FreeAddress(t), testtool.FreeAddress(t), testtool.FreeAddress(t), testtool.FreeAddress(t)
	var ports []string
	for printed, address := range map[string]string{"8080": listen, "9901": admin, "9903": grpc, "9904": egress, "9905": s.issuer.URL} {
		port := address[strings.LastIndex(address, ":")+1:]
		ports = append(ports, "port_value: "+printed, "port_value: "+port, "127.0.0.1:"+printed, "127.0.0.1:"+port)
	}
	envoy := harness.StartEnvoy(t, harness.NewestEnvoy, strings.NewReplacer(ports...).Replace(printed), listen)
	status := testtool.FreeAddress(t)
	s.Args = []string{"serve", harness.ToolFile, "--grpc", grpc, "--egress", egress, "--status", status}
	g := harness.Gateway{Process: s.Start(t), Client: harness.Client{URL: "http://" + listen + "/mcp"}, Admin: "http://" + admin}
	g.AwaitListening(t, status)
	g.Await(t, "it is ready", func() bool {
		code, _ := harness.Get(t, "http://"+status+"/readyz")
		return code == http.StatusOK
	})

	ana := s.as(g.Client, "ana")
	for _, era := range harness.Eras {
		ana.In(t, era).Call(t, "order", "").ExpectText(t, `{"id":7}`)
		// A question makes a legacy call a stream.
		session := ana.Connect(t, era, &sdk.ClientOptions{ElicitationHandler: accept})
		if result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "refund", Arguments: map[string]int{"amount": 5}}); err != nil || result.IsError {
			t.Errorf("%s: %+v, %v", era, result, err)
		}
	}
	if got := s.backend.Received(); len(got) != 4 || got[0].URI != "/orders/ana" {
		t.Errorf("the backend got %v", got)
	}
	for name, client := range map[string]harness.Client{"no token": g.Client, "another issuer's": g.As(harness.NewIssuer(t).Token(harness.Claims{"iss": issuerName, "sub": "ana"}))} {
		if reply := client.Call(t, "order", ""); reply.Status != http.StatusUnauthorized {
			t.Errorf("%s: %s", name, reply)
		}
	}
	_, metadata := harness.Get(t, "http://"+listen+"/.well-known/oauth-protected-resource/mcp")
	harness.ExpectContains(t, metadata, issuerName)
	g.ExpectStat(t, 2, "envoy_attache_calls", "server=shop", "tool=order", "outcome=ok")
	g.ExpectStat(t, 4, "envoy_attache_egress", "verdict=allowed")
	envoy.AwaitLog(t, `"tool":"order"`)
}

func accept(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
	return &sdk.ElicitResult{Action: "accept"}, nil
}
