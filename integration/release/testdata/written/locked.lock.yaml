# Written by `attache lock`. Review each change to it as you would a change to an API.
version: 1
generated_for: garage
tools:
  addHeater:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:6ddf88dafbbf9d51fbf34f4c574369a3d38c748e00ee816646b5b3117981b88f
    contract:
      name: addHeater
      description: POST /heaters
      inputSchema:
        type: object
        properties:
          fuel:
            type: string
          spare:
            type: object
            required:
              - fuel
            properties:
              fuel:
                type: string
              spare:
                $ref: '#/$defs/Heater'
        required:
          - fuel
        $defs:
          Heater:
            type: object
            required:
              - fuel
            properties:
              fuel:
                type: string
              spare:
                $ref: '#/$defs/Heater'
      outputSchema:
        type: object
        $defs:
          Heater:
            type: object
  bare:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:0db21839f5ec09838f3f6813124cd911c466792fe9df6ed74213a86c575500f4
    contract:
      name: bare
      description: Lists no properties.
      inputSchema:
        type: object
  changeHeaters:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:e0e474cf89fc05dfa2a0e483e04b9166016ddd4d95c10c0322ad9c052cd649c8
    contract:
      name: changeHeaters
      description: PATCH /heaters
      inputSchema:
        type: object
        properties:
          body:
            type: object
  depot_addHeater:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:f997c4d1132fd3bf933b32eb890e8cff0c0dc73b21fd4305b8bc960517becf17
    contract:
      name: depot_addHeater
      description: POST /heaters
      inputSchema:
        type: object
        properties:
          fuel:
            type: string
          spare:
            type: object
            required:
              - fuel
            properties:
              fuel:
                type: string
              spare:
                $ref: '#/$defs/Heater'
        required:
          - fuel
        $defs:
          Heater:
            type: object
            required:
              - fuel
            properties:
              fuel:
                type: string
              spare:
                $ref: '#/$defs/Heater'
      outputSchema:
        type: object
        $defs:
          Heater:
            type: object
  depot_changeHeaters:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:76adf255cd4fac7279c4c9dd0083a4d5df4a5c2e977d24f007392ad8012a2d79
    contract:
      name: depot_changeHeaters
      description: PATCH /heaters
      inputSchema:
        type: object
        properties:
          body:
            type: object
  depot_health:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:c15ab50c322755ae68ac96b868164c26e6628db091006c423718acade4e80f0c
    contract:
      name: depot_health
      description: GET /health
      inputSchema:
        type: object
        properties: {}
      annotations:
        readOnlyHint: true
  depot_listMessages:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:d29b420581641026152d3cdc16b9368888c06025f48df6eaec192da76c6dd593
    contract:
      name: depot_listMessages
      description: GET /messages
      inputSchema:
        type: object
        properties:
          Sent:
            type: string
          query_Sent:
            type: string
          query_Sent2:
            type: string
          state:
            type: string
            enum:
              - read
              - new
              - read
          expand:
            type: array
            items:
              type: string
      outputSchema:
        type: array
        items:
          type: object
          properties:
            id:
              type: integer
      annotations:
        readOnlyHint: true
  health:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:ce48fd49e4c3c379938fe6e4faea939e8acfd2d94664e31ae35c1631ab2bd53b
    contract:
      name: health
      description: GET /health
      inputSchema:
        type: object
        properties: {}
      annotations:
        readOnlyHint: true
  listMessages:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:21d9d0b440937e4380a0e468ebb3343aefdfdb329f9829a006d38c8c4a403ef2
    contract:
      name: listMessages
      description: GET /messages
      inputSchema:
        type: object
        properties:
          Sent:
            type: string
          query_Sent:
            type: string
          query_Sent2:
            type: string
          state:
            type: string
            enum:
              - read
              - new
              - read
          expand:
            type: array
            items:
              type: string
      outputSchema:
        type: array
        items:
          type: object
          properties:
            id:
              type: integer
      annotations:
        readOnlyHint: true
  paint:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:2e9e00e1804e9276ddc41587d94125911d6e431696ec0c939462f74708e795f4
    contract:
      name: paint
      description: Repeats a value of its enum.
      inputSchema:
        type: object
        properties:
          colour:
            enum:
              - red
              - blue
              - red
  ping:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:3f9d4563bdd2c8b11ee273e5b3da966100881fb3aacb3cd09086374e4f45fe33
    contract:
      name: ping
      description: Takes no argument.
      inputSchema:
        type: object
