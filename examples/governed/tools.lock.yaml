# Written by `attache lock`. Review each change to it as you would a change to an API.
version: 1
generated_for: company
tools:
  billing_cancel_order:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:f63cef370d459f10f69bccc3dcb4b6badc866e6da3a4540781ff6d53edf24dd3
    contract:
      name: billing_cancel_order
      description: Refund the whole of an order.
      inputSchema:
        type: object
        required:
          - id
        properties:
          id:
            type: string
  billing_get_order:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:3c1163e78ddff030241c2afcaad61ef891983cea30d0e8f5a3f3f7b35fc7e7ff
    contract:
      name: billing_get_order
      description: Get one order.
      inputSchema:
        type: object
        required:
          - id
        properties:
          id:
            type: string
            description: The order's id, such as 1001.
      annotations:
        readOnlyHint: true
  billing_refund:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:14746e922b895caa2f5b3d055fe84c034bbfe09c9a8fc119d110df299d9a9fe2
    contract:
      name: billing_refund
      description: Refund an amount on a paid order.
      inputSchema:
        type: object
        required:
          - id
          - amount
        properties:
          id:
            type: string
          amount:
            type: number
            exclusiveMinimum: 0
      annotations:
        destructiveHint: true
  support_get_ticket:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:5ae7a3f3bf42acfa44aca81696f213447dbd0448f5f705a07ca2c85e03bd52a6
    contract:
      name: support_get_ticket
      description: Read a customer's ticket.
      inputSchema:
        type: object
        required:
          - id
        properties:
          id:
            type: string
      annotations:
        readOnlyHint: true
  support_reply:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:0e0c42fada4dd12c1a88e5493668983ab463a8270742a80109bc9f1ac09cc061
    contract:
      name: support_reply
      description: Mail a reply to a ticket's author.
      inputSchema:
        type: object
        required:
          - id
          - text
        properties:
          id:
            type: string
          text:
            type: string
