module github.com/jobmill/jobmill/modules/sqlretry

go 1.26.0

replace github.com/jobmill/jobmill/modules/work => ../work

require (
	github.com/jmoiron/sqlx v1.4.0
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/microsoft/go-mssqldb v1.12.0
	github.com/stretchr/testify v1.12.1
	go.uber.org/dig v1.19.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/golang-sql/civil v0.0.0-20220223132316-b832511892a9 // indirect
	github.com/golang-sql/sqlexp v0.1.0 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/shopspring/decimal v1.4.0 // indirect
	go.opentelemetry.io/otel v1.48.0 // indirect
	go.opentelemetry.io/otel/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/trace v1.48.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/crypto v0.55.0 // indirect
	golang.org/x/text v0.41.0 // indirect
)
