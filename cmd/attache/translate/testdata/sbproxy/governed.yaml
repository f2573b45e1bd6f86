proxy:
  http_bind_port: 8085
  admin: {enabled: true}
  scripting:
    javascript: {sandbox: {budget_ms: 250, memory_mb: 16}}
events:
  sink: file
  path: /var/log/decisions.ndjson
  types: [mcp_governance_decision, request_completed]
  fail_closed: [mcp_governance_decision]
origins:
  www.example.com:
    action: {type: proxy, url: "https://site.example.com"}
  tools.example.com:
    authentication:
      type: bearer
      tokens:
        - ${OPS_TOKEN}
        - {secret: "env:DESK_TOKEN", team: desk, key_id: desk}
    action:
      type: mcp
      mode: gateway
      server_info: {name: post-office, version: "2.1"}
      progressive_discovery: true
      refresh_interval: 2m
      upstream_timeout: 20s
      max_upstream_response_bytes: 1048576
      sessions: {enabled: true, ttl: 10m}
      egress: {mode: enforce, suffixes: [example.com]}
      mcp_audit: {capture_arguments: true}
      guardrails:
        - {type: tool_allowlist, allow: [crm.find, listStamps]}
        - {type: tool_allowlist, allow: [send, "crm.*"]}
        - {type: lethal_trifecta, private_data_tools: ["crm.*"], external_comm_tools: [send, crm.share]}
      rbac_policies:
        staff:
          tool_access:
            - principals: [{team: desk}, {sub: "token-*", role: lead}]
              allowed: [crm.find]
            - {principals: [], allowed: []}
          tool_quotas:
            - {tool_name: crm.find, principals: [], rate: {per: 1d, max: 100}}
        open: {default_allow: true}
      tool_versioning: {lockfile: /etc/tools.lock.yaml, mode: block, declared_versions: {send: 2.0.0}}
      argument_policies:
        - {name: ours, engine: cel, mode: block, when: mcp.tool.name == "send", source: 'mcp.arguments.to.endsWith("@example.com")'}
        - {name: short, engine: rego, path: short.rego, principals: [{team: desk}]}
      result_policies:
        - {name: first, engine: cel, source: "!mcp.result.isError"}
        - {name: second, engine: rego, source: "package sbproxy\n\nallow := true\n"}
      flow: {mode: warn, trusted_servers: [stamps_example_com], sensitive_servers: [crm, nobody], outbound_tools: [send]}
      content_filters: {secrets: redact, pii: "off"}
      federated_servers:
        - origin: crm.example.com
          prefix: crm
          namespace: always
          rbac: staff
          timeout: 5s
          protocol: "2025-06-18"
          downgrade: block
          approved_by: the desk
          run_as_user_auth: true
          upstream_auth:
            type: token_exchange
            token_endpoint: https://id.example.org/token
            audience: crm
            scope: read write
            client_credential_ref: env:CRM_SECRET
        - {origin: mailer, prefix: mail, rbac: open, status: deprecated, transport: stdio, command: mailer, args: [--stdio, 7]}
        - type: openapi
          origin: https://stamps.example.com/v1/
          spec_path: stamps.json
          rbac: open
          headers: {x-key: "${STAMPS_KEY}"}
          egress: {}
