openapi: 3.0.3
info: {title: Stoves, version: 1.0.0}
servers: [{url: "http://127.0.0.1:9/v1"}]
paths:
  /stoves:
    post:
      operationId: install
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Stove"}}}
      responses: {204: {description: Installed.}}
    get:
      operationId: list
      parameters:
        - {name: Sent, in: query, schema: {type: string}}
        - {name: Sent<, in: query, schema: {type: string}}
        - {name: Sent>, in: query, schema: {type: string}}
        - {name: size, in: query, schema: {type: string, enum: [s, m, s]}}
      responses:
        200: {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}}
    patch:
      operationId: patch
      requestBody:
        content:
          application/json-patch+json: {schema: {type: object}}
          application/merge-patch+json: {schema: {type: object}}
          application/strategic-merge-patch+json: {schema: {type: object}}
x-ms-paths:
  /stoves?op=light:
    post: {operationId: light, parameters: [{name: op, in: query, required: true, schema: {enum: [light]}}]}
components:
  schemas:
    Page: {type: object, properties: {count: {type: integer}, next: {$ref: "#/components/schemas/Page"}}}
    Stove: {type: object, required: [fuel], properties: {fuel: {type: string}}, discriminator: {propertyName: fuel}}
    gas: {allOf: [{$ref: "#/components/schemas/Stove"}, {properties: {burners: {type: integer}}}]}
