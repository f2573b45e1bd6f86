# The platform team's file: it mounts two teams' files and puts every kind of filter in front of them.
name: company
version: 1.0.0

endpoint:
  public_url: https://tools.example.com/mcp
  state: {file: state.db, key: "${env.STATE_KEY:-a-key-only-for-trying-this-example}"}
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
  # Someone with two roles gets what either allows, less what either denies.
  - rbac:
      combine: all
      nested: true
      rules:
        - principals: [{role: finance}]
          allow: ["*"]
        - principals: [{role: support}]
          allow: ["support_*", billing_get_order]
        - principals: [{role: trainee}]
          deny: [billing_refund]

  - versions: {lockfile: tools.lock.yaml, block_unlocked: true, nested: false}

  - quota: {name: lookups, tools: [billing_get_order], max: 5, per: 1m}

  # Anyone can write a ticket, so its text may be a prompt injection. Whoever has read both a ticket
  # and an order can no longer send mail.
  - flow:
      trusted_servers: [billing]
      sensitive_servers: [billing]
      outbound_tools: [support_reply]

  - content: {secrets: block, pii: redact, nested: false}

  # With nested, these two also see the refund that billing_cancel_order makes.
  - approval:
      tools: [billing_refund]
      nested: true
      when: args.amount > 50 && args.amount <= 200
      message: Refund ${args.amount} on order ${args.id}?

  # This covers any destructive tool with an amount, including those that a team adds later.
  - approval:
      name: large-amounts
      annotations: {destructiveHint: true}
      nested: true
      when: has(args.amount) && args.amount > 200
      by: [{role: lead}]
      within: 4h
