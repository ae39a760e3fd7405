name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - run: make tidy-check vet lint
      - run: make test RACE=-race

  # SQL Server, Azurite and the broker emulators run in containers, and no server is left out.
  integration:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - run: make integration RACE=-race ACCEPT_EULA=Y
        env:
          JOBMILL_TEST_CHROMIUM: google-chrome

  # The AMQP peer also refuses renewals, revokes keys and takes tokens, which the emulators cannot.
  amqp-peer:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - run: npm install --prefix bin/rhea --ignore-scripts --no-audit --no-fund rhea@3.0.5
      - run: NODE_PATH=$PWD/bin/rhea/node_modules go test -race -tags integration ./testing/brokers
