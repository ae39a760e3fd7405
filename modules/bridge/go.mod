module github.com/jobmill/jobmill/modules/bridge

go 1.26.0

replace github.com/jobmill/jobmill/modules/argparse => ../argparse

replace github.com/jobmill/jobmill/modules/broker => ../broker

replace github.com/jobmill/jobmill/modules/credential => ../credential

replace github.com/jobmill/jobmill/modules/cron => ../cron

replace github.com/jobmill/jobmill/modules/queue => ../queue

replace github.com/jobmill/jobmill/modules/settings => ../settings

replace github.com/jobmill/jobmill/modules/sqlitestore => ../sqlitestore

replace github.com/jobmill/jobmill/modules/telemetry => ../telemetry

replace github.com/jobmill/jobmill/modules/work => ../work

require (
	github.com/jobmill/jobmill/modules/broker v0.1.0
	github.com/jobmill/jobmill/modules/queue v0.1.0
	github.com/jobmill/jobmill/modules/queuetest v0.1.0
	github.com/jobmill/jobmill/modules/sqlitestore v0.1.0
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/stretchr/testify v1.12.1
	go.opentelemetry.io/otel/sdk/metric v1.48.0
	go.uber.org/dig v1.19.0
)

require (
	github.com/Azure/azure-sdk-for-go/sdk/azcore v1.24.1 // indirect
	github.com/Azure/azure-sdk-for-go/sdk/azidentity v1.15.0 // indirect
	github.com/Azure/azure-sdk-for-go/sdk/internal v1.13.1 // indirect
	github.com/AzureAD/microsoft-authentication-library-for-go v1.10.1 // indirect
	github.com/agnivade/levenshtein v1.2.2 // indirect
	github.com/arran4/golang-ical v0.3.8 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/coder/websocket v1.8.15 // indirect
	github.com/felixge/httpsnoop v1.1.0 // indirect
	github.com/fsnotify/fsnotify v1.10.1 // indirect
	github.com/go-logr/logr v1.4.4 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/golang-jwt/jwt/v5 v5.4.0 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/jobmill/jobmill/modules/argparse v0.1.0 // indirect
	github.com/jobmill/jobmill/modules/credential v0.1.0 // indirect
	github.com/jobmill/jobmill/modules/cron v0.1.0 // indirect
	github.com/jobmill/jobmill/modules/settings v0.1.0 // indirect
	github.com/jobmill/jobmill/modules/telemetry v0.1.0 // indirect
	github.com/kylelemons/godebug v1.1.0 // indirect
	github.com/moby/sys/mountinfo v0.8.0 // indirect
	github.com/ncruces/go-sqlite3 v0.39.1 // indirect
	github.com/ncruces/go-sqlite3-wasm/v6 v6.9.35500 // indirect
	github.com/ncruces/julianday v1.0.0 // indirect
	github.com/netresearch/go-cron v0.15.1 // indirect
	github.com/pkg/browser v0.0.0-20240102092130-5ac0b6a4141c // indirect
	github.com/tailscale/hujson v0.0.0-20260727124030-b80ff77dac4f // indirect
	go.opentelemetry.io/auto/sdk v1.2.2 // indirect
	go.opentelemetry.io/contrib/bridges/otelslog v0.21.1 // indirect
	go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp v0.73.0 // indirect
	go.opentelemetry.io/otel v1.48.0 // indirect
	go.opentelemetry.io/otel/log v1.48.0 // indirect
	go.opentelemetry.io/otel/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/sdk v1.48.0 // indirect
	go.opentelemetry.io/otel/sdk/log v1.48.0 // indirect
	go.opentelemetry.io/otel/trace v1.48.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/crypto v0.62.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	software.sslmate.com/src/go-pkcs12 v0.8.0 // indirect
)

replace github.com/jobmill/jobmill/modules/queuetest => ../queuetest
