# tools.lock.yaml was written for this file by attache at commit 0bbfd09. Do not regenerate it.
mounts:
  - prefix: mounted
    egress: &egress {hosts: ["127.0.0.1:9"], allow_private: true}
    openapi: {spec: api.yaml}
    override: {list: {description: Lists stoves., arguments: {Sent: today}}}
  - {prefix: checked, egress: *egress, openapi: {spec: api.yaml, output_schemas: true, operations: list}}
  - {prefix: plain, egress: *egress, openapi: {spec: api.yaml, output_schemas: false, operations: list}}
  - {prefix: file, file: api.yaml}
filters:
  - versions: {lockfile: tools.lock.yaml}
