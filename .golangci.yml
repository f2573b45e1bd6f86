version: "2"

run:
  allow-serial-runners: true
  build-tags: [conformance, corpus, mesh, real, soak]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forcetypeassert
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
  settings:
    gocognit:
      min-complexity: 30
    gocritic:
      enabled-checks: [initClause]
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports between top-level folders point one way: cmd, then processor, filters and envoy, then
    # compose, then internal. Tests may reach up, to assemble what they test.
    depguard:
      rules:
        sdk:
          files: ["!$test", "!**/integration/**", "!**/examples/**"]
          deny:
            - {pkg: github.com/modelcontextprotocol/go-sdk, desc: the SDK drops unknown fields; it is for tests only}
            - {pkg: github.com/attache-mcp/attache/integration, desc: it is for tests only}
            - {pkg: github.com/tiktoken-go/tokenizer, desc: its vocabulary takes megabytes; use internal/tokens}
        kubernetes:
          files: ["$all", "!**/cmd/attache-controller/**"]
          deny:
            - {pkg: k8s.io, desc: only the controller carries a Kubernetes client}
            - {pkg: sigs.k8s.io, desc: only the controller carries a Kubernetes client}
        internal:
          files: ["**/internal/**", "!$test"]
          deny:
            - &no-compose {pkg: github.com/attache-mcp/attache/compose, desc: imports point down}
            - &no-envoy {pkg: github.com/attache-mcp/attache/envoy, desc: only cmd knows Envoy's configuration}
            - &no-processor {pkg: github.com/attache-mcp/attache/processor, desc: only cmd knows the processor}
            - &no-filters {pkg: github.com/attache-mcp/attache/filters, desc: only cmd knows the filters}
            - &no-cmd {pkg: github.com/attache-mcp/attache/cmd, desc: cmd assembles the product}
        compose:
          files: ["**/compose/**", "!$test"]
          deny: [*no-envoy, *no-processor, *no-filters, *no-cmd]
        compose-root:
          files: ["**/compose/*.go", "!$test"]
          deny:
            - {pkg: github.com/attache-mcp/attache/compose/, desc: compose imports none of its subpackages}
        filters:
          files: ["**/filters/**", "!$test"]
          deny: [*no-envoy, *no-processor, *no-cmd]
        processor:
          files: ["**/processor/**", "!$test"]
          deny: [*no-envoy, *no-filters, *no-cmd]
        envoy:
          files: ["**/envoy/**", "!$test"]
          deny: [*no-compose, *no-processor, *no-filters, *no-cmd]
        protobufs:
          files: ["**/compose/**", "**/filters/**", "**/processor/endpoint/**", "**/internal/**", "!**/integration/**", "!$test"]
          deny:
            - {pkg: github.com/envoyproxy/go-control-plane, desc: only processor and envoy see Envoy's messages}
  exclusions:
    presets: [std-error-handling]
    rules:
      # A mock has nothing to do about a client that hung up, and the test sees the result anyway.
      - {path: _test\.go, linters: [errcheck], text: "`(io\\.(WriteString|Copy)|\\w+\\.Write)`"}
      # A few lines of fixture read better joined with +=.
      - {path: _test\.go, linters: [modernize], text: stringsbuilder}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/attache-mcp/attache]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
