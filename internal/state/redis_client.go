package state

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// CheckRedisURL returns the error that NewRedis would, and connects to nothing.
func CheckRedisURL(url string) error {
	_, err := parseRedisURL(url, 0)
	return err
}

// parseRedisURL returns what makes the client for a URL, whose scheme may end in +sentinel or +cluster. It does not
// pass on a parser's error, which may quote the URL, password and all.
//
// Every kind of client is set alike. A node is sent no command twice, since a repeated Claim would lose to the
// first, though a cluster may try another node. It does not name itself, which would take part of a call's deadline.
// It ignores a server's notices of maintenance, which would relax the deadlines and dial other addresses.
func parseRedisURL(url string, timeout time.Duration) (newClient func() redis.UniversalClient, err error) {
	scheme, rest, _ := strings.Cut(url, ":")
	scheme, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	url = scheme + ":" + rest
	noNotices := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch topology {
	case "sentinel":
		o, err := redis.ParseFailoverURL(url)
		if err != nil || o.MasterName == "" || slices.ContainsFunc(o.SentinelAddrs, isList) || o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly {
			return nil, errors.New("expected a URL such as redis+sentinel://one:26379?addr=two:26379&master_name=main, which reads from no replica")
		}
		o.ContextTimeoutEnabled, o.DisableIdentity, o.MaxRetries, o.DialerRetries = true, true, -1, 1
		o.DialTimeout, o.ReadTimeout, o.WriteTimeout = timeout, timeout, timeout
		return func() redis.UniversalClient { return redis.NewFailoverClient(o) }, nil
	case "cluster":
		o, err := redis.ParseClusterURL(url)
		if err != nil || slices.ContainsFunc(o.Addrs, isList) || o.ReadOnly || o.RouteByLatency || o.RouteRandomly {
			return nil, errors.New("expected a URL such as redis+cluster://one:6379?addr=two:6379, which reads from no replica")
		}
		o.ContextTimeoutEnabled, o.DisableIdentity, o.MaxRetries, o.DialerRetries, o.MaintNotificationsConfig = true, true, -1, 1, noNotices
		o.DialTimeout, o.ReadTimeout, o.WriteTimeout = timeout, timeout, timeout
		o.DisableRoutingPolicies = true // each command has one key
		o.ClusterStateReloadInterval = probeEvery
		return func() redis.UniversalClient { return redis.NewClusterClient(o) }, nil
	}
	o, err := redis.ParseURL(url)
	if err != nil {
		return nil, errors.New("expected a URL such as redis://127.0.0.1:6379/0")
	}
	o.ContextTimeoutEnabled, o.DisableIdentity, o.MaxRetries, o.DialerRetries, o.MaintNotificationsConfig = true, true, -1, 1, noNotices
	o.DialTimeout, o.ReadTimeout, o.WriteTimeout = timeout, timeout, timeout
	return func() redis.UniversalClient { return redis.NewClient(o) }, nil
}

// isList finds hosts joined by commas, which other clients take and the library would dial as one name.
func isList(address string) bool { return strings.Contains(address, ",") }
