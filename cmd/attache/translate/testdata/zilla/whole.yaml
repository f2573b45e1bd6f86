name: library
stores:
  lists: {type: memory}
guards:
  members:
    type: jwt
    options: {issuer: "https://id.example.com", audience: library, roles: roles, identity: email, challenge: 30}
catalogs:
  disk:
    type: filesystem
    options: {subjects: {loan: {path: loan.json}}}
  shared:
    type: karapace
    options:
      url: http://registry.example.com:8081
      context: default
      credentials: {headers: {authorization: "Basic ${{env.REGISTRY_KEY}}"}}
  documents:
    type: inline
    options:
      subjects:
        rooms:
          schema: |
            openapi: 3.0.3
            servers: [{url: "https://rooms.example.com/api"}]
            paths:
              /rooms:
                get:
                  operationId: listRooms
                  tags: [rooms]
                  parameters: [{name: floor, in: query, schema: {type: integer}}]
                  responses:
                    200: {content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Room"}}}}}
              /rooms/{id}:
                parameters: [{name: id, in: path, required: true, schema: {type: string}}]
                get:
                  operationId: getRoom
                  responses:
                    200: {content: {application/json: {schema: {$ref: "#/components/schemas/Room"}}}}
                put:
                  tags: [rooms]
                  summary: Saved the room
                  security: [{bearer: ["rooms:write"]}]
                  requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Room"}}}}
                delete:
                  tags: [rooms]
                  security: [{staffKey: []}]
            components:
              schemas:
                Room: {type: object, properties: {id: {type: string, nullable: true}, next: {$ref: "#/components/schemas/Room"}}}
bindings:
  north_tcp:
    type: tcp
    kind: server
    options: {host: 0.0.0.0, port: [7114, 7115]}
    routes: [{when: [{port: 7115}], exit: north_http}]
  north_http:
    type: http
    kind: server
    routes:
      - when: [{headers: {":scheme": http, ":path": /agents}}]
        exit: north_mcp
      - {when: [{headers: {":path": /events}}], exit: events}
  events: {type: sse, kind: server}
  north_mcp:
    type: mcp
    kind: server
    options: {authorization: {members: {credentials: "Bearer {credentials}"}}}
    telemetry:
      metrics: ["mcp.*"]
      attributes: {branch: east, tool: "${mcp.tool}"}
    exit: toolkits
  toolkits:
    type: mcp
    kind: proxy
    options: {cache: {store: lists, ttl: PT1H30M}}
    routes:
      - {when: [{toolkit: loans}], guarded: {members: [loans]}, exit: loans}
      - {when: [{toolkit: wiki, tool: ["read_*"]}], exit: wiki}
      - {when: [{toolkit: rooms}], exit: rooms}
      - {when: [{toolkit: queue}], exit: queue}
  queue: {type: mcp-kafka, kind: client}
  wiki:
    type: mcp
    kind: client
    options: {server: "http://wiki:3001/mcp"}
    exit: sys:http_client
  rooms:
    type: mcp-openapi
    kind: client
    options:
      specs:
        rooms: {catalog: {documents: {subject: rooms}}, security: {bearer: members}}
    routes:
      - {when: [{resource: room}], with: {spec: rooms, operation: getRoom}}
      - with: {spec: rooms, tag: rooms}
  loans:
    type: mcp_http
    kind: proxy
    options:
      authorization:
        members: {credentials: {headers: {authorization: "Bearer {credentials}", x-member: "{identity}"}}}
      tools:
        borrow:
          summary: Due ${result.due}
          schemas:
            input: {model: json, catalog: {shared: [{subject: borrow, version: "3"}]}}
            output: {model: json, catalog: {disk: [{subject: loan}]}}
      resources:
        loan:
          uri: loan://{id}
          mimeType: application/json
          schemas: {output: {model: json, catalog: {disk: [{subject: loan}]}}}
    routes:
      - guarded: {members: [read]}
      - {when: [{tool: borrow}], guarded: {members: [read, adult]}}
      - when: [{tool: borrow}]
        guarded: {members: [write]}
        exit: south_http
        with:
          headers: {":method": POST, ":scheme": https, ":authority": "loans.example.com:443", ":path": /loans}
          body: {template: {isbn: "${args.book.isbn}", source: agent}}
      - when: [{resource: loan}]
        exit: south_http
        with:
          headers: {":method": GET, ":scheme": https, ":authority": "loans.example.com:443", ":path": "/loans/${params.id}"}
  south_http: {type: http, kind: client, exit: south_tls}
  south_tls: {type: tls, kind: client, options: {trustcacerts: true, sni: [loans.example.com]}, exit: south_tcp}
  south_tcp: {type: tcp, kind: client, options: {host: "${{env.LOANS_HOST}}", port: 8443}}
