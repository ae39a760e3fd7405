# "make test" needs Go alone. RACE=-race adds the race detector, which needs a C compiler.
RACE ?=
GOLANGCI_LINT := bin/golangci-lint-v2.15.0
ACTIONLINT := bin/actionlint-v1.7.12
MODULES = $(patsubst %/go.mod,%,$(wildcard modules/*/go.mod)) jobs testing

.PHONY: test vet lint tidy tidy-check bench

test:
	go test $(RACE) work

vet:
	go vet work

lint: $(GOLANGCI_LINT) $(ACTIONLINT)
	$(GOLANGCI_LINT) run $(addsuffix /...,$(addprefix ./,$(MODULES)))
	$(ACTIONLINT)

tidy:
	scripts/tidy.sh

tidy-check:
	@for module in $(MODULES); do (cd $$module && GOWORK=off go mod tidy -diff) || exit 1; done

# PEERS names an optional file of other queues' figures; BENCH holds further flags.
bench:
	go run ./testing/bench $(if $(PEERS),-peers $(PEERS)) $(BENCH)

bin/golangci-lint-%:
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
	mv bin/golangci-lint $@

bin/actionlint-%:
	GOBIN=$(CURDIR)/bin go install github.com/rhysd/actionlint/cmd/actionlint@$*
	mv bin/actionlint $@
