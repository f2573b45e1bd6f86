apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolservers.attache-mcp.github.io
spec:
  group: attache-mcp.github.io
  scope: Namespaced
  names: {kind: ToolServer, plural: toolservers, singular: toolserver, categories: [attache]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Gateway, type: string, jsonPath: .spec.gateway.name}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Programmed, type: string, jsonPath: '.status.conditions[?(@.type=="Programmed")].status'}
        - {name: Tools, type: integer, jsonPath: .status.tools}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Error, type: string, jsonPath: '.status.conditions[?(@.status=="False")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          description: One team's tools, mounted in a ToolGateway.
          properties:
            spec:
              type: object
              required: [gateway]
              anyOf: [{required: [mount]}, {required: [service]}]
              properties:
                gateway:
                  description: The ToolGateway to attach to.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string, maxLength: 63, pattern: '^[a-z0-9][a-z0-9-]*$'}
                    namespace: {type: string, maxLength: 63, pattern: '^[a-z0-9][a-z0-9-]*$', description: "Default: this resource's."}
                service:
                  description: A Service of this namespace. It gives the mount its URL and its egress.
                  type: object
                  required: [name, port, protocol]
                  properties:
                    name: {type: string, maxLength: 63, pattern: '^[a-z0-9][a-z0-9-]*$'}
                    port: {type: integer, minimum: 1, maximum: 65535}
                    protocol: {type: string, enum: [MCP, OpenAPI, gRPC]}
                    path: {type: string, pattern: ^/, description: "Default: /mcp for MCP, and otherwise none."}
                mount:
                  description: One entry of a tool file's mounts. The prefix defaults to the namespace.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                problems:
                  description: The first errors or, where there are none, warnings.
                  type: array
                  items:
                    type: object
                    properties:
                      place: {type: string}
                      message: {type: string}
                      warning: {type: boolean}
                tools: {type: integer, description: How many declared tools are served. Those that only an upstream knows are not counted.}
                servedGeneration: {type: integer, description: The generation that is in the gateway's tool file.}
