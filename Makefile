GOLANGCI_LINT_VERSION := v2.15.0
MAILPIT_VERSION := v1.33.1
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
GOVULNCHECK_VERSION := v1.10.0

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)

export GOBIN := $(CURDIR)/bin
export PATH := $(GOBIN):$(PATH)

.PHONY: build test race lint tidy fmt fuzz bench figures faults stack api record-api vuln release tools check

build: ## Build both commands into bin/
	go install ./cmd/...

test: ## Run the tests
	go test ./...

race: ## Run the tests under the race detector
	go test -race ./...

lint: bin/golangci-lint ## Run go vet and golangci-lint
	go vet ./...
	golangci-lint run
	cd bench && go vet ./... && golangci-lint run

tidy: ## Fail if a go.mod is not tidy
	go mod tidy -diff
	cd bench && go mod tidy -diff

fmt: bin/golangci-lint ## Format the code
	golangci-lint fmt

fuzz: ## Run each fuzz target for 20 seconds
	@grep -rE --include='*_test.go' -o '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime 20s "$$(dirname "$$file")" || exit; \
	done

bench: ## Measure Spillway beside asynq, in about 10 minutes
	cd bench && go run . && go run . -plot ../docs/arrivals.svg

figures: ## Measure the other figures of docs/performance.md, in about 30 minutes
	go test ./internal/e2e -run '^$$' -bench . -benchtime 1x -timeout 1h

faults: ## Run the long fault suite, in about 20 minutes; SEED picks the faults
	go test ./internal/e2e -count=1 -run Faults -v -timeout 2h -long -seed $(or $(SEED),1)

stack: ## Build the image, and deliver jobs through the Compose stack
	.ci/stack

api: bin/apidiff ## Fail if the public API has changed in a way that breaks a program
	.ci/api check

record-api: api ## Add what is new to the record of the public API
	.ci/api record

vuln: ## Look for known vulnerabilities in what the code calls
	go run golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION) ./...

release: ## Build an archive in dist/ for each of PLATFORMS
	@set -e; for platform in $(PLATFORMS); do \
		name=spillway-$(VERSION)-$${platform%/*}-$${platform#*/}; mkdir -p dist/$$name; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath -o dist/$$name/ \
			-ldflags "-s -X $$(go list -m)/internal/cli.version=$(VERSION)" ./cmd/...; \
		git archive HEAD README.md LICENSE docs deploy | tar -x -C dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; echo dist/$$name.tar.gz; \
	done

tools: bin/golangci-lint bin/mailpit bin/apidiff ## Install the Go tools that the checks use

check: ## Run everything that CI runs
	.ci/run

bin/golangci-lint:
	go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

bin/mailpit:
	go install github.com/axllent/mailpit@$(MAILPIT_VERSION)

bin/apidiff:
	go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
