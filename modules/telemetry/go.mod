module github.com/jobmill/jobmill/modules/telemetry

go 1.26.0

replace github.com/jobmill/jobmill/modules/work => ../work

require (
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/stretchr/testify v1.12.1
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect
