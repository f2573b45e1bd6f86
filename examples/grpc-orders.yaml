# Serves the reads of a gRPC service, which describes itself by server reflection, and one workflow that writes.
#
#   ORDERS_HOST=localhost:9000 attache run examples/grpc-orders.yaml
name: orders
egress: {hosts: ["${env.ORDERS_HOST:-orders.shop.svc.cluster.local:9000}"], allow_private: true}
grpc:
  url: http://${env.ORDERS_HOST:-orders.shop.svc.cluster.local:9000}
  only: ["shop.Orders/Get*", "shop.Orders/List*"]
  timeout: 5s
tools:
  - name: cancel_order
    description: Cancel an order that has not been shipped.
    input_schema:
      type: object
      required: [id]
      properties:
        id: {type: string}
    steps:
      - name: order
        grpc:
          method: shop.Orders/GetOrder
          message: {id: "${args.id}"}
          retry: {max_attempts: 3, retry_on: [connect_error, UNAVAILABLE]}
      - name: cancel
        condition: steps.order.body.state == "OPEN"
        grpc:
          method: shop.Orders/CancelOrder
          message: {id: "${args.id}"}
