module github.com/jobmill/jobmill/modules/settings

go 1.26.0

replace github.com/jobmill/jobmill/modules/argparse => ../argparse

require (
	github.com/agnivade/levenshtein v1.2.2
	github.com/jobmill/jobmill/modules/argparse v0.1.0
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/stretchr/testify v1.12.1
	github.com/tailscale/hujson v0.0.0-20260727124030-b80ff77dac4f
	go.uber.org/dig v1.19.0
	golang.org/x/text v0.45.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	go.opentelemetry.io/otel v1.48.0 // indirect
	go.opentelemetry.io/otel/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/trace v1.48.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
)

replace github.com/jobmill/jobmill/modules/work => ../work
