# "make test" needs Go alone. RACE=-race adds the race detector, which needs a C compiler.
RACE ?=
GOLANGCI_LINT := bin/golangci-lint-v2.15.0
ACTIONLINT := bin/actionlint-v1.7.12
MODULES = $(patsubst %/go.mod,%,$(wildcard modules/*/go.mod cmd/*/go.mod)) jobs testing

.PHONY: test integration vet lint tidy tidy-check outside release dist bench soak

test:
	go test $(RACE) work

# LEAVE_OUT names servers to go without (postgres, postgres-programs, pgbouncer, sqlserver, azurite, servicebus, eventhubs, chromium).
# ACCEPT_EULA=Y lets SQL Server and the broker emulators be started.
# TESTFLAGS go to go test. See docs/testing.md.
LEAVE_OUT ?= $(JOBMILL_TEST_LEAVE_OUT)
ACCEPT_EULA ?= $(JOBMILL_TEST_ACCEPT_EULA)
integration:
	JOBMILL_TEST_LEAVE_OUT="$(LEAVE_OUT)" JOBMILL_TEST_ACCEPT_EULA="$(ACCEPT_EULA)" go run ./testing/runsuite $(RACE) $(TESTFLAGS)

SYSTEMS ?= linux darwin windows
vet:
	for system in $(SYSTEMS); do GOOS=$$system go vet -tags integration work || exit 1; done

lint: $(GOLANGCI_LINT) $(ACTIONLINT)
	$(GOLANGCI_LINT) run $(addsuffix /...,$(addprefix ./,$(MODULES)))
	$(ACTIONLINT)

tidy:
	scripts/tidy.sh

tidy-check:
	scripts/tidy.sh -diff

# See docs/installing.md for these three.
outside:
	scripts/outside.sh

release:
	scripts/release.sh $(VERSION)

dist:
	scripts/dist.sh $(PLATFORMS)

# SOAK holds flags, such as -jobs 5000000 -kills 6000; POSTGRES or SQLSERVER names an empty database to use.
soak:
	go run ./testing/soak $(SOAK)

# It times SQLite, and a PostgreSQL server that it starts or that POSTGRES names. See docs/performance.md.
# PEERS names an optional file of other queues' figures; BENCH holds further flags, such as -only wide.
bench:
	go run ./testing/bench $(if $(PEERS),-peers $(PEERS)) $(BENCH)

bin/golangci-lint-%:
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
	mv bin/golangci-lint $@

bin/actionlint-%:
	GOBIN=$(CURDIR)/bin go install github.com/rhysd/actionlint/cmd/actionlint@$*
	mv bin/actionlint $@
