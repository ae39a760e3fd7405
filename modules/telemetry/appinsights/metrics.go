package appinsights

import (
	"context"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

type metricExporter struct{ *sender }

// point is a measurement or, with a count, an aggregate whose value is the sum.
type point struct {
	Name  string   `json:"name"`
	Kind  int      `json:"kind"`
	Value float64  `json:"value"`
	Count uint64   `json:"count,omitempty"`
	Min   *float64 `json:"min,omitempty"`
	Max   *float64 `json:"max,omitempty"`
}

// Temporality is delta for counts, since the service adds up what it is sent.
func (metricExporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return sdkmetric.DeltaTemporalitySelector(kind)
}

func (metricExporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(kind)
}

type addPoint func(at time.Time, attrs attribute.Set, p point)

func (e metricExporter) Export(ctx context.Context, all *metricdata.ResourceMetrics) error {
	var items []envelope
	for _, scope := range all.ScopeMetrics {
		for _, metric := range scope.Metrics {
			add := func(at time.Time, attrs attribute.Set, p point) {
				p.Name = metric.Name
				if !math.IsNaN(p.Value) && !math.IsInf(p.Value, 0) { // JSON has neither.
					items = append(items, newEnvelope("Metric", at, all.Resource, attrs.ToSlice(),
						fields{"metrics": []point{p}}))
				}
			}
			addPoints[int64](metric.Data, add)
			addPoints[float64](metric.Data, add)
		}
	}
	return e.send(ctx, items)
}

func addPoints[N int64 | float64](data metricdata.Aggregation, add addPoint) {
	var plain []metricdata.DataPoint[N]
	switch data := data.(type) {
	case metricdata.Gauge[N]:
		plain = data.DataPoints
	case metricdata.Sum[N]:
		plain = data.DataPoints
	case metricdata.Histogram[N]:
		for _, p := range data.DataPoints {
			add(p.Time, p.Attributes, point{
				Kind: 1, Value: float64(p.Sum), Count: p.Count, Min: extreme(p.Min), Max: extreme(p.Max),
			})
		}
	}
	for _, p := range plain {
		add(p.Time, p.Attributes, point{Value: float64(p.Value)})
	}
}

func extreme[N int64 | float64](e metricdata.Extrema[N]) *float64 {
	if value, ok := e.Value(); ok {
		return new(float64(value))
	}
	return nil
}
