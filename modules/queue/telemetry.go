package queue

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work"
)

// metrics holds the queue's own instruments. With no provider, all are nil.
type metrics struct {
	meter  metric.Meter
	worker worker.Metrics
	depth  metric.Int64ObservableGauge
	age    metric.Float64ObservableGauge
}

func newMetrics(provider metric.MeterProvider) (m metrics, _ error) {
	if provider == nil {
		return m, nil
	}
	var errs [3]error
	m.meter = provider.Meter(work.Scope)
	m.worker, errs[0] = worker.NewMetrics(m.meter)
	m.depth, errs[1] = m.meter.Int64ObservableGauge("jobmill.queue.jobs",
		metric.WithUnit("{job}"),
		metric.WithDescription("Stored jobs, by queue, kind and state. Every node reports the same total."))
	m.age, errs[2] = m.meter.Float64ObservableGauge("jobmill.queue.oldest_age",
		metric.WithUnit("s"), metric.WithDescription("How long the oldest ready job has been ready."))
	return m, errors.Join(errs[:]...)
}

// observeDepth reports the queues' depths until the returned function is called.
func (q *Queue) observeDepth() (stop func()) {
	m := q.metrics
	if m.meter == nil {
		return func() {}
	}
	registration, err := m.meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		streams, err := q.Streams(ctx)
		if err != nil { // Returning it would drop the process's other metrics with it.
			q.log.Debug("the queues' depths were not measured", q.cfg.Telemetry.ErrorAttr(err))
		}
		for _, stream := range streams {
			name, kind := worker.QueueAttribute(q.cfg.Prefix, stream.Queue), kindAttribute(stream.Kind)
			observer.ObserveFloat64(m.age, stream.OldestAge.Seconds(), metric.WithAttributes(name, kind))
			for state, jobs := range stream.Counts {
				labels := metric.WithAttributes(name, kind, attribute.String("jobmill.state", state.String()))
				observer.ObserveInt64(m.depth, int64(jobs), labels)
			}
		}
		return nil
	}, m.depth, m.age)
	if err != nil {
		q.log.Warn("the queues' depths will not be measured", q.cfg.Telemetry.ErrorAttr(err))
		return func() {}
	}
	return func() { _ = registration.Unregister() }
}

// kindAttribute labels a measurement with a kind. It is the label under which every trigger reports its handlers'
// run times and outcomes, so that one query can join those with the queue's depths.
func kindAttribute(kind string) attribute.KeyValue { return attribute.String("jobmill.handler", kind) }
