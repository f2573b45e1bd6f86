package state

import (
	"crypto/rand"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/state/redistest"
	"github.com/attache-mcp/attache/internal/testtool"
)

func openRedis(t *testing.T, url string) *Redis {
	t.Helper()
	store, err := NewRedis(url, Options{Timeout: time.Second, Health: health.New(zap.NewNop(), strings.Clone)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// suite is what every store does, as seen from two replicas.
var suite = map[string]func(t *testing.T, a, b Store){
	"a key is shared until deleted": func(t *testing.T, a, b Store) {
		ctx := t.Context()
		if got := must(b.Get(ctx, "k")); got != nil {
			t.Errorf("absent key = %q", got)
		}
		check(t, a.Set(ctx, "k", []byte("v\x00"), time.Hour))
		if got := must(b.Get(ctx, "k")); string(got) != "v\x00" {
			t.Errorf("Get = %q", got)
		}
		check(t, b.Delete(ctx, "k"))
		if must(a.Touch(ctx, "k", time.Hour)) || must(a.Get(ctx, "k")) != nil {
			t.Error("the key outlived Delete")
		}
	},
	"an empty value is not an absent one": func(t *testing.T, a, b Store) {
		check(t, a.Set(t.Context(), "empty", nil, time.Hour))
		if must(b.Get(t.Context(), "empty")) == nil {
			t.Error("Get = nil")
		}
	},
	"a key lasts as long as it was last told": func(t *testing.T, a, b Store) {
		check(t, a.Set(t.Context(), "short", []byte("v"), time.Hour))
		if !must(b.Touch(t.Context(), "short", time.Millisecond)) {
			t.Error("Touch did not find the key")
		}
		testtool.Eventually(t, "the key expires", func() bool { return must(a.Get(t.Context(), "short")) == nil })
	},
	"a refund frees one use": func(t *testing.T, a, b Store) {
		check(t, b.Refund(t.Context(), "refunded"))
		must(a.Spend(t.Context(), "refunded", 1, time.Hour))
		check(t, b.Refund(t.Context(), "refunded"))
		if must(a.Spend(t.Context(), "refunded", 1, time.Hour)) != 0 || must(a.Spend(t.Context(), "refunded", 1, time.Hour)) == 0 {
			t.Error("the window does not have room for exactly one use")
		}
	},
	"one claim wins": func(t *testing.T, a, b Store) {
		if got := race(a, b, func(s Store) bool { return must(s.Claim(t.Context(), "once", nil, time.Hour)) }); got != 1 {
			t.Errorf("%d claims won", got)
		}
	},
	"one swap wins": func(t *testing.T, a, b Store) {
		for _, step := range [][2][]byte{{nil, {}}, {{}, []byte("v")}, {[]byte("v"), nil}} {
			if got := race(a, b, func(s Store) bool { return must(s.Swap(t.Context(), "swapped", step[0], step[1], time.Hour)) }); got != 1 {
				t.Errorf("%d swaps of %q won", got, step[0])
			}
		}
		if must(a.Get(t.Context(), "swapped")) != nil {
			t.Error("the key outlived a swap for nil")
		}
	},
	"an index admits its limit": func(t *testing.T, a, b Store) {
		index := func(s Store) Index { return Index{Store: s, Key: "index", Limit: 3, TTL: time.Hour} }
		check(t, index(a).Add(t.Context(), "expired", -time.Second))
		if got := race(a, b, func(s Store) bool { return index(s).Add(t.Context(), rand.Text(), time.Hour) == nil }); got != 3 {
			t.Errorf("%d were added", got)
		}
		members := must(index(b).Members(t.Context()))
		check(t, index(a).Remove(t.Context(), members[0]))
		if got := must(index(b).Members(t.Context())); len(members) != 3 || !slices.Equal(got, members[1:]) {
			t.Errorf("members = %q, then %q", members, got)
		}
	},
	"a window admits its limit": func(t *testing.T, a, b Store) {
		if got := race(a, b, func(s Store) bool { return must(s.Spend(t.Context(), "w", 3, time.Hour)) == 0 }); got != 3 {
			t.Errorf("%d uses passed", got)
		}
		if wait := must(a.Spend(t.Context(), "w", 3, time.Hour)); wait < 50*time.Minute || wait > time.Hour {
			t.Errorf("wait = %v", wait)
		}
		if must(a.Spend(t.Context(), "w", 4, time.Hour)) != 0 {
			t.Error("a refusal was counted")
		}
	},
	"a window slides": func(t *testing.T, a, _ Store) {
		must(a.Spend(t.Context(), "slide", 1, 50*time.Millisecond))
		testtool.Eventually(t, "a use is free", func() bool { return must(a.Spend(t.Context(), "slide", 1, 50*time.Millisecond)) == 0 })
	},
	"a message reaches its topic's subscribers": func(t *testing.T, a, b Store) {
		got := make(chan string, 4)
		sender, receiver := NewBus(a), NewBus(b)
		receiver.Listen("topic", func(m string) { got <- "stopped " + m })()
		defer receiver.Listen("topic", func(m string) { got <- m })()
		check(t, sender.Broadcast(t.Context(), "another", "no"))
		check(t, sender.Send(t.Context(), "topic", `"yes"`))
		if first := <-got; first != `"yes"` || len(got) > 0 {
			t.Errorf("got %q and %d more", first, len(got))
		}
	},
}

func race(a, b Store, wins func(Store) bool) int32 {
	var winners atomic.Int32
	var all sync.WaitGroup
	for _, store := range []Store{a, b, a, b, a, b} {
		all.Go(func() {
			if wins(store) {
				winners.Add(1)
			}
		})
	}
	all.Wait()
	return winners.Load()
}

func TestStores(t *testing.T) {
	memory, url := NewMemory(), redistest.Start(t).URL
	first, second := openRedis(t, url), openRedis(t, url)
	file := openFile(t, filepath.Join(t.TempDir(), "state.db"))
	for name, test := range suite {
		t.Run("file/"+name, func(t *testing.T) { test(t, file, file) })
		t.Run("memory/"+name, func(t *testing.T) { test(t, memory, memory) })
		t.Run("redis/"+name, func(t *testing.T) { test(t, first, second) })
	}
}

func TestRedisComesBackFromAnOutage(t *testing.T) {
	server := redistest.Start(t)
	store := openRedis(t, server.URL)
	var delivered atomic.Bool
	store.Subscribe(func(string) { delivered.Store(true) })

	server.Stop()
	if _, err := store.Get(t.Context(), "k"); !errors.Is(err, ErrUnavailable) {
		t.Fatalf("with Redis down, Get = %v", err)
	}
	awaitState(t, store.subscription, health.Failing, "did not answer")
	server.Restart()
	awaitState(t, store.commands, health.OK, "did not answer")
	awaitState(t, store.subscription, health.OK, "did not answer")
	testtool.Eventually(t, "the subscription works again", func() bool {
		return store.Publish(t.Context(), "hello") == nil && delivered.Load()
	})
}

func awaitState(t *testing.T, part *health.Part, state health.State, lastError string) {
	t.Helper()
	testtool.Eventually(t, part.Status().Name+" is "+string(state), func() bool { return part.Status().State == state })
	if got := part.Status().LastError; !strings.Contains(got, lastError) {
		t.Errorf("%s: the last error is %q", part.Status().Name, got)
	}
}

func TestRedisSaysWhatItRefuses(t *testing.T) {
	server := redistest.Start(t)
	admin := openRedis(t, server.URL)
	as := func(user string) *Redis { return openRedis(t, strings.Replace(server.URL, "//", "//"+user, 1)) }
	check(t, admin.client.Do(t.Context(), "ACL", "SETUSER", "deaf", "on", ">right", "~*", "+@all", "resetchannels").Err())
	check(t, admin.client.Do(t.Context(), "ACL", "SETUSER", "reader", "on", ">right", "~*", "&*", "+@all", "-@write").Err())

	deaf, reader := as("deaf:right@"), as("reader:right@")
	awaitState(t, deaf.commands, health.OK, "")
	awaitState(t, deaf.subscription, health.Failing, "NOPERM")
	awaitState(t, reader.commands, health.Failing, "NOPERM")
	awaitState(t, reader.subscription, health.OK, "")
	check(t, admin.client.Do(t.Context(), "ACL", "SETUSER", "deaf", "&*").Err())
	awaitState(t, deaf.subscription, health.OK, "NOPERM")

	check(t, admin.client.ConfigSet(t.Context(), "requirepass", "right").Err())
	for _, user := range []string{":wrong@", "deaf:wrong@", ""} {
		if status := as(user).commands.Status(); !errors.Is(status.Cause, ErrLogin) {
			t.Errorf("as %q: %+v", user, status)
		}
	}
}

func TestAQuietSubscriptionLasts(t *testing.T) {
	t.Parallel()
	store := openRedis(t, redistest.Start(t).URL)
	testtool.Eventually(t, "the subscription has been pinged twice", func() bool {
		stats := store.client.Info(t.Context(), "commandstats").Val()
		return strings.Contains(stats, "cmdstat_ping:") && !strings.Contains(stats, "cmdstat_ping:calls=1,")
	})
	if status := store.subscription.Status(); status.State != health.OK || status.Errors > 0 {
		t.Errorf("%+v", status)
	}
}

func TestRedisThatNeverAnswersIsUnavailable(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	_, err := openRedis(t, "redis://:hunter22@"+silent.Addr().String()).Spend(t.Context(), "k", 1, time.Hour)
	if !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "127.0.0.1") || !strings.Contains(err.Error(), "within 1s") {
		t.Errorf("Spend = %v", err)
	}
}

func TestFullMemoryRefusesUntilKeysExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := NewMemory()
		store.maxBytes = entryOverhead + 10
		check(t, store.Set(t.Context(), "a", []byte("123456789"), time.Minute))
		if err := store.Set(t.Context(), "b", nil, time.Minute); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("Set = %v", err)
		}
		if must(store.Get(t.Context(), "a")) == nil {
			t.Error("a live key was forgotten")
		}
		time.Sleep(time.Minute)
		check(t, store.Set(t.Context(), "b", nil, time.Minute))
	})
}
