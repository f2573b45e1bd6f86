node: {id: attache, cluster: attache}
static_resources:
  listeners:
  - name: attache_ingress
    address:
      socket_address: {address: "127.0.0.1", port_value: 8080}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: attache_ingress
          route_config:
            virtual_hosts:
            - name: attache
              domains: ["*"]
              routes:
              - match: {prefix: /}
                direct_response: {status: 503}
          http_filters:
          - name: attache.jwt_authn
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
              providers:
                attache-0:
                  issuer: "https://id.example.com"
                  audiences: ["https://tools.example.com/mcp"]
                  require_expiration: true
                  remote_jwks:
                    http_uri:
                      uri: "http://127.0.0.1:9905/jwks.json"
                      cluster: attache_jwks_db8db4dfdda62f403ebf
                      timeout: 5s
                    cache_duration: 60s
                    async_fetch: {fast_listener: true}
                    retry_policy:
                      retry_back_off: {base_interval: 0.100s}
                      num_retries: 2
                  forward: true
                  from_headers:
                  - {name: authorization, value_prefix: "Bearer "}
                  - {name: authorization, value_prefix: "bearer "}
                  - {name: authorization, value_prefix: "BEARER "}
                  payload_in_metadata: payload
                  failed_status_in_metadata: failure
              rules:
              - match: {prefix: /}
                requires:
                  allow_missing_or_failed: {}
          - name: attache.ext_proc
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              grpc_service:
                envoy_grpc: {cluster_name: attache_processor}
              processing_mode:
                request_header_mode: SEND
                response_header_mode: SKIP
                request_body_mode: FULL_DUPLEX_STREAMED
                request_trailer_mode: SEND
              stat_prefix: attache
              metadata_options:
                forwarding_namespaces:
                  untyped: [envoy.filters.http.jwt_authn]
                receiving_namespaces:
                  untyped: [attache]
              status_on_error: {code: ServiceUnavailable}
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
              suppress_envoy_headers: true
          common_http_protocol_options: {idle_timeout: 900s}
          http2_protocol_options:
            max_concurrent_streams: 1024
            initial_stream_window_size: 1048576
            initial_connection_window_size: 4194304
          stream_idle_timeout: 360s
          stream_flush_timeout: 60s
          request_headers_timeout: 10s
          access_log:
          - name: attache.requests
            filter:
              metadata_filter:
                matcher:
                  filter: attache
                  path:
                  - {key: method}
                  value: {present_match: true}
                match_if_key_not_found: false
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              stats_scope: {prefix: attache}
              counters:
              - stat:
                  name: requests
                  tags:
                  - name: method
                    value_format: "%DYNAMIC_METADATA(attache:method)%"
                  - {name: era, value_format: "%DYNAMIC_METADATA(attache:era)%"}
                value_fixed: "1"
          - name: attache.calls
            filter:
              metadata_filter:
                matcher:
                  filter: attache
                  path:
                  - {key: outcome}
                  value: {present_match: true}
                match_if_key_not_found: false
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              stats_scope: {prefix: attache}
              histograms:
              - stat:
                  name: call_ms
                  tags:
                  - name: server
                    value_format: "%DYNAMIC_METADATA(attache:server)%"
                  - {name: tool, value_format: "%DYNAMIC_METADATA(attache:tool)%"}
                  - name: outcome
                    value_format: "%DYNAMIC_METADATA(attache:outcome)%"
                unit: Milliseconds
                value_format: "%DURATION%"
              counters:
              - stat:
                  name: calls
                  tags:
                  - name: server
                    value_format: "%DYNAMIC_METADATA(attache:server)%"
                  - {name: tool, value_format: "%DYNAMIC_METADATA(attache:tool)%"}
                  - name: outcome
                    value_format: "%DYNAMIC_METADATA(attache:outcome)%"
                value_fixed: "1"
          - name: attache.refusals
            filter:
              metadata_filter:
                matcher:
                  filter: attache
                  path:
                  - {key: filter}
                  value: {present_match: true}
                match_if_key_not_found: false
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              stats_scope: {prefix: attache}
              counters:
              - stat:
                  name: refusals
                  tags:
                  - name: server
                    value_format: "%DYNAMIC_METADATA(attache:refused_by)%"
                  - name: filter
                    value_format: "%DYNAMIC_METADATA(attache:filter)%"
                value_fixed: "1"
          - name: attache.calls
            filter:
              and_filter:
                filters:
                - status_code_filter:
                    comparison:
                      value: {}
                - header_filter:
                    header:
                      name: mcp-method
                      string_match: {exact: tools/call}
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              stats_scope: {prefix: attache}
              histograms:
              - stat:
                  name: call_ms
                  tags:
                  - {name: server, value_format: "(unknown)"}
                  - {name: tool, value_format: "(unknown)"}
                  - {name: outcome, value_format: cancelled}
                unit: Milliseconds
                value_format: "%DURATION%"
              counters:
              - stat:
                  name: calls
                  tags:
                  - {name: server, value_format: "(unknown)"}
                  - {name: tool, value_format: "(unknown)"}
                  - {name: outcome, value_format: cancelled}
                value_fixed: "1"
          - name: attache.log
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  bytes_received: "%BYTES_RECEIVED%"
                  bytes_sent: "%BYTES_SENT%"
                  call_id: "%DYNAMIC_METADATA(attache:call_id)%"
                  client: "%DOWNSTREAM_REMOTE_ADDRESS%"
                  details: "%RESPONSE_CODE_DETAILS%"
                  duration_ms: "%DURATION%"
                  era: "%DYNAMIC_METADATA(attache:era)%"
                  filter: "%DYNAMIC_METADATA(attache:filter)%"
                  http_method: "%REQ(:METHOD)%"
                  listener: ingress
                  method: "%DYNAMIC_METADATA(attache:method)%"
                  outcome: "%DYNAMIC_METADATA(attache:outcome)%"
                  server: "%DYNAMIC_METADATA(attache:server)%"
                  status: "%RESPONSE_CODE%"
                  time: "%START_TIME%"
                  tool: "%DYNAMIC_METADATA(attache:tool)%"
                  trace_id: "%TRACE_ID%"
                omit_empty_values: true
          use_remote_address: true
          generate_request_id: false
          local_reply_config:
            mappers:
            - filter:
                and_filter:
                  filters:
                  - status_code_filter:
                      comparison:
                        value: {default_value: 503}
                  - extension_filter:
                      name: envoy.access_loggers.extension_filters.cel
                      typed_config:
                        "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                        expression: 'response.code_details == "overload"'
              headers_to_add:
              - header: {key: retry-after, value: "1"}
    per_connection_buffer_high_watermark_timeout: 60s
    connection_balance_config:
      exact_balance: {}
    enable_reuse_port: false
  - name: attache_egress
    address:
      socket_address: {address: "127.0.0.1", port_value: 9904}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          codec_type: HTTP2
          stat_prefix: attache_egress
          route_config:
            name: attache_egress
            virtual_hosts:
            - name: attache_1f2e77afe5f6c4021b59
              domains: ["1f2e77afe5f6c4021b59"]
              routes:
              - match:
                  prefix: /
                  headers:
                  - {name: x-attache-probe, present_match: true}
                direct_response: {status: 204}
              - match:
                  prefix: /
                  headers:
                  - name: ":scheme"
                    string_match: {exact: https}
                  - name: ":authority"
                    string_match:
                      safe_regex: {regex: '(?i)127\.0\.0\.1(:\d+)?'}
                route:
                  cluster: attache_egress_https_private_wildcard
                  timeout: 0s
                metadata:
                  filter_metadata:
                    attache: {host: "127.0.0.1:*", server: shop, verdict: allowed}
              - match:
                  prefix: /
                  headers:
                  - name: ":scheme"
                    string_match: {exact: http}
                  - name: ":authority"
                    string_match:
                      safe_regex: {regex: '(?i)127\.0\.0\.1(:\d+)?'}
                route: {cluster: attache_egress_http_private_wildcard, timeout: 0s}
                metadata:
                  filter_metadata:
                    attache: {host: "127.0.0.1:*", server: shop, verdict: allowed}
              - match: {prefix: /}
                direct_response: {status: 403}
                metadata:
                  filter_metadata:
                    attache: {host: unlisted, server: shop, verdict: denied}
            - name: unlisted
              domains: ["*"]
              routes:
              - match: {prefix: /}
                direct_response: {status: 421}
                metadata:
                  filter_metadata:
                    attache: {host: unlisted, server: unlisted, verdict: denied}
            response_headers_to_remove: [x-attache-local]
            request_headers_to_remove: [x-attache-server, x-forwarded-proto]
            validate_clusters: false
            vhost_header: x-attache-server
          http_filters:
          - name: attache.connect_to
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
            disabled: true
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
              suppress_envoy_headers: true
          common_http_protocol_options: {idle_timeout: 0s}
          http2_protocol_options: {max_concurrent_streams: 128}
          server_header_transformation: PASS_THROUGH
          stream_idle_timeout: 0s
          access_log:
          - name: attache.egress
            filter:
              and_filter:
                filters:
                - header_filter:
                    header: {name: x-attache-probe, present_match: false}
                - or_filter:
                    filters:
                    - status_code_filter:
                        comparison:
                          op: LE
                          value: {default_value: 502}
                    - extension_filter:
                        name: envoy.access_loggers.extension_filters.cel
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                          expression: "!response.code_details.contains('address_denied')"
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              stats_scope: {prefix: attache}
              histograms:
              - stat:
                  name: egress_ms
                  tags:
                  - name: server
                    value_format: "%METADATA(ROUTE:attache:server)%"
                  - {name: host, value_format: "%METADATA(ROUTE:attache:host)%"}
                  - name: verdict
                    value_format: "%METADATA(ROUTE:attache:verdict)%"
                unit: Milliseconds
                value_format: "%DURATION%"
              counters:
              - stat:
                  name: egress
                  tags:
                  - name: server
                    value_format: "%METADATA(ROUTE:attache:server)%"
                  - {name: host, value_format: "%METADATA(ROUTE:attache:host)%"}
                  - name: verdict
                    value_format: "%METADATA(ROUTE:attache:verdict)%"
                value_fixed: "1"
          - name: attache.egress
            filter:
              and_filter:
                filters:
                - status_code_filter:
                    comparison:
                      value: {default_value: 503}
                - extension_filter:
                    name: envoy.access_loggers.extension_filters.cel
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                      expression: "response.code_details.contains('address_denied')"
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              stats_scope: {prefix: attache}
              histograms:
              - stat:
                  name: egress_ms
                  tags:
                  - name: server
                    value_format: "%METADATA(ROUTE:attache:server)%"
                  - {name: host, value_format: "%METADATA(ROUTE:attache:host)%"}
                  - {name: verdict, value_format: denied}
                unit: Milliseconds
                value_format: "%DURATION%"
              counters:
              - stat:
                  name: egress
                  tags:
                  - name: server
                    value_format: "%METADATA(ROUTE:attache:server)%"
                  - {name: host, value_format: "%METADATA(ROUTE:attache:host)%"}
                  - {name: verdict, value_format: denied}
                value_fixed: "1"
          - name: attache.log
            filter:
              header_filter:
                header: {name: x-attache-probe, present_match: false}
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  bytes_received: "%BYTES_RECEIVED%"
                  bytes_sent: "%BYTES_SENT%"
                  details: "%RESPONSE_CODE_DETAILS%"
                  duration_ms: "%DURATION%"
                  host: "%METADATA(ROUTE:attache:host)%"
                  http_method: "%REQ(:METHOD)%"
                  listener: egress
                  server: "%METADATA(ROUTE:attache:server)%"
                  status: "%RESPONSE_CODE%"
                  time: "%START_TIME%"
                  trace_id: "%TRACE_ID%"
                omit_empty_values: true
          generate_request_id: false
          local_reply_config:
            mappers:
            - filter:
                status_code_filter:
                  comparison:
                    op: GE
                    value: {}
              headers_to_add:
              - header: {key: x-attache-local, value: "%RESPONSE_CODE_DETAILS%"}
          stream_error_on_invalid_http_message: true
    traffic_direction: OUTBOUND
    connection_balance_config:
      exact_balance: {}
    enable_reuse_port: false
    ignore_global_conn_limit: true
    bypass_overload_manager: true
  clusters:
  - name: attache_processor
    connect_timeout: 10s
    load_assignment:
      cluster_name: attache_processor
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address: {address: "127.0.0.1", port_value: 9903}
    circuit_breakers:
      thresholds:
      - max_connections: 1048576
        max_pending_requests: 1048576
        max_requests: 1048576
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options: {}
  - name: attache_egress_https_private_wildcard
    cluster_type:
      name: envoy.clusters.dynamic_forward_proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.clusters.dynamic_forward_proxy.v3.ClusterConfig
        dns_cache_config:
          name: attache_egress_https_private_wildcard
          dns_lookup_family: ALL
    connect_timeout: 10s
    lb_policy: CLUSTER_PROVIDED
    circuit_breakers:
      thresholds:
      - max_connections: 1048576
        max_pending_requests: 1048576
        max_requests: 1048576
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options: {idle_timeout: 55s}
        upstream_http_protocol_options: {auto_sni: true, auto_san_validation: true}
        auto_config: {}
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        common_tls_context:
          tls_params: {tls_maximum_protocol_version: TLSv1_3}
          validation_context:
            trusted_ca: {filename: /etc/ssl/certs/ca-certificates.crt}
        max_session_keys: 0
  - name: attache_egress_http_private_wildcard
    cluster_type:
      name: envoy.clusters.dynamic_forward_proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.clusters.dynamic_forward_proxy.v3.ClusterConfig
        dns_cache_config:
          name: attache_egress_http_private_wildcard
          dns_lookup_family: ALL
    connect_timeout: 10s
    lb_policy: CLUSTER_PROVIDED
    circuit_breakers:
      thresholds:
      - max_connections: 1048576
        max_pending_requests: 1048576
        max_requests: 1048576
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options: {idle_timeout: 55s}
        upstream_http_protocol_options: {auto_sni: true, auto_san_validation: true}
        explicit_http_config:
          http_protocol_options: {}
  - name: attache_jwks_db8db4dfdda62f403ebf
    connect_timeout: 10s
    load_assignment:
      cluster_name: attache_jwks_db8db4dfdda62f403ebf
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address: {address: "127.0.0.1", port_value: 9905}
stats_flush_interval: 1s
layered_runtime:
  layers:
  - name: attache.regex
    static_layer: {re2.max_program_size.error_level: 1024}
admin:
  address:
    socket_address: {address: "127.0.0.1", port_value: 9901}
  ignore_global_conn_limit: true
  allow_paths:
  - {exact: /ready}
  - {exact: /stats}
  - {prefix: "/stats?"}
  - {exact: /stats/prometheus}
  - {prefix: "/stats/prometheus?"}
overload_manager:
  refresh_interval: 0.100s
  resource_monitors:
  - name: envoy.resource_monitors.global_downstream_max_connections
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
      max_active_downstream_connections: "65536"
  - name: envoy.resource_monitors.fixed_heap
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
      max_heap_size_bytes: "1946157056"
  actions:
  - name: envoy.overload_actions.reduce_timeouts
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      scaled: {scaling_threshold: 0.8, saturation_threshold: 0.95}
    typed_config:
      "@type": type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
      timer_scale_factors:
      - {timer: HTTP_DOWNSTREAM_CONNECTION_IDLE, min_timeout: 1s}
      - {timer: HTTP_DOWNSTREAM_STREAM_FLUSH, min_timeout: 1s}
  - name: envoy.overload_actions.reset_high_memory_stream
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      scaled: {scaling_threshold: 0.8, saturation_threshold: 0.95}
  - name: envoy.overload_actions.stop_accepting_requests
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold: {value: 0.95}
  - name: envoy.overload_actions.shrink_heap
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold: {value: 0.95}
  buffer_factory_config: {minimum_account_to_track_power_of_two: 20}
