module github.com/jobmill/jobmill/modules/sqlitestore

go 1.26.0

replace github.com/jobmill/jobmill/modules/queue => ../queue

replace github.com/jobmill/jobmill/modules/work => ../work

require (
	github.com/fsnotify/fsnotify v1.10.1
	github.com/gofrs/flock v0.13.2
	github.com/jobmill/jobmill/modules/argparse v0.1.0
	github.com/jobmill/jobmill/modules/queue v0.1.0
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/moby/sys/mountinfo v0.8.0
	github.com/ncruces/go-sqlite3 v0.39.1
	github.com/stretchr/testify v1.12.1
	go.uber.org/dig v1.19.0
	golang.org/x/sync v0.25.0
	golang.org/x/sys v0.51.0
)

require (
	github.com/agnivade/levenshtein v1.2.2 // indirect
	github.com/arran4/golang-ical v0.3.8 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/jobmill/jobmill/modules/cron v0.1.0 // indirect
	github.com/jobmill/jobmill/modules/settings v0.1.0 // indirect
	github.com/ncruces/go-sqlite3-wasm/v6 v6.9.35500 // indirect
	github.com/ncruces/julianday v1.0.0 // indirect
	github.com/netresearch/go-cron v0.15.1 // indirect
	github.com/tailscale/hujson v0.0.0-20260727124030-b80ff77dac4f // indirect
	go.opentelemetry.io/otel v1.48.0 // indirect
	go.opentelemetry.io/otel/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/trace v1.48.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/text v0.45.0 // indirect
)

replace github.com/jobmill/jobmill/modules/argparse => ../argparse

replace github.com/jobmill/jobmill/modules/cron => ../cron

replace github.com/jobmill/jobmill/modules/settings => ../settings
