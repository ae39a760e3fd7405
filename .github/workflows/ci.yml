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
      - run: make soak

  # SQL Server, Azurite and the broker emulators run in containers, PostgreSQL runs from its package, and no server is left out.
  integration:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq postgresql pgbouncer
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

  # Fresh modules fetch the project from a scratch clone, and the Linux archive runs outside the checkout.
  outside:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The check builds on the real tags.
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - run: make outside
      - run: make dist PLATFORMS=linux/amd64
      - working-directory: ${{ runner.temp }}
        run: |
          tar -xzf "$GITHUB_WORKSPACE"/dist/*_linux_amd64.tar.gz --strip-components=1
          ./filehash -Directory "$GITHUB_WORKSPACE/docs" -Database jobs.db -Once > manifest
          ./jobmill stats --db jobs.db --json | grep -F "\"succeeded\":$(wc -l < manifest),"

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - run: docker build -t filehash .
      - run: docker run --rm -v "$PWD/docs:/files:ro" filehash -Directory /files -Database filehash.db -Once > manifest
      - run: sha256sum --check --quiet ../manifest
        working-directory: docs
