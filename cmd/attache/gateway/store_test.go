package gateway

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/config/configtest"
)

func TestCheckRefusesTheRedisURLsThatServingWould(t *testing.T) {
	for url, want := range map[string]string{
		"redis+sentinel://one:26379?master_name=main": "",
		"redis+sentinel://one:${env.NO_SUCH_PORT}":    "",
		"redis+sentinel://one:26379":                  ":1:27: redis: expected a URL such as redis+sentinel://",
		"redis://one:6379/first":                      ":1:27: redis: expected a URL such as redis://",
	} {
		_, problems := Check(t.Context(), configtest.Write(t, fmt.Sprintf("endpoint: {state: {redis: %q, key: k}}", url)))
		if got := configtest.Report(problems); problems.Failed() != (want != "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}
