# A gRPC call is mocked as a POST of its message in JSON, so no case needs the service's descriptors.
server: grpc-orders.yaml
cases:
  - name: an open order is cancelled, after a retry
    call: cancel_order
    arguments: {id: "7"}
    upstream:
      - request: &get {method: POST, url: "http://orders.shop.svc.cluster.local:9000/shop.Orders/GetOrder", body: {id: "7"}}
        response: {status: 503, body: {code: UNAVAILABLE, message: restarting}}
      - request: *get
        response: {body: {id: "7", state: OPEN}}
      - request: {method: POST, url: "http://orders.shop.svc.cluster.local:9000/shop.Orders/CancelOrder", body: {id: "7"}}
        response: {body: {id: "7", state: CANCELLED}}
    expect: {value: {id: "7", state: CANCELLED}}

  - name: a shipped order is left alone
    call: cancel_order
    arguments: {id: "7"}
    upstream:
      - request: *get
        response: {body: {id: "7", state: SHIPPED}}
    expect: {value: {id: "7", state: SHIPPED}}

  - name: a status is an error
    call: cancel_order
    arguments: {id: "7"}
    upstream:
      - request: *get
        response: {status: 404, body: {code: NOT_FOUND, message: no such order}}
    expect: {error: status NOT_FOUND}

  - name: a reflected tool is mocked as a proxied one is
    call: Orders_GetOrder
    arguments: {id: "7"}
    upstream:
      - tool: {server: orders, name: Orders_GetOrder, arguments: {id: "7"}}
        result: {content: [{type: text, text: '{"id":"7","state":"OPEN"}'}]}
    expect: {value: {id: "7", state: OPEN}}
