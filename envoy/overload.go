package envoy

import (
	"net/http"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	overloadv3 "github.com/envoyproxy/go-control-plane/envoy/config/overload/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	connectionsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/downstream_connections/v3"
	heapv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/fixed_heap/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	// minConnections is the least cap on open connections; a file with higher limits raises it.
	minConnections = 65536

	// Envoy's heap may hold its own needs, the open requests, and limits.buffers of unread replies.
	baseHeap, heapPerRequest = 256 << 20, 64 << 10
	heapMonitor              = "envoy.resource_monitors.fixed_heap"
	// From the first of these shares of that heap, Envoy waits less and less for clients that do not
	// read, and at the second only shortestWait. That frees memory before the third, where it refuses everyone.
	heapTight, heapShort, heapFull = 0.4, 0.5, 0.95
	shortestWait                   = time.Second

	// unreadTimeout is how long a client may leave a reply waiting while memory is plentiful.
	unreadTimeout = time.Minute
)

// overloadManager bounds what clients can make Envoy hold. ext_proc has no flow control towards
// the client, so a reply that is not read stays in Envoy, where the processor cannot count it.
func (c *Config) overloadManager() *overloadv3.OverloadManager {
	limits := &c.endpoint().Limits
	requests := int64(limits.Streams + limits.Calls)
	manager := &overloadv3.OverloadManager{ResourceMonitors: []*overloadv3.ResourceMonitor{monitor(
		"envoy.resource_monitors.global_downstream_max_connections",
		&connectionsv3.DownstreamConnectionsConfig{MaxActiveDownstreamConnections: max(minConnections, 2*requests)},
	)}}
	if c.Listen == "" {
		return manager
	}
	manager.ResourceMonitors = append(manager.ResourceMonitors, monitor(heapMonitor,
		&heapv3.FixedHeapConfig{MaxHeapSizeBytes: uint64(baseHeap + heapPerRequest*requests + int64(limits.Buffers))}))
	manager.RefreshInterval = durationpb.New(100 * time.Millisecond)
	manager.BufferFactoryConfig = &overloadv3.BufferFactoryConfig{MinimumAccountToTrackPowerOfTwo: 20}

	tight := []*overloadv3.Trigger{{Name: heapMonitor, TriggerOneof: &overloadv3.Trigger_Scaled{
		Scaled: &overloadv3.ScaledTrigger{ScalingThreshold: heapTight, SaturationThreshold: heapShort},
	}}}
	full := []*overloadv3.Trigger{{Name: heapMonitor, TriggerOneof: &overloadv3.Trigger_Threshold{
		Threshold: &overloadv3.ThresholdTrigger{Value: heapFull},
	}}}
	manager.Actions = []*overloadv3.OverloadAction{
		// To Envoy, an HTTP/1 connection is idle once its reply is in the buffer.
		{Name: "envoy.overload_actions.reduce_timeouts", Triggers: tight, TypedConfig: pack(shortened(
			overloadv3.ScaleTimersOverloadActionConfig_HTTP_DOWNSTREAM_CONNECTION_IDLE,
			overloadv3.ScaleTimersOverloadActionConfig_HTTP_DOWNSTREAM_STREAM_FLUSH,
		))},
		{Name: "envoy.overload_actions.reset_high_memory_stream", Triggers: tight},
		{Name: "envoy.overload_actions.stop_accepting_requests", Triggers: full},
		{Name: "envoy.overload_actions.shrink_heap", Triggers: full},
	}
	return manager
}

func monitor(name string, settings proto.Message) *overloadv3.ResourceMonitor {
	return &overloadv3.ResourceMonitor{Name: name, ConfigType: &overloadv3.ResourceMonitor_TypedConfig{TypedConfig: pack(settings)}}
}

func shortened(timers ...overloadv3.ScaleTimersOverloadActionConfig_TimerType) *overloadv3.ScaleTimersOverloadActionConfig {
	settings := &overloadv3.ScaleTimersOverloadActionConfig{}
	for _, timer := range timers {
		settings.TimerScaleFactors = append(settings.TimerScaleFactors, &overloadv3.ScaleTimersOverloadActionConfig_ScaleTimer{
			Timer:          timer,
			OverloadAdjust: &overloadv3.ScaleTimersOverloadActionConfig_ScaleTimer_MinTimeout{MinTimeout: durationpb.New(shortestWait)},
		})
	}
	return settings
}

// retryWhenOverloaded gives Envoy's refusals for want of memory the header that the processor's have.
func retryWhenOverloaded() *hcmv3.LocalReplyConfig {
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter:       both(statusIs(accesslogv3.ComparisonFilter_EQ, http.StatusServiceUnavailable), expression(`response.code_details == "overload"`)),
		HeadersToAdd: []*corev3.HeaderValueOption{{Header: &corev3.HeaderValue{Key: "retry-after", Value: "1"}}},
	}}}
}
