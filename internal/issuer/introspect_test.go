package issuer_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/issuer"
)

// slowIssuer takes a second, and knows only the token "good".
type slowIssuer struct {
	asked   atomic.Int32
	revoked atomic.Bool
}

func (s *slowIssuer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.asked.Add(1)
	time.Sleep(time.Second)
	recorder := httptest.NewRecorder()
	fmt.Fprintf(recorder, `{"active":%t}`, r.PostFormValue("token") == "good" && !s.revoked.Load())
	return recorder.Result(), nil
}

func TestIntrospectionIsSharedKeptAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowIssuer{}
		settings := &config.JWT{Introspection: &config.Introspection{URL: config.Text{Value: "https://id.test/"}}}
		introspector := issuer.NewIntrospector(settings, func(context.Context) (http.RoundTripper, error) { return server, nil }, nil)
		expect := func(active bool, asked int32) {
			t.Helper()
			if claims, err := introspector.Introspect("good"); err != nil || (claims != nil) != active || server.asked.Load() != asked {
				t.Errorf("got %s, %v after %d requests; want active %t after %d", claims, err, server.asked.Load(), active, asked)
			}
		}
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() { expect(true, 1) })
		}
		calls.Wait()
		expect(true, 1)

		time.Sleep(issuer.DefaultTTL)
		for madeUp := range 500 {
			calls.Go(func() { _, _ = introspector.Introspect(strconv.Itoa(madeUp)) })
		}
		synctest.Wait()
		expect(true, 1+64+1)
		calls.Wait()

		server.revoked.Store(true)
		time.Sleep(issuer.DefaultTTL)
		expect(false, 67)
		expect(false, 67)
	})
}
