package state

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/internal/state/redistest"
	"github.com/attache-mcp/attache/internal/testtool"
)

func TestTheStoreOutlivesItsMaster(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) redistest.Replicated{"sentinel": redistest.StartSentinel, "cluster": redistest.StartCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers, ctx := start(t), t.Context()
			a, b := openRedis(t, servers.URL), openRedis(t, servers.URL)
			var heard atomic.Value
			b.Subscribe(func(message string) { heard.Store(message) })
			awaitBus := func(message string) {
				testtool.Eventually(t, "the bus works "+message, func() bool { return a.Publish(ctx, message) == nil && heard.Load() == message })
			}
			var keys []string // enough to be on every node
			for i := range 20 {
				keys = append(keys, fmt.Sprint("key", i))
				must(a.Spend(ctx, keys[i], 1, time.Hour))
			}
			awaitBus("before")

			servers.StopMaster()
			testtool.Eventually(t, "every quota is still spent", func() bool {
				return !slices.ContainsFunc(keys, func(key string) bool {
					wait, err := b.Spend(ctx, key, 1, time.Hour)
					if err == nil && wait == 0 {
						t.Errorf("%s was forgotten", key)
					}
					return err != nil
				})
			})
			awaitBus("after")
			if b.LastFailure().IsZero() {
				t.Error("the outage was not noticed")
			}
		})
	}
}

func TestARefusedURLIsNotQuoted(t *testing.T) {
	for url, want := range map[string]string{
		"redis+sentinel://:hunter2@127.0.0.1:1":                                 "master_name",
		"redis+sentinel://:hunter2@127.0.0.1:1?master_name=a&replica_only=true": "no replica",
		"redis+cluster://:hunter2@127.0.0.1:1?read_only=true":                   "no replica",
		"redis+sentinel://127.0.0.1:1,127.0.0.1:2?master_name=a":                "?addr=two",
		"redis+cluster://127.0.0.1:1,127.0.0.1:2":                               "?addr=two",
		"redis+cluster://127.0.0.1:1?addr=hunter2":                              "redis+cluster://one",
	} {
		if err := CheckRedisURL(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
