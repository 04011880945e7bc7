GOLANGCI_LINT_VERSION := v2.15.0
MAILPIT_VERSION := v1.33.1

export GOBIN := $(CURDIR)/bin
export PATH := $(GOBIN):$(PATH)

.PHONY: build test race lint fmt fuzz figures faults stack tools check

build: ## Build both commands into bin/
	go install ./cmd/...

test: ## Run the tests
	go test ./...

race: ## Run the tests under the race detector
	go test -race ./...

lint: bin/golangci-lint ## Run go vet and golangci-lint
	go vet ./...
	golangci-lint run

fmt: bin/golangci-lint ## Format the code
	golangci-lint fmt

fuzz: ## Run each fuzz target for 20 seconds
	@grep -rE --include='*_test.go' -o '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime 20s "$$(dirname "$$file")" || exit; \
	done

figures: ## Measure the figures of docs/performance.md, in about 15 minutes
	go test ./internal/e2e -run '^$$' -bench . -benchtime 1x -timeout 1h

faults: ## Run the long fault suite, in about 20 minutes; SEED picks the faults
	go test ./internal/e2e -count=1 -run Faults -v -timeout 2h -long -seed $(or $(SEED),1)

stack: ## Build the image, and deliver jobs through the Compose stack
	.ci/stack

tools: bin/golangci-lint bin/mailpit ## Install the Go tools that the checks use

check: ## Run everything that CI runs
	.ci/run

bin/golangci-lint:
	go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

bin/mailpit:
	go install github.com/axllent/mailpit@$(MAILPIT_VERSION)
