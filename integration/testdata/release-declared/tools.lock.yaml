# Written by `attache lock`. Review each change to it as you would a change to an API.
version: 1
generated_for: boiler
tools:
  attic_status:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:ed52fd6b9cf0ef39c3268f6c4d7f05c1f603d1cec678167e5c3425fec9aa7579
    contract:
      name: attic_status
      description: How the attic is.
      inputSchema:
        type: object
  reset:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:de56e0eb7821db237b0ff9ceb1c0b8db0188e65312a4202eb9de0359db1c4ee6
    contract:
      name: reset
      description: Reset the boiler.
      inputSchema:
        type: object
  set_fuel:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:7f3147f10b3a035087ad9c289e127595b401dafb02cbb72c28ef9967322ee051
    contract:
      name: set_fuel
      description: Choose a fuel.
      inputSchema:
        type: object
        required:
          - fuel
        properties:
          fuel:
            enum:
              - gas
              - wood
              - gas
      outputSchema:
        type: object
        properties:
          fuel:
            enum:
              - gas
              - wood
              - wood
  status:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:7dab61463c37766db84ce7304ef16cd455106ac4879f6a37de9b15295792225f
    contract:
      name: status
      description: How the boiler is.
      inputSchema:
        type: object
