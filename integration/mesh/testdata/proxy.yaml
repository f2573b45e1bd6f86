# What Istio's agent would give a pod's proxy, as far as it matters here. The test fills in the variables.
node:
  id: ${KIND}~${IP}~${NAME}.${NAMESPACE}~${NAMESPACE}.svc.cluster.local
  cluster: ${NAME}
  metadata:
    ISTIO_VERSION: 1.31.0
    CLUSTER_ID: Kubernetes
    INTERCEPTION_MODE: REDIRECT
    NAME: ${NAME}
    NAMESPACE: ${NAMESPACE}
    SERVICE_ACCOUNT: ${ACCOUNT}
    LABELS: ${LABELS}
admin: {address: {socket_address: {address: 127.0.0.1, port_value: ${ADMIN}}}}
bootstrap_extensions:
  - name: envoy.bootstrap.internal_listener
    typed_config: {"@type": type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener}
layered_runtime:
  layers: [{name: istio, static_layer: {re2.max_program_size.error_level: 32768}}]
stats_config:
  use_all_default_tags: false
  stats_tags: [{tag_name: cluster_name, regex: '^cluster(\.(.+);)'}]
  stats_matcher: {inclusion_list: {patterns: [${STATS}]}}
dynamic_resources:
  lds_config: {ads: {}, initial_fetch_timeout: 0s}
  cds_config: {ads: {}, initial_fetch_timeout: 0s}
  ads_config: {api_type: DELTA_GRPC, set_node_on_first_message_only: true, grpc_services: [{envoy_grpc: {cluster_name: xds-grpc}}]}
static_resources:
  clusters:
    - name: xds-grpc
      typed_extension_protocol_options: &http2
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: xds-grpc
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: ${XDS}}}}}]}]
    - name: sds-grpc
      typed_extension_protocol_options: *http2
      load_assignment:
        cluster_name: sds-grpc
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: ${SDS}}}}}]}]
