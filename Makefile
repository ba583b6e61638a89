GOLANGCI_LINT_VERSION := v2.12.2
GOLANGCI_LINT := $(CURDIR)/.bin/$(GOLANGCI_LINT_VERSION)/golangci-lint
# A cache that checkouts share would report findings under another one's paths.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.bin/lint-cache
# These ask for the oldest versions that work. The workspace raises them to the newest.
PUBLIC_MODULES := . pipeprom pipeotel
NEWEST := GOWORK=$(CURDIR)/newest.work
# The go command of the oldest release that they support. .ci/run fetches one.
OLDEST_GO ?= go
# Runs a command in each of the given modules, with the newest versions in the public ones.
in_each = for module in $(1); do (cd $$module && case " $(PUBLIC_MODULES) " in *" $$module "*) export $(NEWEST);; esac && $(2)) || exit 1; done
MODULES := $(PUBLIC_MODULES) integration bench
# The code here starts no goroutine, so the race detector would only slow its tests down.
SEQUENTIAL := ./internal/engine/... ./internal/testkit/kafkamodel ./internal/testkit/timeline ./internal/testkit/sweep
CONCURRENT = $(filter-out $(shell go list $(SEQUENTIAL)),$(shell go list ./...))
# These send long streams on a virtual clock, and take ten times as long under the race detector.
# So `make test` runs them without it, and `make long-race` with it.
LONG_TESTS := ^TestSticky
long_tests = $(NEWEST) go $(TEST) $(1) -run '$(LONG_TESTS)' . && go -C integration $(TEST) $(1) ./trouble
FUZZTIME := 30s
BROKERS := kroxylicious nisshi

# The race detector needs a C compiler, which a machine with only Go may lack.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# By default it sleeps for a second at each exit, and maps memory anew for each large allocation.
export GORACE := atexit_sleep_ms=0 clear_shadow_mmap_threshold=67108864
# The lint runs all of vet.
TEST := test -vet=off
test_module = go $(TEST) $(RACE) -p 4 $$(go list ./... | grep -v /trouble)
# One suite at a time, since each starts brokers of its own, and from its own
# directory, since only then does go show what a passing suite says that it skipped.
on_kafka = status=0; for suite in integration integration/interop integration/differential; do \
	go -C $$suite $(TEST) $(RACE) -count=1 -timeout 15m -kafka=real $(1) $(ARGS) || status=1; done; exit $$status

.PHONY: demo check test test-concurrent test-sequential long-race oldest integration versions other-brokers install-test mutants sweep trouble fuzz chaos bench lint

demo: ## sarama and saramapipe side by side, on an embedded broker
	@go run ./cmd/saramapipe demo $(ARGS)

check: lint ## the lint and the quick tests, for use between commits
	$(call in_each,$(MODULES),go $(TEST) -short ./...)

test: ## unit tests, the simulation, and the integration suite on the embedded broker
	@$(MAKE) --no-print-directory -j2 test-concurrent test-sequential

# More packages at a time than a small machine has cores, since many mostly wait. Those of
# the integration suite wait the most, so it goes first, beside test-sequential.
test-concurrent:
	@$(call in_each,integration,$(test_module))
	@$(NEWEST) go $(TEST) $(RACE) -p 4 -skip '$(LONG_TESTS)' $(CONCURRENT)
	@$(call in_each,$(filter-out . integration,$(MODULES)),$(test_module))

# These take the processor time that the tests on a real clock leave.
test-sequential:
	@$(NEWEST) GOGC=400 nice go $(TEST) $(SEQUENTIAL)
	@$(call long_tests)

long-race: ## the long tests on a virtual clock, with the race detector
	$(call long_tests,$(RACE))

# The simulations use little of sarama, and are only built. sarama does each login, so interop runs too.
oldest: ## the public modules' tests on the oldest Go and sarama that they support
	$(OLDEST_GO) version
	$(OLDEST_GO) $(TEST) -run '^$$' $(SEQUENTIAL)
	$(OLDEST_GO) $(TEST) -p 4 $(CONCURRENT)
	for module in $(filter-out .,$(PUBLIC_MODULES)); do $(OLDEST_GO) -C $$module $(TEST) ./... || exit 1; done
	GOWORK=$(CURDIR)/oldest.work go -C integration $(TEST) ./interop $(ARGS)

integration: ## the integration suite on Apache Kafka, or on $KAFKA_BROKERS
	$(call on_kafka)

versions: ## the same on older releases
	$(call on_kafka,-kafka-version=3.9.2)
	$(call on_kafka,-kafka-version=2.8.2)

# The timeout has to cover nisshi's first build.
other-brokers: ## the same through Kroxylicious and on nisshi; BROKERS=nisshi picks one
	status=0; for broker in $(BROKERS); do for suite in integration integration/differential; do \
		echo "== $$suite on $$broker"; go -C $$suite test -count=1 -timeout 2h -kafka=$$broker $(ARGS) || status=1; \
	done; done; exit $$status

install-test: ## get the library and the command from outside the checkout, and use them
	go -C integration $(TEST) -count=1 ./install -install -oldest-go=$(OLDEST_GO)

mutants: ## break each rule of ordering and flow control in turn, and see a test catch it
	$(NEWEST) GOGC=400 go run ./internal/testkit/mutate

sweep: ## flow control beside a model of sarama, over 2,000 mixes of load, link and broker
	$(NEWEST) GOGC=400 go $(TEST) -count=1 -timeout 20m ./internal/testkit/sweep -run TestSweep -v -mixes 2000

trouble: ## retries and failures beside sarama's, with each schedule of faults judged over its phases
	go -C integration $(TEST) -count=1 ./trouble -all-phases

fuzz: ## every fuzzer, for FUZZTIME each
	for package in ./internal/protocol ./cmd/...; do for dir in $$(go list $$package); do \
		for name in $$(go test -list '^Fuzz' $$dir | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) $$dir || exit 1; \
		done; \
	done; done

chaos: ## load on three Kafka nodes that keep failing; ARGS=-h lists the options
	$(NEWEST) go run ./internal/testkit/chaos $(ARGS)

bench: ## beside sarama, franz-go, librdkafka and Java, in about an hour; ARGS=report writes the page and the README's table
	go -C bench run . $(ARGS)

lint: $(GOLANGCI_LINT)
	$(call in_each,$(MODULES) bench/workers/oldsarama,go mod tidy -diff && $(GOLANGCI_LINT) run --allow-serial-runners)

$(GOLANGCI_LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
