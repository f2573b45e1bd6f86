name: garage
egress: {hosts: [127.0.0.1:1], allow_private: true}
defaults: {base_url: "http://127.0.0.1:1"}
tools:
  - {name: ping, description: Takes no argument., static: pong}
  - {name: bare, description: Lists no properties., input_schema: {type: object}, static: bare}
  - name: paint
    description: Repeats a value of its enum.
    input_schema: {type: object, properties: {colour: {enum: [red, blue, red]}}}
    static: painted
openapi: {spec: garage.openapi.yaml}
mounts:
  - {prefix: depot, egress: {hosts: [127.0.0.1:1], allow_private: true}, openapi: {spec: garage.openapi.yaml, base_url: "http://127.0.0.1:1"}}
filters:
  - versions: {lockfile: locked.lock.yaml}
