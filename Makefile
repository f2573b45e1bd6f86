VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORM := $(shell go env GOOS)-$(shell go env GOARCH)
GOLANGCI_LINT_VERSION := 2.12.2

# A static binary everywhere but under the race detector, so that the dependencies compile only twice.
export CGO_ENABLED := 0

.DEFAULT_GOAL := help
.PHONY: help build controller demo test test-real test-mesh corpus soak conformance fuzz bench bench-tokens bench-smoke lint dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/attache
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/attache ./cmd/attache

controller: ## Build bin/attache-controller, for Kubernetes
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/attache-controller ./cmd/attache-controller

demo: build ## Serve an example REST API as MCP tools, getting Envoy if none is installed
	go build -o bin/demo-api ./examples/demo/api
	@scripts/demo

# -count=1, since the test cache cannot see that the integration tests depend on the binary's source.
# The controller is tested by test-real, and its Kubernetes client would take minutes to compile again for -race.
test: ## Run every test, installing Envoy and whatever else they need
	CGO_ENABLED=1 go test -race -vet=off -count=1 -timeout 18m $$(go list ./... | grep -v /cmd/attache-controller)

test-real: ## Run attache with real programs, such as Gitea, installing them if need be
	go test -tags real -count=1 -timeout 18m ./integration/real/...

# For example, CORPUS_FLAGS='-sample 60', or '-documents stripe.com,twilio.com/* -results /tmp/corpus'.
corpus: ## Serve and call every document of the APIs.guru directory, or those that CORPUS_FLAGS selects
	go test -tags corpus -count=1 -timeout 0 -v ./integration/corpus $(CORPUS_FLAGS)

SOAK ?= 10m
soak: ## Run mixed calls through two replicas while they reload and restart, for SOAK (10m), then overload one
	go test -tags soak -count=1 -timeout 0 -v ./integration/soak -duration $(SOAK) $(SOAK_FLAGS)

conformance: ## Run the official MCP conformance suite through attache, installing Node if need be
	go test -tags conformance -count=1 -v ./integration/conformance

# Go tries no new input while it shrinks the last that found new coverage, and by default gives each a minute.
FUZZTIME ?= 2m
fuzz: ## Run each fuzz target, or those that match FUZZ, for FUZZTIME
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' cmd compose filters internal processor | sed 's|/[^/]*:func | |' | grep -e '$(FUZZ)' | \
	while read -r package target; do \
		echo "$$target"; \
		go test ./$$package -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x || exit; \
	done

# Unoptimized as in scripts/get-istiod, so that the generators reuse the packages that it compiled.
AS_ISTIOD := -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w'

# istiod and the generators take many minutes to build, so this stays out of test and CI.
test-mesh: ## Change a gateway in a live Istio mesh, and run the printed resources through the meshes' own generators
	scripts/get-istiod
	CGO_ENABLED=0 go -C integration/mesh/istio build $(AS_ISTIOD) -o $(CURDIR)/bin/mesh/istio .
	CGO_ENABLED=0 go -C integration/mesh/envoygateway build $(AS_ISTIOD) -o $(CURDIR)/bin/mesh/egctl github.com/envoyproxy/gateway/cmd/egctl
	go test -tags mesh -count=1 -timeout 20m -v ./integration/mesh

BENCH_FLAGS ?= -docs docs
BUILD_BENCH := go build -ldflags '-s -w' -o bin/bench/ ./cmd/attache ./integration/bench/...
bench: bench-tokens ## Measure attache beside its peers, and rewrite docs/performance.md (about 15 minutes)
	$(BUILD_BENCH)
	bin/bench/bench $(BENCH_FLAGS)

bench-tokens: ## Count what ten tasks on a real Gitea cost a model, and rewrite that part of docs/performance.md
	go test -tags real -count=1 -v ./integration/bench/tokens -page $(CURDIR)/docs/performance.md

bench-smoke: ## Check in a few seconds that the benchmark works
	$(BUILD_BENCH)
	bin/bench/bench -smoke

lint: ## Run go vet, golangci-lint, and the checks of the JavaScript, TypeScript and Python
	go vet -tags conformance,corpus,mesh,real,soak ./...
	"$$(scripts/get-conda golangci-lint golangci-lint=$(GOLANGCI_LINT_VERSION))" run
	scripts/lint-mcp-clients
	scripts/lint-console

DIST := attache-$(VERSION)-$(PLATFORM)
dist: build ## Pack attache and Envoy into a tarball in dist/
	rm -rf dist/$(DIST) && mkdir -p dist/$(DIST)
	cp bin/attache "$$(scripts/get-envoy)" LICENSE NOTICE README.md dist/$(DIST)/
	cp -R docs examples dist/$(DIST)/
	tar -C dist -czf dist/$(DIST).tar.gz $(DIST)
	rm -rf dist/$(DIST)

clean: ## Remove what was built, but not the installed tools
	rm -rf bin dist
