package worker

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

// MetaOf returns the meta that lets a job's span continue the trace of ctx. It is nil if there is no trace.
func MetaOf(ctx context.Context) []byte {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return rules.Meta{Trace: carrier}.Encode()
}

func continueTrace(ctx context.Context, meta rules.Meta) context.Context {
	if meta.Trace == nil {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(meta.Trace))
}

// Metrics holds a worker's own instruments. Package work records durations and outcomes. The zero value records nothing.
type Metrics struct {
	wait    metric.Float64Histogram
	skipped metric.Int64Counter
}

// NewMetrics makes the instruments.
func NewMetrics(meter metric.Meter) (Metrics, error) {
	wait, waitErr := meter.Float64Histogram("jobmill.queue.wait",
		metric.WithUnit("s"), metric.WithDescription("How long jobs were ready before they started."), work.DurationBuckets())
	skipped, skippedErr := meter.Int64Counter("jobmill.queue.ticks_skipped",
		metric.WithUnit("{tick}"), metric.WithDescription("Ticks of recurring jobs that made no job."))
	return Metrics{wait: wait, skipped: skipped}, errors.Join(waitErr, skippedErr)
}

// QueueAttribute labels a measurement with a queue, whose name follows its prefix and a dot.
func QueueAttribute(prefix, queue string) attribute.KeyValue {
	if prefix != "" {
		queue = prefix + "." + queue
	}
	return attribute.String("jobmill.queue", queue)
}

func (m Metrics) recordWait(ctx context.Context, prefix string, claim *rules.Claim) {
	if m.wait != nil {
		labels := metric.WithAttributes(QueueAttribute(prefix, claim.Queue), attribute.String("jobmill.handler", claim.Kind))
		m.wait.Record(ctx, claim.Waited().Seconds(), labels)
	}
}

func (m Metrics) recordSkipped(ctx context.Context, name, reason string, ticks int) {
	if m.skipped != nil {
		labels := metric.WithAttributes(attribute.String("jobmill.recurring", name), attribute.String("jobmill.reason", reason))
		m.skipped.Add(ctx, int64(ticks), labels)
	}
}
