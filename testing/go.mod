module github.com/jobmill/jobmill/testing

go 1.26.0

replace github.com/jobmill/jobmill/modules/queue => ../modules/queue

replace github.com/jobmill/jobmill/modules/sqlitestore => ../modules/sqlitestore

replace github.com/jobmill/jobmill/modules/work => ../modules/work

require (
	github.com/Azure/azure-sdk-for-go/sdk/azcore v1.24.1
	github.com/Azure/azure-sdk-for-go/sdk/data/aztables v1.4.1
	github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2 v2.0.2
	github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus v1.11.0
	github.com/Azure/azure-sdk-for-go/sdk/storage/azblob v1.8.4
	github.com/chromedp/cdproto v0.160.1
	github.com/chromedp/chromedp v0.24.0
	github.com/coder/websocket v1.8.15
	github.com/jackc/pgx/v5 v5.14.1
	github.com/jobmill/jobmill/modules/argparse v0.1.0
	github.com/jobmill/jobmill/modules/bridge v0.1.0
	github.com/jobmill/jobmill/modules/broker v0.1.0
	github.com/jobmill/jobmill/modules/channel v0.1.0
	github.com/jobmill/jobmill/modules/credential v0.1.0
	github.com/jobmill/jobmill/modules/cron v0.1.0
	github.com/jobmill/jobmill/modules/dashboard v0.1.0
	github.com/jobmill/jobmill/modules/eventhub v0.1.0
	github.com/jobmill/jobmill/modules/flagrefresh v0.1.0
	github.com/jobmill/jobmill/modules/flow v0.1.0
	github.com/jobmill/jobmill/modules/host v0.1.0
	github.com/jobmill/jobmill/modules/loop v0.1.0
	github.com/jobmill/jobmill/modules/msistorage v0.1.0
	github.com/jobmill/jobmill/modules/pgstore v0.1.0
	github.com/jobmill/jobmill/modules/queue v0.1.0
	github.com/jobmill/jobmill/modules/secretinject v0.1.0
	github.com/jobmill/jobmill/modules/servicebus v0.1.0
	github.com/jobmill/jobmill/modules/settings v0.1.0
	github.com/jobmill/jobmill/modules/sqlfactory v0.1.0
	github.com/jobmill/jobmill/modules/sqlitestore v0.1.0
	github.com/jobmill/jobmill/modules/sqlretry v0.1.0
	github.com/jobmill/jobmill/modules/sqlserverstore v0.1.0
	github.com/jobmill/jobmill/modules/telemetry v0.1.0
	github.com/jobmill/jobmill/modules/work v0.1.0
	github.com/microsoft/go-mssqldb v1.12.0
	github.com/moby/moby/api v1.57.1
	github.com/stretchr/testify v1.12.1
	github.com/testcontainers/testcontainers-go v0.45.0
	go.opentelemetry.io/otel/sdk v1.48.0
	go.uber.org/dig v1.19.0
	golang.org/x/sync v0.25.0
	golang.org/x/sys v0.51.0
	modernc.org/sqlite v1.64.0
	software.sslmate.com/src/go-pkcs12 v0.8.0
)

require (
	dario.cat/mergo v1.0.2 // indirect
	github.com/Azure/azure-sdk-for-go/sdk/azidentity v1.15.0 // indirect
	github.com/Azure/azure-sdk-for-go/sdk/internal v1.13.1 // indirect
	github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/azsecrets v1.5.1 // indirect
	github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/internal v1.2.0 // indirect
	github.com/Azure/azure-sdk-for-go/sdk/storage/internal v0.1.0 // indirect
	github.com/Azure/go-amqp v1.7.0 // indirect
	github.com/Azure/go-ansiterm v0.0.0-20261006220739-8c912ac31dd4 // indirect
	github.com/AzureAD/microsoft-authentication-library-for-go v1.10.1 // indirect
	github.com/Microsoft/go-winio v0.6.2 // indirect
	github.com/agnivade/levenshtein v1.2.2 // indirect
	github.com/apache/arrow-go/v18 v18.7.0 // indirect
	github.com/arran4/golang-ical v0.3.8 // indirect
	github.com/beorn7/perks v1.0.1 // indirect
	github.com/cenkalti/backoff/v4 v4.3.0 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/containerd/errdefs v1.0.0 // indirect
	github.com/containerd/errdefs/pkg v0.3.0 // indirect
	github.com/containerd/log v0.1.0 // indirect
	github.com/containerd/platforms v0.2.1 // indirect
	github.com/cpuguy83/dockercfg v0.3.2 // indirect
	github.com/distribution/reference v0.6.0 // indirect
	github.com/docker/go-connections v0.8.2 // indirect
	github.com/docker/go-units v0.5.0 // indirect
	github.com/dustin/go-humanize v1.1.0 // indirect
	github.com/ebitengine/purego v0.10.1 // indirect
	github.com/felixge/httpsnoop v1.1.0 // indirect
	github.com/fsnotify/fsnotify v1.10.1 // indirect
	github.com/go-json-experiment/json v0.0.0-20260213210345-44df1a37e875 // indirect
	github.com/go-logr/logr v1.4.4 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/go-ole/go-ole v1.3.0 // indirect
	github.com/goccy/go-json v0.10.6 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/golang-jwt/jwt/v5 v5.4.0 // indirect
	github.com/golang-sql/civil v0.0.0-20220223132316-b832511892a9 // indirect
	github.com/golang-sql/sqlexp v0.1.0 // indirect
	github.com/google/flatbuffers v25.12.19+incompatible // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/puddle/v2 v2.2.4 // indirect
	github.com/jmoiron/sqlx v1.4.0 // indirect
	github.com/klauspost/compress v1.20.1 // indirect
	github.com/klauspost/cpuid/v2 v2.4.0 // indirect
	github.com/kylelemons/godebug v1.1.0 // indirect
	github.com/lufia/plan9stats v0.0.0-20260330125221-c963978e514e // indirect
	github.com/magiconair/properties v1.18.12 // indirect
	github.com/mattn/go-isatty v0.0.24 // indirect
	github.com/moby/docker-image-spec v1.3.1 // indirect
	github.com/moby/go-archive v0.3.3 // indirect
	github.com/moby/moby/client v0.6.2 // indirect
	github.com/moby/patternmatcher v0.6.1 // indirect
	github.com/moby/sys/mountinfo v0.8.0 // indirect
	github.com/moby/sys/sequential v0.7.0 // indirect
	github.com/moby/sys/user v0.4.1 // indirect
	github.com/moby/sys/userns v0.1.0 // indirect
	github.com/moby/term v0.5.2 // indirect
	github.com/munnerz/goautoneg v0.0.0-20191010083416-a7dc8b61c822 // indirect
	github.com/ncruces/go-sqlite3 v0.39.1 // indirect
	github.com/ncruces/go-sqlite3-wasm/v6 v6.9.35500 // indirect
	github.com/ncruces/go-strftime v1.1.0 // indirect
	github.com/ncruces/julianday v1.0.0 // indirect
	github.com/netresearch/go-cron v0.15.1 // indirect
	github.com/opencontainers/go-digest v1.0.0 // indirect
	github.com/opencontainers/image-spec v1.1.1 // indirect
	github.com/pandatix/go-abnf v0.5.5 // indirect
	github.com/pierrec/lz4/v4 v4.1.28 // indirect
	github.com/pkg/browser v0.0.0-20240102092130-5ac0b6a4141c // indirect
	github.com/power-devops/perfstat v0.0.0-20240221224432-82ca36839d55 // indirect
	github.com/prometheus/client_golang v1.25.0 // indirect
	github.com/prometheus/client_model v0.6.3 // indirect
	github.com/prometheus/common v0.74.0 // indirect
	github.com/prometheus/otlptranslator v1.0.0 // indirect
	github.com/prometheus/procfs v0.23.0 // indirect
	github.com/remyoudompheng/bigfft v0.0.0-20230129092748-24d4a6f8daec // indirect
	github.com/shirou/gopsutil/v4 v4.26.6 // indirect
	github.com/shopspring/decimal v1.4.0 // indirect
	github.com/sirupsen/logrus v1.9.4 // indirect
	github.com/tailscale/hujson v0.0.0-20260727124030-b80ff77dac4f // indirect
	github.com/tklauser/go-sysconf v0.4.0 // indirect
	github.com/tklauser/numcpus v0.12.0 // indirect
	github.com/yusufpapurcu/wmi v1.2.4 // indirect
	github.com/zeebo/xxh3 v1.1.0 // indirect
	go.opentelemetry.io/auto/sdk v1.2.2 // indirect
	go.opentelemetry.io/contrib/bridges/otelslog v0.21.1 // indirect
	go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp v0.73.0 // indirect
	go.opentelemetry.io/otel v1.48.0 // indirect
	go.opentelemetry.io/otel/exporters/prometheus v0.70.0 // indirect
	go.opentelemetry.io/otel/log v1.48.0 // indirect
	go.opentelemetry.io/otel/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/sdk/log v1.48.0 // indirect
	go.opentelemetry.io/otel/sdk/metric v1.48.0 // indirect
	go.opentelemetry.io/otel/trace v1.48.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/crypto v0.62.0 // indirect
	golang.org/x/exp v0.0.0-20260813180055-c1d0aacb2297 // indirect
	golang.org/x/text v0.45.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
	modernc.org/libc v1.80.1 // indirect
	modernc.org/mathutil v1.7.1 // indirect
	modernc.org/memory v1.12.1 // indirect
)

replace github.com/jobmill/jobmill/modules/argparse => ../modules/argparse

replace github.com/jobmill/jobmill/modules/credential => ../modules/credential

replace github.com/jobmill/jobmill/modules/flagrefresh => ../modules/flagrefresh

replace github.com/jobmill/jobmill/modules/host => ../modules/host

replace github.com/jobmill/jobmill/modules/loop => ../modules/loop

replace github.com/jobmill/jobmill/modules/msistorage => ../modules/msistorage

replace github.com/jobmill/jobmill/modules/secretinject => ../modules/secretinject

replace github.com/jobmill/jobmill/modules/settings => ../modules/settings

replace github.com/jobmill/jobmill/modules/sqlfactory => ../modules/sqlfactory

replace github.com/jobmill/jobmill/modules/sqlretry => ../modules/sqlretry

replace github.com/jobmill/jobmill/modules/telemetry => ../modules/telemetry

replace github.com/jobmill/jobmill/modules/cron => ../modules/cron

replace github.com/jobmill/jobmill/modules/bridge => ../modules/bridge

replace github.com/jobmill/jobmill/modules/broker => ../modules/broker

replace github.com/jobmill/jobmill/modules/eventhub => ../modules/eventhub

replace github.com/jobmill/jobmill/modules/servicebus => ../modules/servicebus

replace github.com/jobmill/jobmill/modules/sqlserverstore => ../modules/sqlserverstore

replace github.com/jobmill/jobmill/modules/dashboard => ../modules/dashboard

replace github.com/jobmill/jobmill/modules/channel => ../modules/channel

replace github.com/jobmill/jobmill/modules/pgstore => ../modules/pgstore

replace github.com/jobmill/jobmill/modules/flow => ../modules/flow
