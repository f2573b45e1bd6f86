apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolgateways.attache-mcp.github.io
spec:
  group: attache-mcp.github.io
  scope: Namespaced
  names: {kind: ToolGateway, plural: toolgateways, singular: toolgateway, categories: [attache]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Programmed, type: string, jsonPath: '.status.conditions[?(@.type=="Programmed")].status'}
        - {name: Tools, type: integer, jsonPath: .status.tools}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Error, type: string, jsonPath: '.status.conditions[?(@.status=="False")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          description: One MCP endpoint, which belongs to a platform team, and what other teams may add to it.
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 57, pattern: '^[a-z]([a-z0-9-]*[a-z0-9])?$'} # it names a Service
            spec:
              type: object
              properties:
                mode:
                  description: Whose Envoy serves clients. With standalone, attache runs its own.
                  type: string
                  enum: [standalone, istio, envoy-gateway]
                  default: standalone
                gateway:
                  description: For mode envoy-gateway, the Gateway to attach to.
                  type: object
                  required: [name, tlsSecret]
                  properties:
                    name: {type: string}
                    namespace: {type: string}
                    listener: {type: string, description: The Gateway's listener. Only with it are there stats of calls.}
                    hostnames: {type: array, items: {type: string}}
                    tlsSecret: {type: string, description: "A Secret with the processor's tls.crt and tls.key, and the ca.crt of the gateway's certificate."}
                    version: {type: string, pattern: '^[0-9]{1,3}\.[0-9]{1,3}$', description: Envoy Gateway's.}
                istio:
                  description: For mode istio.
                  type: object
                  properties:
                    version: {type: string, pattern: '^[0-9]{1,3}\.[0-9]{1,3}$', description: The proxies' version.}
                    meshHosts: {type: array, items: {type: string}, description: "Globs for hosts in the mesh, beyond *.svc.cluster.local."}
                    directHosts: {type: array, items: {type: string}, description: "Globs for hosts to reach without the mesh, such as headless Services."}
                replicas: {type: integer, format: int32, minimum: 0, description: More than one needs endpoint.state. Leave it out for an autoscaler.}
                ports:
                  type: object
                  properties:
                    http: {type: integer, minimum: 1, maximum: 65535, description: "Where clients connect. Default: 8080."}
                    grpc: {type: integer, minimum: 1, maximum: 65535, description: "Where a mesh's Envoy reaches the processor. Default: 9903."}
                    egress: {type: integer, minimum: 1, maximum: 65535, description: "The egress listener, in a mesh. Default: 9904."}
                podTemplate:
                  description: A strategic merge patch of the pods' template. The container is called attache.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                config:
                  description: The keys of the served tool file, such as endpoint and filters.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                tenants:
                  description: Who may attach. The first entry that matches a namespace applies.
                  type: array
                  items:
                    type: object
                    required: [namespaces]
                    properties:
                      namespaces: {type: array, items: {type: string}, description: Names or globs.}
                      prefixes: {type: array, items: {type: string}, description: "Names or globs, which may hold {namespace}. Default: the namespace's name."}
                      hosts: {type: array, items: {type: string}, description: "The most that egress.hosts may list, in its form. They may hold {namespace}."}
                      allowPrivate: {type: boolean, description: "Whether those hosts may have private addresses, as Services do."}
                      callerToken: {type: boolean, description: Whether a server may send out or exchange the caller's own token.}
                      accounts: {type: boolean, description: Whether a server may ask callers to connect an account of their own.}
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
                resources:
                  description: What the controller made, and will remove.
                  type: array
                  items:
                    type: object
                    properties:
                      apiVersion: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
