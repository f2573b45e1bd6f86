package credentials

import (
	"errors"
	"time"

	"github.com/attache-mcp/attache/internal/oauthclient"
)

const (
	firstPause, longestPause = time.Second, 30 * time.Second
	// longestRetryAfter keeps one mistaken header from stopping a server for long.
	longestRetryAfter = 5 * time.Minute
)

// failure is a source's latest error for one key, which calls get in place of a fetch until retry.
type failure struct {
	err   error
	retry time.Time
	// next is the pause after one more.
	next time.Duration
}

// again returns the failure that follows f. The first has no pause, since it is often a passing one.
func (f failure) again(err error) failure {
	return failure{err, time.Now().Add(max(f.next, retryAfter(err))), min(max(2*f.next, firstPause), longestPause)}
}

func retryAfter(err error) time.Duration {
	if refusal, ok := errors.AsType[*oauthclient.Refusal](err); ok {
		return min(refusal.RetryAfter, longestRetryAfter)
	}
	return 0
}
