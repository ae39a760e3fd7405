version: "2"

run:
  allow-parallel-runners: true
  build-tags: [integration]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - testifylint
    - unconvert
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback
    lll:
      line-length: 140
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/jobmill/jobmill]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
