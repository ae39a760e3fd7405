// Package otlp exports logs, spans and metrics to an OpenTelemetry collector, as the standard OTEL_*
// environment variables say.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/telemetry"
)

// New returns an exporter of each signal that has an endpoint, or whose OTEL_<SIGNAL>_EXPORTER lists
// "otlp". It makes no call. getenv (nil means os.Getenv) supplies the switches, endpoints and
// protocols; the SDK reads headers, certificates and timeouts from the process's own environment.
func New(ctx context.Context, getenv func(name string) string) (telemetry.Exporter, error) {
	if getenv == nil {
		getenv = os.Getenv
	}
	e := telemetry.Exporter{Name: "otlp"}
	if strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") {
		return e, nil
	}
	traces, tracesErr := targetOf(getenv, "TRACES")
	metrics, metricsErr := targetOf(getenv, "METRICS")
	logs, logsErr := targetOf(getenv, "LOGS")
	if err := cmp.Or(tracesErr, metricsErr, logsErr); err != nil {
		return e, err
	}
	// The SDK would spend the whole flush waiting to retry a collector that is not there.
	e.Unreachable = func(ctx context.Context) bool {
		return traces.unreachable(ctx) && metrics.unreachable(ctx) && logs.unreachable(ctx)
	}
	if traces.grpc {
		e.Spans, tracesErr = otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(traces.url))
	} else if traces.url != "" {
		e.Spans, tracesErr = otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(traces.url))
	}
	if metrics.grpc {
		e.Metrics, metricsErr = otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL(metrics.url))
	} else if metrics.url != "" {
		e.Metrics, metricsErr = otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(metrics.url))
	}
	if logs.grpc {
		e.Logs, logsErr = otlploggrpc.New(ctx, otlploggrpc.WithEndpointURL(logs.url))
	} else if logs.url != "" {
		e.Logs, logsErr = otlploghttp.New(ctx, otlploghttp.WithEndpointURL(logs.url))
	}
	if err := errors.Join(tracesErr, metricsErr, logsErr); err != nil {
		return telemetry.Exporter{}, err
	}
	return e, nil
}

// target is where a signal goes. The zero value is nowhere.
type target struct {
	url  string
	grpc bool
}

func (t target) unreachable(ctx context.Context) bool {
	return t.url == "" || telemetry.NothingListens(ctx, t.url)
}

func targetOf(getenv func(string) string, signal string) (target, error) {
	const prefix = "OTEL_EXPORTER_OTLP_"
	own, shared := getenv(prefix+signal+"_ENDPOINT"), getenv(prefix+"ENDPOINT")
	exporters := strings.ToLower(getenv("OTEL_" + signal + "_EXPORTER"))
	if !strings.Contains(exporters, "otlp") && (exporters != "" || own == "" && shared == "") {
		return target{}, nil
	}
	var t target
	switch strings.ToLower(cmp.Or(getenv(prefix+signal+"_PROTOCOL"), getenv(prefix+"PROTOCOL"))) {
	case "grpc":
		t = target{url: cmp.Or(own, shared, "http://localhost:4317"), grpc: true}
	case "", "http/protobuf":
		t.url = cmp.Or(own, strings.TrimRight(cmp.Or(shared, "http://localhost:4318"), "/")+"/v1/"+strings.ToLower(signal))
	default:
		return target{}, fmt.Errorf("%[1]sPROTOCOL and %[1]s%[2]s_PROTOCOL must be grpc or http/protobuf", prefix, signal)
	}
	if parsed, err := url.Parse(t.url); err != nil || parsed.Host == "" ||
		parsed.Scheme != "http" && parsed.Scheme != "https" {
		return target{}, fmt.Errorf(
			"%[1]sENDPOINT and %[1]s%[2]s_ENDPOINT must be URLs that start with http:// or https://", prefix, signal)
	}
	return t, nil
}

type dependencies struct {
	dig.In
	Getenv argparse.Getenv `optional:"true"`
}

// Provide adds the exporter to those of [telemetry.Provide].
func Provide(c *dig.Container) error {
	return c.Provide(func(in dependencies) (telemetry.Exporter, error) {
		return New(context.Background(), in.Getenv)
	}, dig.Group(telemetry.Group))
}
