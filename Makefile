GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS = -X github.com/azscaler/azscaler/internal/version.release=$(VERSION)
HISTORIES ?= 10000
APIDIFF = golang.org/x/exp/cmd/apidiff@v0.0.0-20260813180055-c1d0aacb2297
export AZSCALER ?= $(CURDIR)/bin/azscaler

.PHONY: help build test test-slow test-others test-race test-race-scenarios test-race-packages generate lint compat demo playground e2e e2e-join soak soak-large soak-race bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/azscaler and bin/azscaler-sim
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

# The race detector needs a C compiler, which a machine with only Go and make lacks.
# It crashes when two threads run the timers of one synctest bubble (golang/go#78156), so each
# test process gets one.
RACE = $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race -cpu 1)
# The detector makes these packages several times slower. make test runs them without it, and make test-race with it.
SLOW_UNDER_RACE = test/scenario test/burst internal/azure/arm internal/config/bootstrap internal/config/poolfile internal/pool/state
# Of the scenarios, make test-race runs only these. make soak runs them all.
RACE_SCENARIOS = TestEveryKind(Grows|Survives|Applies|IsQuiet|Sends)|TestTwoActiveServers|TestRandomHistories

test: ## Run the tests
	@$(MAKE) --no-print-directory -j 2 test-slow test-others

test-slow:
	GOGC=400 $(GO) test -timeout 30m $(addprefix ./,$(SLOW_UNDER_RACE))

test-others:
	packages=$$($(GO) list ./...) && echo "$$packages" | grep -v $(patsubst %,-e '/%$$',$(SLOW_UNDER_RACE)) | \
		GOGC=400 xargs $(GO) test $(RACE) -timeout 30m

test-race: ## Run the slow packages and a few scenarios under the race detector
	@if [ -z '$(RACE)' ]; then echo 'Skipped: make test-race needs a C compiler.'; else \
		$(MAKE) --no-print-directory -j 2 test-race-scenarios test-race-packages; fi

test-race-scenarios:
	GOGC=400 $(GO) test $(RACE) -timeout 30m -run '$(RACE_SCENARIOS)' ./test/scenario -histories 13

test-race-packages:
	GOGC=400 $(GO) test $(RACE) -timeout 30m $(addprefix ./,$(filter-out test/scenario,$(SLOW_UNDER_RACE)))

generate: build ## Rewrite the pool's schemas, the references of pools, commands and codes, and what the chart knows
	$(GO) run ./tools/poolschema
	$(GO) test -count 1 ./internal/cli ./internal/events -run ReferenceIsInStep -update
	$(GO) test -count 1 -tags chart ./test/chart -run Generated -update

# golangci-lint caches its findings with absolute paths, so checkouts that share a cache get each other's.
lint: ## Run go vet and golangci-lint
	$(GO) vet -tags e2e,join,chart,compat ./...
	GOLANGCI_LINT_CACHE='$(CURDIR)/.tools/lint-cache' golangci-lint run

compat: ## Check the public surface against each release; needs helm and the git history
	GOBIN='$(CURDIR)/.tools/bin' $(GO) install $(APIDIFF)
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(GO) test -tags compat -count 1 -timeout 30m ./test/compat

demo: build ## Scale a simulated Azure through the real server
	@$(GO) run ./test/demo

# The program is built and kept, because the tutorial's commands run it too.
playground: build ## Run a simulated Azure and the server until Ctrl-C; POOLS and SCENARIO name your own files
	@$(GO) build -o bin/ ./test/playground
	@exec bin/playground -env bin/playground.env -pools "$$POOLS" -scenario "$$SCENARIO"

e2e: build ## Test with the stock autoscaler that CLUSTER_AUTOSCALER names
	$(GO) test -tags e2e -count 1 -p 1 -timeout 60m ./test/e2e ./test/chart ./test/playground

e2e-join: build ## Join real kubelets to a real kubeadm cluster, in namespaces; needs root
	@if [ "$$(id -u)" != 0 ]; then echo 'Skipped: make e2e-join needs root, to create namespaces and mounts of its own.'; else \
		$(GO) test -tags e2e,join -count 1 -timeout 20m -exec 'unshare --net' -run TestRealKubelets ./test/chart; fi

soak: ## Run 10,000 random histories, the largest fleets and bursts, and every scenario under the race detector
	@$(MAKE) --no-print-directory -j 2 soak-large soak-race

soak-large:
	GOGC=400 $(GO) test -count 1 -timeout 0 ./test/burst -large
	GOGC=400 $(GO) test -count 1 -timeout 0 -run 'TestRandomHistories|TestTenTimes' ./test/scenario -histories $(HISTORIES) -large

soak-race:
	GOGC=400 $(GO) test $(RACE) -count 1 -timeout 0 ./test/scenario

bench: build ## Measure azscaler; with CLUSTER_AUTOSCALER, against the built-in provider
	$(GO) run ./test/bench $(BENCHFLAGS)

include packaging/packaging.mk
