package queue

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/work"
)

// meta is what travels with a job besides its payload.
type meta struct {
	Trace     propagation.MapCarrier `json:"trace,omitempty"`
	Recurring string                 `json:"recurring,omitempty"`
	Tick      time.Time              `json:"tick,omitzero"`
}

func metaOf(ctx context.Context) (m meta) {
	if trace.SpanContextFromContext(ctx).IsValid() {
		m.Trace = propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, m.Trace)
	}
	return m
}

func (m meta) encode() []byte {
	if m.Trace == nil && m.Recurring == "" {
		return nil
	}
	data, _ := json.Marshal(m) // Strings and a checked time always marshal.
	return data
}

func decodeMeta(data []byte) meta {
	if len(data) == 0 {
		return meta{}
	}
	var m meta
	_ = json.Unmarshal(data, &m) // A job runs even if its trace is unreadable.
	return m
}

func (m meta) continueTrace(ctx context.Context) context.Context {
	if m.Trace == nil {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, m.Trace)
}

// metrics holds the queue's own instruments; package work records durations and outcomes.
// With no provider, all are nil.
type metrics struct {
	meter   metric.Meter
	wait    metric.Float64Histogram
	skipped metric.Int64Counter
	depth   metric.Int64ObservableGauge
	age     metric.Float64ObservableGauge
}

func newMetrics(provider metric.MeterProvider) (m metrics, _ error) {
	if provider == nil {
		return m, nil
	}
	var errs [4]error
	m.meter = provider.Meter(work.Scope)
	m.wait, errs[0] = m.meter.Float64Histogram("jobmill.queue.wait",
		metric.WithUnit("s"), metric.WithDescription("How long jobs were ready before they started."), work.DurationBuckets())
	m.skipped, errs[1] = m.meter.Int64Counter("jobmill.queue.ticks_skipped",
		metric.WithUnit("{tick}"), metric.WithDescription("Ticks of recurring jobs that made no job."))
	m.depth, errs[2] = m.meter.Int64ObservableGauge("jobmill.queue.jobs",
		metric.WithUnit("{job}"), metric.WithDescription("Stored jobs, by queue and state. Every node reports the same total."))
	m.age, errs[3] = m.meter.Float64ObservableGauge("jobmill.queue.oldest_age",
		metric.WithUnit("s"), metric.WithDescription("How long the oldest ready job has been ready."))
	return m, errors.Join(errs[:]...)
}

func (m metrics) recordWait(ctx context.Context, prefix string, claim *Claim) {
	if m.wait != nil {
		m.wait.Record(ctx, claim.Waited.Seconds(),
			metric.WithAttributes(attribute.String("jobmill.queue", StoredQueue(prefix, claim.Queue)), attribute.String("jobmill.handler", claim.Kind)))
	}
}

func (m metrics) recordSkipped(ctx context.Context, name, reason string, ticks int) {
	if m.skipped != nil {
		m.skipped.Add(ctx, int64(ticks), metric.WithAttributes(attribute.String("jobmill.recurring", name), attribute.String("jobmill.reason", reason)))
	}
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
		statuses, err := q.Queues(ctx)
		if err != nil { // Returning it would drop the process's other metrics with it.
			q.log.Debug("the queues' depths were not measured", q.cfg.Telemetry.ErrorAttr(err))
		}
		for _, status := range statuses {
			name := attribute.String("jobmill.queue", StoredQueue(q.cfg.Prefix, status.Name))
			observer.ObserveFloat64(m.age, status.OldestAge.Seconds(), metric.WithAttributes(name))
			for state, jobs := range status.Counts {
				observer.ObserveInt64(m.depth, int64(jobs), metric.WithAttributes(name, attribute.String("jobmill.state", state.String())))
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
