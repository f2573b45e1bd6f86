# Written by `attache lock`. Review each change to it as you would a change to an API.
version: 1
generated_for: tools
tools:
  checked_list:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:a68b419d577cbc2b7d6768d2da1d47c809c2dda2386fc3d22eb5e4eb600c77ec
    contract:
      name: checked_list
      description: GET /stoves
      inputSchema:
        type: object
        properties:
          Sent:
            type: string
          query_Sent:
            type: string
          query_Sent2:
            type: string
          size:
            type: string
            enum:
              - s
              - m
              - s
      outputSchema:
        type: object
        properties:
          count:
            type: integer
          next:
            $ref: '#/$defs/Page'
        $defs:
          Page:
            type: object
            properties:
              count:
                type: integer
              next:
                $ref: '#/$defs/Page'
      annotations:
        readOnlyHint: true
  file_install:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:fb40b0782f3ab001c134f0acf18682a6dd872f9d97be0ec9f3ad11c97862dbf2
    contract:
      name: file_install
      description: POST /stoves
      inputSchema:
        type: object
        properties:
          fuel:
            type: string
        required:
          - fuel
  file_list:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:954425eede423c53e91edcb73f495f923b1759d6b0c8030e0c84e0eea0ae3909
    contract:
      name: file_list
      description: GET /stoves
      inputSchema:
        type: object
        properties:
          Sent:
            type: string
          query_Sent:
            type: string
          query_Sent2:
            type: string
          size:
            type: string
            enum:
              - s
              - m
              - s
      outputSchema:
        type: object
        properties:
          count:
            type: integer
          next:
            $ref: '#/$defs/Page'
        $defs:
          Page:
            type: object
            properties:
              count:
                type: integer
              next:
                $ref: '#/$defs/Page'
      annotations:
        readOnlyHint: true
  file_patch:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:cdbb5a29f37a924f6afbb6c3d27e2420075e6eeb00b1a57d5e1788d9a99dd96b
    contract:
      name: file_patch
      description: PATCH /stoves
      inputSchema:
        type: object
        properties:
          body:
            type: object
  mounted_install:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:02540f8adb8b9b329ae4ec9ede196ab8c62841a9e318f305610bb1c9825b6d02
    contract:
      name: mounted_install
      description: POST /stoves
      inputSchema:
        type: object
        properties:
          fuel:
            type: string
        required:
          - fuel
  mounted_list:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:9316b200bd4947c21049ec94a5d3744a1a15053713b63b415e57b6652180bfee
    contract:
      name: mounted_list
      description: Lists stoves.
      inputSchema:
        type: object
        properties:
          query_Sent:
            type: string
          query_Sent2:
            type: string
          size:
            type: string
            enum:
              - s
              - m
              - s
      outputSchema:
        type: object
        properties:
          count:
            type: integer
          next:
            $ref: '#/$defs/Page'
        $defs:
          Page:
            type: object
            properties:
              count:
                type: integer
              next:
                $ref: '#/$defs/Page'
      annotations:
        readOnlyHint: true
  mounted_patch:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:5f9ec8478b4b7d09d6a447f68364ae37642fa32c5e713fc16a4f5dca65e63286
    contract:
      name: mounted_patch
      description: PATCH /stoves
      inputSchema:
        type: object
        properties:
          body:
            type: object
  plain_list:
    semver: 1.0.0
    contract_digest: mcp-contract-v2-sha256:1dfa7e56671e74c8569652912aa498542345071b8e49fc30d3e2b729eb981fa6
    contract:
      name: plain_list
      description: GET /stoves
      inputSchema:
        type: object
        properties:
          Sent:
            type: string
          query_Sent:
            type: string
          query_Sent2:
            type: string
          size:
            type: string
            enum:
              - s
              - m
              - s
      annotations:
        readOnlyHint: true
