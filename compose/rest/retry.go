package rest

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

const (
	maxAttempts    = 16
	defaultBackoff = 100 * time.Millisecond
	maxBackoff     = 5 * time.Second
)

// retryPolicy says when a request is sent again.
type retryPolicy struct {
	pos      config.Pos
	attempts int
	backoff  time.Duration
	// chosen is whether the file gave retry_on, and so whether a timeout may resend a write.
	chosen               bool
	onConnect, onTimeout bool
	// statuses are HTTP's numbers, or the codes of an RPC's protocol.
	statuses []string
}

// compileRetry merges the retry keys of the layers. The loader has checked their values.
func compileRetry(layers layers, problems *config.Problems) retryPolicy {
	var retry Retry
	for _, layer := range layers {
		if over := layer.Retry; over != nil {
			retry.Pos = over.Pos
			retry.MaxAttempts, retry.Backoff = cmp.Or(over.MaxAttempts, retry.MaxAttempts), cmp.Or(over.Backoff, retry.Backoff)
			if over.RetryOn != nil {
				retry.RetryOn = over.RetryOn
			}
		}
	}
	on, chosen := config.Values(retry.RetryOn), retry.RetryOn != nil
	policy := retryPolicy{
		pos: retry.Pos, attempts: min(retry.MaxAttempts.Or(1), maxAttempts), backoff: retry.Backoff.Or(defaultBackoff), chosen: chosen,
		onConnect: !chosen || slices.Contains(on, "connect_error"), onTimeout: !chosen || slices.Contains(on, "timeout"),
	}
	for _, cause := range on {
		if status, err := strconv.Atoi(cause); err == nil {
			cause = strconv.Itoa(status) // it may be written 0503
		}
		if !slices.Contains(RetryCauses, cause) {
			policy.statuses = append(policy.statuses, cause)
		}
	}
	if chosen && len(on) == 0 {
		problems.Errorf(retry.Pos, "retry_on: expected connect_error, timeout or a status code, found none")
	}
	if layers[len(layers)-1].Retry != nil && !retry.MaxAttempts.IsSet() && !problems.Failed() {
		problems.Warnf(retry.Pos, "nothing is retried without max_attempts, which is 1 by default")
	}
	return policy
}

// covers reports whether the policy retries an attempt that ended so.
func (p *retryPolicy) covers(method string, response *Response, err error) bool {
	if err == nil {
		return slices.Contains(p.statuses, cmp.Or(response.Code, strconv.Itoa(response.Status)))
	}
	mayResend := isIdempotent(method) || p.chosen && p.onTimeout
	egress, ok := errors.AsType[*outbound.Error](err)
	switch {
	case !ok:
		return p.onTimeout && mayResend && errors.Is(err, context.DeadlineExceeded)
	case egress.Fault == outbound.FaultReset:
		return p.onConnect && mayResend
	}
	return p.onConnect && !egress.Refused()
}

// longestWait returns the backoff after an attempt, counted from 1. Jitter takes off up to half.
func (p *retryPolicy) longestWait(attempt int) time.Duration {
	return min(min(p.backoff, maxBackoff)<<(attempt-1), maxBackoff)
}

func (p *retryPolicy) wait(attempt int, response *Response) time.Duration {
	longest := p.longestWait(attempt)
	wait := longest - rand.N(max(longest, 0)/2+1)
	if response == nil {
		return wait
	}
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return max(wait, time.Duration(seconds)*time.Second)
	}
	if date, err := http.ParseTime(after); err == nil {
		return max(wait, time.Until(date))
	}
	return wait
}

// reachable returns how many attempts can begin within a budget, if each that fails takes so long.
func (p *retryPolicy) reachable(budget, each time.Duration) int {
	attempts := 1
	for ; attempts < p.attempts; attempts++ {
		budget -= each + p.longestWait(attempts)/2
		if budget <= 0 {
			break
		}
	}
	return attempts
}

// checkBudget warns of retries that cannot begin within the whole call's timeout.
func (p *retryPolicy) checkBudget(problems *config.Problems, budget, timeout time.Duration) {
	var fastestFailure time.Duration
	if !p.onConnect && len(p.statuses) == 0 {
		fastestFailure = timeout
	}
	if reached := p.reachable(budget, fastestFailure); reached < p.attempts {
		problems.Warnf(p.pos, "attempt %d of %d can never begin within the call's timeout of %s; raise that, or lower max_attempts, backoff or http.timeout",
			reached+1, p.attempts, budget)
	} else if p.chosen && p.onTimeout && p.attempts > 1 && p.reachable(budget, timeout) == 1 {
		problems.Warnf(p.pos, "a timeout can never be retried: one attempt may take %s, and the whole call %s; lower http.timeout or raise the call's timeout",
			timeout, budget)
	}
}

// isSafe reports whether a method only reads.
func isSafe(method string) bool {
	return slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY"}, method)
}

func isIdempotent(method string) bool {
	return isSafe(method) || method == http.MethodPut || method == http.MethodDelete
}
