module github.com/jobmill/jobmill/modules/queue

go 1.26.0

replace github.com/jobmill/jobmill/modules/work => ../work

require (
	github.com/google/uuid v1.6.0
	github.com/jobmill/jobmill/modules/cron v0.1.0
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/stretchr/testify v1.12.1
	go.opentelemetry.io/otel v1.48.0
	go.opentelemetry.io/otel/metric v1.48.0
	go.opentelemetry.io/otel/trace v1.48.0
	go.uber.org/dig v1.19.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/netresearch/go-cron v0.15.1 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
)

replace github.com/jobmill/jobmill/modules/cron => ../cron
