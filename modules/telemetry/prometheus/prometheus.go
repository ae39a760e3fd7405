// Package prometheus serves a job's metrics, and the Go runtime's, in Prometheus's format.
package prometheus

import (
	"strings"

	client "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	bridge "go.opentelemetry.io/otel/exporters/prometheus"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/telemetry"
)

// New returns an exporter with a registry of its own. The job's dimensions label every metric;
// OpenTelemetry's own resource attributes, whose names have dots, are only in target_info.
func New() (telemetry.Exporter, error) {
	registry := client.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := bridge.New(bridge.WithRegisterer(registry), bridge.WithoutScopeInfo(),
		bridge.WithResourceAsConstantLabels(func(attr attribute.KeyValue) bool {
			return !strings.Contains(string(attr.Key), ".")
		}))
	if err != nil {
		return telemetry.Exporter{}, err
	}
	return telemetry.Exporter{
		Name: "prometheus", Reader: reader, Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}, nil
}

// Provide adds the exporter, which is on when -HealthAddress is given. It needs [telemetry.Provide].
func Provide(c *dig.Container) error {
	return c.Provide(func(args telemetry.Arguments) (telemetry.Exporter, error) {
		if args.HealthAddress == "" {
			return telemetry.Exporter{}, nil
		}
		return New()
	}, dig.Group(telemetry.Group))
}
