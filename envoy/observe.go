package envoy

import (
	"fmt"
	"maps"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	filelogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	celfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	statslogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	streamlogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/metadata"
)

// The keys of an egress route's metadata. The stats read them there, because the header that
// names the server is gone by the time a request is logged.
const (
	tagServer  = "server"
	tagHost    = "host"
	tagVerdict = "verdict"
)

// reservedTags are attache's own, and the one that Prometheus gives a histogram's buckets.
var reservedTags = []string{metadata.Method, metadata.Era, metadata.Tool, metadata.Outcome, metadata.Filter, tagServer, tagHost, tagVerdict, "le"}

func fromReply(key string) string {
	return "%DYNAMIC_METADATA(" + metadata.Namespace + ":" + key + ")%"
}
func fromRoute(key string) string { return "%METADATA(ROUTE:" + metadata.Namespace + ":" + key + ")%" }

func tag(name, format string) *statslogv3.Config_Tag {
	return &statslogv3.Config_Tag{Name: name, ValueFormat: format}
}

// ingressStats count requests, calls and refusals from the metadata on the processor's replies.
func (c *Config) ingressStats() []*accesslogv3.AccessLog {
	if c.WithoutStats {
		return nil
	}
	reply := func(key string) *statslogv3.Config_Tag { return tag(key, fromReply(key)) }
	return []*accesslogv3.AccessLog{
		c.statsLogger(replyHas(metadata.Method), c.counted("requests", "", reply(metadata.Method), reply(metadata.Era))),
		c.statsLogger(replyHas(metadata.Outcome), c.counted("calls", "call_ms", reply(metadata.Server), reply(metadata.Tool), reply(metadata.Outcome))),
		c.statsLogger(replyHas(metadata.Filter), c.counted("refusals", "", tag(tagServer, fromReply(metadata.RefusedBy)), reply(metadata.Filter))),
	}
}

// abandonedStats count the modern calls whose client left before the reply that would have named
// the tool. On a shared listener, they could not be told from calls to other servers.
func (c *Config) abandonedStats() []*accesslogv3.AccessLog {
	if c.WithoutStats {
		return nil
	}
	isCall := headerFilter(&routev3.HeaderMatcher{
		Name: mcp.HeaderMethod, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: exactly(mcp.MethodCallTool)},
	})
	return []*accesslogv3.AccessLog{c.statsLogger(both(statusIs(accesslogv3.ComparisonFilter_EQ, 0), isCall), c.counted("calls", "call_ms",
		tag(metadata.Server, metadata.Unknown), tag(metadata.Tool, metadata.Unknown), tag(metadata.Outcome, "cancelled")))}
}

// SharedLoggers are the stats and the access log for a listener that serves other things too.
func (c *Config) SharedLoggers() []*accesslogv3.AccessLog {
	return append(c.ingressStats(), c.ingressLog(replyHas(metadata.Method))...)
}

// egressStats count reports and upstream requests. One that the private-address guard stops has matched an
// allowing route, so it takes a logger of its own. Only a 503 pays for the expression that tells it.
func (c *Config) egressStats() []*accesslogv3.AccessLog {
	if c.WithoutStats {
		return nil
	}
	logger := func(filter *accesslogv3.AccessLogFilter, verdict string) *accesslogv3.AccessLog {
		return c.statsLogger(filter, c.counted("egress", "egress_ms", tag(tagServer, fromRoute(tagServer)), tag(tagHost, c.hostTag()), tag(tagVerdict, verdict)))
	}
	if c.Version.Before(GuardsAddresses) {
		return append(c.reportStats(), logger(notProbe(), fromRoute(tagVerdict)))
	}
	guarded := fmt.Sprintf("response.code_details.contains('%s')", DetailPrivate)
	routed := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{OrFilter: &accesslogv3.OrFilter{
		Filters: []*accesslogv3.AccessLogFilter{statusIs(accesslogv3.ComparisonFilter_LE, 502), expression("!" + guarded)},
	}}}
	return append(c.reportStats(),
		logger(both(notProbe(), routed), fromRoute(tagVerdict)),
		logger(both(statusIs(accesslogv3.ComparisonFilter_EQ, 503), expression(guarded)), "denied"))
}

// stat names a stat, with the tool file's tags after its own. A tag of the file's that the stat
// already has is left out.
func (c *Config) stat(name string, own []*statslogv3.Config_Tag) *statslogv3.Config_Stat {
	tags := slices.Clone(own)
	for _, extra := range c.endpoint().Stats.Tags {
		if !slices.ContainsFunc(own, func(t *statslogv3.Config_Tag) bool { return t.Name == extra.Key.Value }) {
			tags = append(tags, tag(extra.Key.Value, literal(extra.Value.Value)))
		}
	}
	return &statslogv3.Config_Stat{Name: name, Tags: tags}
}

// counted counts requests and, given a histogram's name, times them.
func (c *Config) counted(counter, histogram string, tags ...*statslogv3.Config_Tag) *statslogv3.Config {
	settings := &statslogv3.Config{Counters: []*statslogv3.Config_Counter{{Stat: c.stat(counter, tags), ValueFixed: wrapperspb.UInt64(1)}}}
	if histogram != "" {
		settings.Histograms = []*statslogv3.Config_Histogram{{
			Stat:        c.stat(histogram, tags),
			Unit:        statslogv3.Config_Histogram_Milliseconds,
			ValueFormat: "%DURATION%",
		}}
	}
	return settings
}

// statsLogger makes stats of the requests that pass filter.
func (c *Config) statsLogger(filter *accesslogv3.AccessLogFilter, settings *statslogv3.Config) *accesslogv3.AccessLog {
	if c.Version.Before(scopesStats) {
		settings.StatPrefix = "attache" //nolint:staticcheck // older releases require it
	} else {
		settings.StatsScope = &typev3.Scope{Prefix: "attache"}
	}
	return accessLog("attache."+settings.Counters[0].Stat.Name, filter, settings)
}

// ingressLog returns the access log of the requests that pass filter, if Options asks for one.
func (c *Config) ingressLog(filter *accesslogv3.AccessLogFilter) []*accesslogv3.AccessLog {
	fields := map[string]string{"listener": "ingress", "client": "%DOWNSTREAM_REMOTE_ADDRESS%"}
	for _, key := range []string{metadata.Method, metadata.Era, metadata.Server, metadata.Tool, metadata.Outcome, metadata.CallID, metadata.Filter} {
		fields[key] = fromReply(key)
	}
	return c.jsonLog(filter, fields)
}

// egressLog names the allowlist entry and not the URL, which may hold a secret.
func (c *Config) egressLog() []*accesslogv3.AccessLog {
	return c.jsonLog(notProbe(), map[string]string{"listener": "egress", tagServer: fromRoute(tagServer), tagHost: c.hostTag()})
}

func (c *Config) jsonLog(filter *accesslogv3.AccessLogFilter, fields map[string]string) []*accesslogv3.AccessLog {
	if c.AccessLog == "" {
		return nil
	}
	maps.Copy(fields, map[string]string{
		"time":           "%START_TIME%",
		"http_method":    "%REQ(:METHOD)%",
		"status":         "%RESPONSE_CODE%",
		"details":        "%RESPONSE_CODE_DETAILS%",
		"duration_ms":    "%DURATION%",
		"bytes_received": "%BYTES_RECEIVED%",
		"bytes_sent":     "%BYTES_SENT%",
		"trace_id":       "%TRACE_ID%",
	})
	format := &corev3.SubstitutionFormatString{
		Format:          &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: stringStruct(fields)},
		OmitEmptyValues: true,
	}
	var sink proto.Message = &filelogv3.FileAccessLog{Path: c.AccessLog, AccessLogFormat: &filelogv3.FileAccessLog_LogFormat{LogFormat: format}}
	if c.AccessLog == "-" {
		sink = &streamlogv3.StdoutAccessLog{AccessLogFormat: &streamlogv3.StdoutAccessLog_LogFormat{LogFormat: format}}
	}
	return []*accesslogv3.AccessLog{accessLog("attache.log", filter, sink)}
}

func accessLog(name string, filter *accesslogv3.AccessLogFilter, settings proto.Message) *accesslogv3.AccessLog {
	return &accesslogv3.AccessLog{Name: name, Filter: filter, ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(settings)}}
}

// replyHas passes the requests whose reply from the processor carried a key of package metadata.
func replyHas(key string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_MetadataFilter{MetadataFilter: &accesslogv3.MetadataFilter{
		Matcher: &matcherv3.MetadataMatcher{
			Filter: metadata.Namespace,
			Path:   []*matcherv3.MetadataMatcher_PathSegment{{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}}},
			Value:  &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}},
		},
		MatchIfKeyNotFound: wrapperspb.Bool(false),
	}}}
}

func notProbe() *accesslogv3.AccessLogFilter { return headerFilter(headerPresent(ProbeHeader, false)) }

func headerFilter(header *routev3.HeaderMatcher) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_HeaderFilter{HeaderFilter: &accesslogv3.HeaderFilter{Header: header}}}
}

func statusIs(op accesslogv3.ComparisonFilter_Op, status uint32) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_StatusCodeFilter{StatusCodeFilter: &accesslogv3.StatusCodeFilter{
		Comparison: &accesslogv3.ComparisonFilter{Op: op, Value: &corev3.RuntimeUInt32{DefaultValue: status}},
	}}}
}

func expression(cel string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{ExtensionFilter: &accesslogv3.ExtensionFilter{
		Name:       "envoy.access_loggers.extension_filters.cel",
		ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: pack(&celfilterv3.ExpressionFilter{Expression: cel})},
	}}}
}

func both(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{AndFilter: &accesslogv3.AndFilter{Filters: filters}}}
}

func stringStruct(fields map[string]string) *structpb.Struct {
	object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for key, value := range fields {
		object.Fields[key] = structpb.NewStringValue(value)
	}
	return object
}
