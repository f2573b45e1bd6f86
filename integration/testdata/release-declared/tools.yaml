# The lockfile beside this file was written by the first release. Do not write it again.
name: boiler
filters:
  - versions: {lockfile: tools.lock.yaml, block_unlocked: true}
tools:
  - {name: status, description: How the boiler is., static: warm}
  - {name: reset, description: Reset the boiler., input_schema: {type: object}, static: done}
  - name: set_fuel
    description: Choose a fuel.
    input_schema: {required: [fuel], properties: {fuel: {enum: [gas, wood, gas]}}}
    output_schema: {type: object, properties: {fuel: {enum: [gas, wood, wood]}}}
    static: {fuel: "${args.fuel}"}
mounts:
  - prefix: attic
    override: {status: {description: How the attic is.}}
    tools:
      - {name: status, static: cold}
