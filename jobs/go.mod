module github.com/jobmill/jobmill/jobs

go 1.26.0

replace github.com/jobmill/jobmill/modules/argparse => ../modules/argparse

replace github.com/jobmill/jobmill/modules/host => ../modules/host

replace github.com/jobmill/jobmill/modules/loop => ../modules/loop

replace github.com/jobmill/jobmill/modules/queue => ../modules/queue

replace github.com/jobmill/jobmill/modules/sqlitestore => ../modules/sqlitestore

replace github.com/jobmill/jobmill/modules/telemetry => ../modules/telemetry

replace github.com/jobmill/jobmill/modules/work => ../modules/work

require (
	github.com/djherbis/times v1.6.0
	github.com/jobmill/jobmill/modules/argparse v0.1.0
	github.com/jobmill/jobmill/modules/host v0.1.0
	github.com/jobmill/jobmill/modules/loop v0.1.0
	github.com/jobmill/jobmill/modules/queue v0.1.0
	github.com/jobmill/jobmill/modules/sqlitestore v0.1.0
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/schollz/progressbar/v3 v3.19.1
	github.com/stretchr/testify v1.12.1
	golang.org/x/term v0.49.0
)

require (
	github.com/agnivade/levenshtein v1.2.2 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/go-logr/logr v1.4.4 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/jobmill/jobmill/modules/secretinject v0.1.0 // indirect
	github.com/jobmill/jobmill/modules/settings v0.1.0 // indirect
	github.com/jobmill/jobmill/modules/telemetry v0.1.0 // indirect
	github.com/mitchellh/colorstring v0.0.0-20190213212951-d06e56a500db // indirect
	github.com/ncruces/go-sqlite3 v0.39.1 // indirect
	github.com/ncruces/go-sqlite3-wasm/v6 v6.9.35500 // indirect
	github.com/ncruces/julianday v1.0.0 // indirect
	github.com/rivo/uniseg v0.4.7 // indirect
	github.com/tailscale/hujson v0.0.0-20260727124030-b80ff77dac4f // indirect
	go.opentelemetry.io/auto/sdk v1.2.2 // indirect
	go.opentelemetry.io/contrib/bridges/otelslog v0.21.1 // indirect
	go.opentelemetry.io/otel v1.48.0 // indirect
	go.opentelemetry.io/otel/log v1.48.0 // indirect
	go.opentelemetry.io/otel/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/sdk v1.48.0 // indirect
	go.opentelemetry.io/otel/sdk/log v1.48.0 // indirect
	go.opentelemetry.io/otel/sdk/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/trace v1.48.0 // indirect
	go.uber.org/dig v1.19.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
)

replace github.com/jobmill/jobmill/modules/secretinject => ../modules/secretinject

replace github.com/jobmill/jobmill/modules/settings => ../modules/settings
