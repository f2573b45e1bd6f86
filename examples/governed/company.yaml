# The platform team's file: it mounts two teams' files and puts every kind of filter in front of them.
name: company
version: 1.0.0

endpoint:
  auth:
    jwt:
      issuer: ${env.ISSUER:-https://id.example.com}
      audience: https://tools.example.com/mcp
      jwks: ${env.ISSUER:-https://id.example.com}/jwks.json
  audit:
    file: ${env.AUDIT_LOG:-/dev/stdout}
    capture_arguments: true
    fail_closed: true
    outcomes: true
    claims: [email, role]

mounts:
  - {file: billing.yaml, prefix: billing, scope: billing}
  - {file: support.yaml, prefix: support}

filters:
  - rbac:
      rules:
        - principals: [{role: finance}]
          allow: ["*"]
        - principals: [{role: support}]
          allow: ["support_*", billing_get_order]

  - versions: {lockfile: tools.lock.yaml, block_unlocked: true}

  - quota: {name: lookups, tools: [billing_get_order], max: 5, per: 1m}

  # Anyone can write a ticket, so its text may be a prompt injection. Whoever has read both a ticket
  # and an order can no longer send mail.
  - flow:
      trusted_servers: [billing]
      sensitive_servers: [billing]
      outbound_tools: [support_reply]

  - content: {secrets: block, pii: redact}

  - approval:
      tools: [billing_refund]
      when: args.amount > 50
      message: Refund ${args.amount} on order ${args.id}?
