federated_servers:
  - origin: depot
    type: local
    egress: {mode: deny_by_default, hosts: [depot.example.com], suffixes: [example.net]}
    tools:
      - name: hours
        description: Opening hours, in ${REGION:-eu}.
        input_schema: {type: object, properties: {}}
        static: {open: "09:00", fee: "$5", note: "${args.x} is plain text", region: "${REGION:-eu}"}
      - name: parcel
        description: One parcel.
        input_schema:
          type: object
          required: [id]
          properties: {id: {type: string}, depth: {type: integer, default: 1}}
        http:
          method: get
          url: https://depot.example.com/parcels/${args.id}?view=${args.view mode}
          headers: {authorization: "Bearer ${DEPOT_TOKEN}", x-price: "$$${args.id}"}
          timeout: 10s
          retry: {max_attempts: 3, backoff_ms: 50}
        response:
          template: '{"weight": "${steps.parcel.body.kg}", "exact": 1.50, "type": "${steps.parcel.headers.content-type}"}'
      - name: reroute
        description: Sends a parcel elsewhere.
        input_schema: {type: object}
        steps:
          steps:
            - name: find
              retry: {max_attempts: 2}
              http: {method: GET, url: "https://depot.example.com/parcels/${args.id}", timeout: 1m}
            - name: move
              depends_on: [find]
              condition: has(mcp.arguments.to)
              continue_on_error: true
              http:
                method: POST
                url: ${steps.find.body.self}
                body: {to: "${args.to}", was: "at ${steps.find.body.place}", hurry: null}
          response:
            lua: |
              local found = ctx.steps.find
              return { status = found.status }
