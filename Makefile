GOLANGCI_LINT_VERSION := v2.12.2
GOLANGCI_LINT := $(CURDIR)/.bin/$(GOLANGCI_LINT_VERSION)/golangci-lint
MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod */*/go.mod))

# The race detector needs a C compiler, which a machine with only Go may lack.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: demo test integration mutants chaos bench lint

demo: ## sarama and saramapipe side by side, on an embedded broker
	@go run ./cmd/saramapipe demo

test: ## unit tests, the simulation, and the integration suite on the embedded broker
	go test $(RACE) ./...

integration: ## the integration suite on Apache Kafka, or on $KAFKA_BROKERS
	go test $(RACE) -count=1 -timeout 15m ./integration -kafka=real

mutants: ## break each ordering rule in turn, and see the simulation catch it
	go run ./internal/cmd/mutate

chaos: ## load on three Kafka nodes that keep failing; ARGS=-h lists the options
	go run ./internal/cmd/chaos $(ARGS)

bench: ## latency against sarama's best setting, on Apache Kafka
	go -C bench run . $(ARGS)

lint: $(GOLANGCI_LINT)
	for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go build ./... && go vet ./... && $(GOLANGCI_LINT) run) || exit 1; \
	done

$(GOLANGCI_LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
