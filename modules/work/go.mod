module github.com/jobmill/jobmill/modules/work

go 1.26.0

require (
	go.opentelemetry.io/otel v1.48.0
	go.opentelemetry.io/otel/metric v1.48.0
	go.opentelemetry.io/otel/trace v1.48.0
)

require github.com/cespare/xxhash/v2 v2.3.0 // indirect
