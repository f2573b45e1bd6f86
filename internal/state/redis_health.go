package state

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// probeEvery is how soon a fault, or its end, shows on a replica that has no calls.
	probeEvery       = 3 * time.Second
	resubscribeAfter = 250 * time.Millisecond
)

// ErrLogin is wrapped where Redis turns down the URL's user or password, which waiting does not cure.
var ErrLogin = errors.New("the user or password in endpoint.state.redis was refused")

// keepTrying repeats attempt, with a pause between, until ctx ends. It calls tried once an attempt has
// ended, as the attempt may sooner.
func keepTrying(ctx context.Context, tried func(), pause time.Duration, attempt func(ctx context.Context, tried func())) {
	for ctx.Err() == nil {
		attempt(ctx, tried)
		tried()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// probe writes a key, since a Redis that is read-only or out of memory still answers PING.
func (r *Redis) probe(ctx context.Context, _ func()) {
	_ = r.Set(ctx, "health", nil, probeEvery) // the command reports how it went
}

// relay subscribes, and delivers the bus's messages until the subscription fails.
func (r *Redis) relay(ctx context.Context, subscribed func()) {
	subscription := r.client.Subscribe(ctx)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()

	err := subscription.Subscribe(ctx, busChannel)
	for wait, awaitingReply := r.timeout, true; err == nil; {
		var received any
		received, err = subscription.ReceiveTimeout(ctx, wait)
		if !awaitingReply && errors.Is(err, os.ErrDeadlineExceeded) {
			// Silence may also be a connection that has died unnoticed.
			err, awaitingReply = subscription.Ping(ctx), true
		} else if err == nil {
			wait, awaitingReply = max(probeEvery, r.timeout), false
			r.subscription.Report(nil)
			subscribed()
			r.deliverFromBus(received)
		}
	}
	if ctx.Err() == nil {
		r.subscription.Report(r.explain(err))
	}
}

func (r *Redis) deliverFromBus(received any) {
	message, ok := received.(*redis.Message)
	if !ok {
		return
	}
	if text, ok := strings.CutPrefix(message.Payload, busPrefix); ok {
		r.deliver(text)
	}
}

// explain words the client's error without Redis's address, which may have come from a secret.
func (r *Redis) explain(err error) error {
	reply, answered := errors.AsType[redis.Error](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return nil
	case answered && redis.IsAuthError(err):
		return fmt.Errorf("%w: %w: Redis answered %s", ErrUnavailable, ErrLogin, reply.Error())
	case answered:
		return fmt.Errorf("%w: Redis answered %s", ErrUnavailable, reply.Error())
	case unresolved:
		return fmt.Errorf("%w: Redis's host name could not be resolved", ErrUnavailable)
	case untrusted:
		return fmt.Errorf("%w: Redis's certificate could not be verified", ErrUnavailable)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w: Redis did not answer: the connection was refused", ErrUnavailable)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: Redis did not answer within %s (endpoint.state.timeout)", ErrUnavailable, r.timeout)
	}
	return fmt.Errorf("%w: Redis did not answer", ErrUnavailable)
}
