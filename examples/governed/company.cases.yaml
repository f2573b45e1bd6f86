server: company.yaml

x-finance: &finance {sub: bob, role: finance, scope: billing}
x-support: &support {sub: ann, role: support, scope: billing}
x-fraud-check: &fraud-check
  request: {method: POST, url: "http://127.0.0.1:8081/fraud-check"}
  response: {body: {allow: true}}

cases:
  - name: support does not see refunds
    as: *support
    list: tools
    expect: {names: [billing_get_order, support_get_ticket, support_reply]}

  - name: a caller with no role sees nothing
    as: {sub: eve, scope: billing}
    list: tools
    expect: {names: []}

  - name: two roles add up, less what either denies
    as: {sub: tom, roles: [support, finance, trainee], scope: billing}
    list: tools
    expect: {names: [billing_get_order, billing_cancel_order, support_get_ticket, support_reply]}

  - name: a trainee cannot refund through a workflow either
    as: {sub: tom, roles: [finance, trainee], scope: billing}
    call: billing_cancel_order
    arguments: {id: "1001"}
    upstream:
      - request: {url: "http://127.0.0.1:8081/orders/1001"}
        response: {body: {total: 20}}
    expect: {error: this caller may not use billing_refund}

  - name: billing needs its scope
    as: {sub: bob, role: finance}
    call: billing_get_order
    arguments: {id: "1001"}
    expect: {error: "needs these scopes: billing"}

  - name: a large refund is refused
    as: *finance
    call: billing_refund
    arguments: {id: "1001", amount: 900}
    approve: true
    expect: {error: goes through the finance portal}

  - name: a refund above 50 waits for a person
    as: *finance
    call: billing_refund
    arguments: {id: "1001", amount: 60}
    expect: {error: not approved}

  - name: and is made once they agree
    as: *finance
    call: billing_refund
    arguments: {id: "1001", amount: 60}
    approve: true
    upstream:
      - request: {method: POST, url: "http://127.0.0.1:8081/orders/1001/refund", body: {amount: 60}}
        response: {body: {id: "1001", status: refunded}}
    expect:
      value: {id: "1001", status: refunded}

  - name: a workflow's refund waits for a person too
    as: *finance
    call: billing_cancel_order
    arguments: {id: "1001"}
    upstream:
      - request: {url: "http://127.0.0.1:8081/orders/1001"}
        response: {body: {total: 60}}
    expect: {error: not approved}

  - name: a lead approves a destructive call above 200
    as: *finance
    call: billing_refund
    arguments: {id: "1001", amount: 300}
    approver: {sub: lee, role: lead}
    upstream:
      - *fraud-check
      - request: {method: POST, url: "http://127.0.0.1:8081/orders/1001/refund", body: {amount: 300}}
        response: {body: {id: "1001", status: refunded}}
    expect:
      value: {id: "1001", status: refunded}

  - name: but not their own
    as: &lee {sub: lee, roles: [finance, lead], scope: billing}
    call: billing_refund
    arguments: {id: "1001", amount: 300}
    approver: *lee
    upstream: [*fraud-check]
    expect: {error: nobody approves their own call}

  - name: and nobody else does
    as: *finance
    call: billing_refund
    arguments: {id: "1001", amount: 300}
    approver: *support
    upstream: [*fraud-check]
    expect: {error: by does not name this approver}

  - name: the fraud check refuses before anyone is asked
    as: *finance
    call: billing_refund
    arguments: {id: "1002", amount: 300}
    upstream:
      - request: {method: POST, url: "http://127.0.0.1:8081/fraud-check"}
        response: {body: {allow: false, reason: this order is under review}}
    expect: {error: this order is under review}

  - name: a frozen order is not shown
    as: *support
    call: billing_get_order
    arguments: {id: "1003"}
    upstream:
      - request: {url: "http://127.0.0.1:8081/orders/1003"}
        response: {body: {id: "1003", status: frozen}}
    expect: {error: no-frozen-orders}

  - name: an id cannot lead to another path
    as: *support
    call: billing_get_order
    arguments: {id: 1001/payments}
    expect: {error: refused by this server's egress.requests}

  - name: a ticket's address is redacted
    as: *support
    call: support_get_ticket
    arguments: {id: "7"}
    expect: {text: "Ticket 7 from [REDACTED:EMAIL]: order 1001 never arrived."}

  - name: a reply is signed
    as: *support
    call: support_reply
    arguments: {id: "7", text: It ships today.}
    expect: {text: "Sent: It ships today. (ann)"}
