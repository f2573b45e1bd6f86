name: shop
egress: {hosts: ["127.0.0.1:*"], allow_private: true}
defaults: {base_url: "${env.BACKEND_URL}"}
tools:
  - {name: order, description: An order., http: {url: "/orders/${principal.sub}"}}
  - name: refund
    description: Refunds an order.
    input_schema: {type: object, properties: {amount: {type: integer}, password: {type: string}}}
    http: {url: /refund, method: POST, body: {amount: "${args.amount}"}}
  - {name: export, description: Exports the orders., static: exported}
  - {name: send, description: Sends a letter., static: sent}
  - {name: job, description: Takes a while., task: true, static: finished}
  - {name: report, description: Calls another tool., steps: [{name: first, tool: {name: order}}]}
resources:
  - {name: hours, uri: "shop://hours", static: 9 to 5}
mounts:
  - {prefix: web, name: web, tools: [{name: page, description: A stranger's page., static: untrusted}]}
filters:
  - approval: {tools: [refund]}
  - quota: {name: exports, tools: [export], max: 2, per: 1h}
  - flow: {trusted_servers: [shop], outbound_tools: [send], rule: taint_and_outbound}
endpoint:
  auth: {jwt: {issuer: "https://id.example.com", audience: "https://tools.example.com/mcp", jwks: "${env.ISSUER_URL}/jwks.json"}}
  state: {redis: "${env.REDIS_URL}", key: a-key-that-only-these-tests-ever-use}
  audit: {file: audit.ndjson, capture_arguments: true}
