GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/.bin/$(GOLANGCI_LINT_VERSION)/golangci-lint
MODULES := . bench

# The race detector needs a C compiler, which a machine with only Go may lack.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: demo test integration bench lint

demo: ## sarama and saramapipe side by side, on an embedded broker
	@go run ./cmd/saramapipe demo

test: ## unit tests, the simulation, and the integration suite on the embedded broker
	go test $(RACE) ./...

integration: ## the integration suite on Apache Kafka, or on $KAFKA_BROKERS
	go test $(RACE) -count=1 -timeout 15m ./integration -kafka=real

bench: ## latency against sarama's best setting, on Apache Kafka
	go -C bench run .

lint: $(GOLANGCI_LINT)
	for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go build ./... && go vet ./... && $(GOLANGCI_LINT) run) || exit 1; \
	done

$(GOLANGCI_LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
