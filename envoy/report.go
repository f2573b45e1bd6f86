package envoy

import (
	"net/http"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	datav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	statslogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/attache-mcp/attache/internal/metadata"
)

// A report tells Envoy's stats of something that no reply to a client can carry. It is a request to
// the egress listener with ReportServer in ServerHeader, and a header for each field. It is also a
// probe, so that no configuration counts or logs it as an upstream request.
const (
	ReportServer = "reports"
	// ReportHeaderPrefix is followed by a field's name.
	ReportHeaderPrefix = "x-attache-report-"
)

// The fields of a part's health. A step's call has ReportMillis and those of package metadata.
const (
	ReportKind    = "kind"
	ReportName    = "name"
	ReportFailing = "failing" // 1 or 0
	ReportSince   = "since"   // in Unix seconds
	ReportErrors  = "errors"  // since the last report

	ReportMillis = "ms"
)

func reportHost() *routev3.VirtualHost {
	never := &typev3.FractionalPercent{}
	return &routev3.VirtualHost{Name: ReportServer, Domains: []string{ReportServer}, Routes: []*routev3.Route{{
		Match: anyPath(), Action: answer(http.StatusNoContent),
		Tracing: &routev3.Tracing{ClientSampling: never, RandomSampling: never, OverallSampling: never},
	}}}
}

func fromReport(field string) string { return "%REQ(" + ReportHeaderPrefix + field + ")%" }

// reportStats turn reports into stats. A step's call adds to the same stats as a client's.
func (c *Config) reportStats() []*accesslogv3.AccessLog {
	has := func(field string) *accesslogv3.AccessLogFilter {
		return headerFilter(headerPresent(ReportHeaderPrefix+field, true))
	}
	field := func(name string) *statslogv3.Config_Tag { return tag(name, fromReport(name)) }

	calls := c.counted("calls", "call_ms", field(metadata.Server), field(metadata.Tool), field(metadata.Outcome))
	calls.Histograms[0].ValueFormat = fromReport(ReportMillis)
	refusals := c.counted("refusals", "", tag(tagServer, fromReport(metadata.RefusedBy)), field(metadata.Filter))

	part := []*statslogv3.Config_Tag{field(ReportKind), field(ReportName)}
	health := &statslogv3.Config{Counters: []*statslogv3.Config_Counter{{Stat: c.stat("health_errors", part), ValueFormat: fromReport(ReportErrors)}}}
	if !c.Version.Before(setsGauges) {
		for _, name := range []string{ReportFailing, ReportSince} {
			health.Gauges = append(health.Gauges, &statslogv3.Config_Gauge{
				Stat: c.stat("health_"+name, part), ValueFormat: fromReport(name),
				Set: &statslogv3.Config_Gauge_Set{LogType: datav3.AccessLogType_DownstreamEnd},
			})
		}
	}
	return []*accesslogv3.AccessLog{
		c.statsLogger(has(metadata.Outcome), calls), c.statsLogger(has(metadata.Filter), refusals), c.statsLogger(has(ReportKind), health),
	}
}
