module github.com/jobmill/jobmill/modules/cron

go 1.26.0

require (
	github.com/netresearch/go-cron v0.15.1
	github.com/stretchr/testify v1.12.1
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect
