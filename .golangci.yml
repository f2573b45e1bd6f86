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
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: cmd, then processor, filters and envoy, then compose, then the basics.
    depguard:
      rules:
        sdk:
          files: ["!$test", "!**/integration/**", "!**/examples/**"]
          deny:
            - {pkg: github.com/modelcontextprotocol/go-sdk, desc: the SDK drops unknown fields; it is for tests only}
        basics:
          files: ["**/internal/{config,mcp,metadata,rawjson,seal,secret,state,translate}/**", "!$test"]
          deny:
            - {pkg: github.com/attache-mcp/attache/compose, desc: compose stands on this package}
            - &no-envoy {pkg: github.com/attache-mcp/attache/envoy, desc: only the wiring knows Envoy's configuration}
            - &no-processor {pkg: github.com/attache-mcp/attache/processor, desc: only the wiring knows the processor}
            - &no-filters {pkg: github.com/attache-mcp/attache/filters, desc: only the wiring knows the filters}
        compose:
          files: ["**/compose/**", "!$test"]
          deny: [*no-envoy, *no-processor, *no-filters]
        compose-root:
          files: ["**/compose/*.go", "!$test"]
          deny:
            - {pkg: github.com/attache-mcp/attache/compose/, desc: compose imports none of its subpackages}
        filters:
          files: ["**/filters/**", "!$test"]
          deny: [*no-envoy, *no-processor]
        processor:
          files: ["**/processor/**", "!$test"]
          deny: [*no-envoy, *no-filters]
        envoy:
          files: ["**/envoy/**", "!$test"]
          deny:
            - *no-processor
            - *no-filters
            - {pkg: github.com/attache-mcp/attache/compose, desc: what envoy shares with compose is in internal}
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
