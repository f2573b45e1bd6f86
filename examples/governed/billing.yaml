# The billing team's file. Its own filters use its own names, and hold wherever it is mounted.
name: billing
instructions: Look an order up before you refund it.

egress:
  hosts: ["${env.SHOP_HOST:-127.0.0.1:8081}"]
  allow_private: true
  # Envoy lets through only what this file sends: GET /orders/*, POST /orders/*/refund and POST /fraud-check.
  requests: declared
defaults:
  base_url: http://${env.SHOP_HOST:-127.0.0.1:8081}

tools:
  - name: get_order
    version: 1.0.0
    description: Get one order.
    annotations: {readOnlyHint: true}
    input_schema:
      type: object
      required: [id]
      properties:
        id: {type: string, description: "The order's id, such as 1001."}
    http: {url: "/orders/${args.id}"}

  - name: refund
    version: 1.0.0
    description: Refund an amount on a paid order.
    annotations: {destructiveHint: true}
    input_schema:
      type: object
      required: [id, amount]
      properties:
        id: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    http:
      method: POST
      url: /orders/${args.id}/refund
      body: {amount: "${args.amount}"}

  - name: cancel_order
    version: 1.0.0
    description: Refund the whole of an order.
    input_schema:
      type: object
      required: [id]
      properties:
        id: {type: string}
    steps:
      - {name: order, http: {url: "/orders/${args.id}"}}
      - {name: refund, tool: {name: refund, arguments: {id: "${args.id}", amount: "${steps.order.body.total}"}}}

filters:
  - policy:
      name: refund-limit
      tools: [refund]
      cel: args.amount <= 500
      message: a refund above 500 goes through the finance portal

  - webhook:
      name: fraud-check
      tools: [refund]
      when: args.amount > 200
      http: {url: "http://${env.SHOP_HOST:-127.0.0.1:8081}/fraud-check"}

  - policy: {name: no-frozen-orders, event: after_call, tools: [get_order], rego: policies/frozen.rego}
