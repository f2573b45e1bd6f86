package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/attache-mcp/attache/internal/health"
)

const (
	// keyPrefix carries the version of the stored formats.
	keyPrefix = "attache:1:"
	// busChannel carries every message of the Bus. In this version each begins with busPrefix.
	busChannel, busPrefix = keyPrefix + "bus", `"endpoint"`

	defaultRedisTimeout = 200 * time.Millisecond
)

// spend keeps a window as a sorted set of use times, in microseconds by Redis's own clock, which
// every replica shares.
var spend = redis.NewScript(`
local limit, per = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - per)
local over = redis.call('ZCARD', KEYS[1]) - limit
if over >= 0 then
  return redis.call('ZRANGE', KEYS[1], over, over, 'WITHSCORES')[2] + per - now
end
redis.call('ZADD', KEYS[1], now, ARGV[3])
redis.call('PEXPIRE', KEYS[1], math.ceil(per / 1000))
return 0`)

// silenceLibrary stops go-redis from writing to standard error, in no log's format and with Redis's
// address. Each failure that matters is returned to a caller.
var silenceLibrary = sync.OnceFunc(logging.Disable)

// Redis is a Store that replicas share.
type Redis struct {
	subscribers

	client  redis.UniversalClient
	timeout time.Duration
	// commands and subscription have connections of their own, and Redis may allow one and not the other.
	commands, subscription *health.Part
	lastFailure            atomic.Value

	stop    context.CancelFunc
	running sync.WaitGroup
}

// NewRedis returns a store on the server, the Sentinels or the cluster at a URL. None need be up yet.
func NewRedis(url string, settings Options) (*Redis, error) {
	silenceLibrary()
	timeout := cmp.Or(settings.Timeout, defaultRedisTimeout)
	newClient, err := parseRedisURL(url, timeout)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Redis{client: newClient(), timeout: timeout, stop: stop}
	r.commands = settings.Health.Add(health.Store, "redis", nil)
	r.subscription = settings.Health.Add(health.Store, "redis subscription", nil)

	// Each is tried once before the first request, which may count on the subscription.
	var first sync.WaitGroup
	first.Add(2)
	r.running.Go(func() { keepTrying(ctx, sync.OnceFunc(first.Done), resubscribeAfter, r.relay) })
	r.running.Go(func() { keepTrying(ctx, sync.OnceFunc(first.Done), probeEvery, r.probe) })
	first.Wait()
	return r, nil
}

// bounded runs one command under the store's deadline.
func bounded[T any](ctx context.Context, r *Redis, command func(context.Context) (T, error)) (T, error) {
	timed, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	value, err := command(timed)
	if errors.Is(err, redis.Nil) {
		err = nil
	}
	if err = r.explain(err); ctx.Err() == nil { // a caller who left says nothing of Redis
		r.commands.Report(err)
		if err != nil {
			r.lastFailure.Store(time.Now())
		}
	}
	return value, err
}

// Get implements Store.
func (r *Redis) Get(ctx context.Context, key string) ([]byte, error) {
	return bounded(ctx, r, func(ctx context.Context) ([]byte, error) {
		value, err := r.client.Get(ctx, keyPrefix+key).Result()
		if err != nil {
			return nil, err
		}
		return []byte(value), nil
	})
}

// Set implements Store.
func (r *Redis) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	_, err := bounded(ctx, r, func(ctx context.Context) (string, error) {
		return r.client.Set(ctx, keyPrefix+key, value, lifetime(ttl)).Result()
	})
	return err
}

// Claim implements Store.
func (r *Redis) Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	return bounded(ctx, r, func(ctx context.Context) (bool, error) {
		return r.client.SetNX(ctx, keyPrefix+key, value, lifetime(ttl)).Result()
	})
}

// swap takes whether the key should be present, its old value, whether it stays, its new value and its lifetime.
var swap = redis.NewScript(`
if redis.call('GET', KEYS[1]) ~= (ARGV[1] == '1' and ARGV[2]) then return 0 end
if ARGV[3] == '1' then redis.call('SET', KEYS[1], ARGV[4], 'PX', ARGV[5]) else redis.call('DEL', KEYS[1]) end
return 1`)

// Swap implements Store.
func (r *Redis) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	return bounded(ctx, r, func(ctx context.Context) (bool, error) {
		return swap.Run(ctx, r.client, []string{keyPrefix + key}, old != nil, old, value != nil, value, lifetime(ttl).Milliseconds()).Bool()
	})
}

// Touch implements Store.
func (r *Redis) Touch(ctx context.Context, key string, ttl time.Duration) (bool, error) {
	return bounded(ctx, r, func(ctx context.Context) (bool, error) {
		return r.client.PExpire(ctx, keyPrefix+key, lifetime(ttl)).Result()
	})
}

// lifetime keeps a ttl above zero, which to Redis would mean for ever.
func lifetime(ttl time.Duration) time.Duration { return max(ttl, time.Millisecond) }

// Delete implements Store.
func (r *Redis) Delete(ctx context.Context, key string) error {
	_, err := bounded(ctx, r, func(ctx context.Context) (int64, error) { return r.client.Del(ctx, keyPrefix+key).Result() })
	return err
}

// Spend implements Store.
func (r *Redis) Spend(ctx context.Context, key string, limit int, per time.Duration) (time.Duration, error) {
	if limit <= 0 {
		return per, nil
	}
	wait, err := bounded(ctx, r, func(ctx context.Context) (int64, error) {
		return spend.Run(ctx, r.client, []string{keyPrefix + key}, limit, per.Microseconds(), rand.Text()).Int64()
	})
	return time.Duration(wait) * time.Microsecond, err
}

// Refund implements Store.
func (r *Redis) Refund(ctx context.Context, key string) error {
	_, err := bounded(ctx, r, func(ctx context.Context) ([]redis.Z, error) { return r.client.ZPopMax(ctx, keyPrefix+key).Result() })
	return err
}

// Publish implements Store.
func (r *Redis) Publish(ctx context.Context, message string) error {
	_, err := bounded(ctx, r, func(ctx context.Context) (int64, error) {
		return r.client.Publish(ctx, busChannel, busPrefix+message).Result()
	})
	return err
}

// LastFailure implements Store.
func (r *Redis) LastFailure() time.Time {
	at, _ := r.lastFailure.Load().(time.Time)
	return at
}

// Close implements Store.
func (r *Redis) Close() error {
	r.stop()
	r.running.Wait()
	return errors.Join(r.client.Close(), r.commands.Close(), r.subscription.Close())
}
