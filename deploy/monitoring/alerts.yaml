# Prometheus alerting rules. The thresholds are starting points.
groups:
  - name: attache
    rules:
      - alert: AttacheToolFailing
        expr: |
          sum by (server, tool) (rate(envoy_attache_calls{outcome=~"error|timeout"}[5m]))
            / sum by (server, tool) (rate(envoy_attache_calls[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.tool }} fail"
          description: attache logs each failed call with its cause and call id.
      - alert: AttacheToolSlow
        expr: histogram_quantile(0.99, sum by (le, server, tool) (rate(envoy_attache_call_ms_bucket[5m]))) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One call in a hundred to {{ $labels.tool }} takes over ten seconds
      - alert: AttacheEgressDenied
        expr: sum by (server) (increase(envoy_attache_egress{verdict="denied"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Envoy refused a host that {{ $labels.server }} tried to reach
          description: /api/egress on the status port names the host.
      - alert: AttacheRefusingCalls
        expr: sum by (server, filter) (rate(envoy_attache_refusals[5m])) > 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.filter }} on {{ $labels.server }} refuses more than one request a second"
      - alert: AttacheAuditLogFailing
        expr: sum(rate(envoy_attache_refusals{filter="audit"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Calls are refused because the audit log cannot be written
      # Istio's proxy leaves this cluster's name in the metric's, and makes no label of it.
      - alert: AttacheProcessorUnreachable
        expr: |
          sum(rate(envoy_cluster_upstream_cx_connect_fail{envoy_cluster_name="attache_processor"}[5m])) > 0
            or sum(rate(envoy_cluster_attache_processor_upstream_cx_connect_fail[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Envoy cannot connect to attache
      - alert: AttacheStoreOrIssuerFailing
        expr: max by (kind, name) (envoy_attache_health_failing{kind=~"store|issuer"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: attache cannot use the {{ $labels.kind }} {{ $labels.name }}
          description: /api/health on the status port has the last error.
      - alert: AttacheReloadRefused
        expr: max by (name) (envoy_attache_health_failing{kind="reload"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has changed, but attache serves an earlier version"
          description: /api/health on the status port says why the reload was refused.
      - alert: AttacheEgressRulesMissing
        expr: max(envoy_attache_health_failing{kind="rules"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Envoy's egress rules were printed for another tool file, so a new pod would not become ready
          description: /api/health on the status port names the servers. Apply what attache envoy prints for the file.
      # These parts are judged by their last use, so one that is no longer called stops alerting.
      - alert: AttachePartFailing
        expr: |
          max by (kind, name) (envoy_attache_health_failing{kind!~"store|issuer|reload|rules"}) == 1
            and sum by (kind, name) (increase(envoy_attache_health_errors[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} keeps failing
          description: /api/health on the status port has the last error, and attache doctor says what to fix.
