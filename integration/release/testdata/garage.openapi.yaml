openapi: 3.0.3
info: {title: Garage, version: "1"}
paths:
  /health:
    get: {operationId: health, responses: {"204": {description: Well.}}}
  /messages:
    get:
      operationId: listMessages
      parameters:
        - {name: Sent, in: query, schema: {type: string}}
        - {name: Sent<, in: query, schema: {type: string}}
        - {name: Sent>, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {type: string, enum: [read, new, read]}}
        - {name: expand, in: query, style: deepObject, schema: {type: array, items: {type: string}}}
      responses:
        "200":
          description: The messages.
          content: {application/json: {schema: {type: array, items: {type: object, properties: {id: {type: integer}}}}}}
  /heaters:
    post:
      operationId: addHeater
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Heater"}}}}
      responses:
        "201": {description: The heater., content: {application/json: {schema: {$ref: "#/components/schemas/Heater"}}}}
    patch:
      operationId: changeHeaters
      requestBody:
        content:
          application/json-patch+json: {schema: {type: object}}
          application/merge-patch+json: {schema: {type: object}}
      responses: {"204": {description: Changed.}}
components:
  schemas:
    Heater:
      type: object
      required: [fuel]
      discriminator: {propertyName: fuel, mapping: {gas: "#/components/schemas/GasHeater"}}
      properties:
        fuel: {type: string}
        spare: {$ref: "#/components/schemas/Heater"}
    GasHeater:
      allOf:
        - $ref: "#/components/schemas/Heater"
        - {type: object, properties: {burners: {type: integer}}}
