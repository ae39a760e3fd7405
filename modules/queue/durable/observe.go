package durable

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

func (r *Run) masked(text string) string { return r.e.Config().Telemetry.Secrets.Mask(text) }

// startSpan begins the span of a step, at the given time or now. Ending it records how the step then stands.
func (r *Run) startSpan(ctx context.Context, step *journal.Step, at time.Time) (_ context.Context, end func()) {
	traces := r.e.Config().Telemetry.Traces
	if traces == nil {
		return ctx, func() {}
	}
	name, failures := r.masked(step.Name), step.Failures
	ctx, span := traces.Tracer(work.Scope).Start(ctx, string(step.Kind)+" "+name, trace.WithTimestamp(at), trace.WithAttributes(
		attribute.String("jobmill.job", r.e.Claim().Job.String()), attribute.String("jobmill.step", name)))
	return ctx, func() {
		if step.Failures > failures || step.State == journal.Failed {
			span.SetStatus(codes.Error, step.Error)
		}
		span.End()
	}
}
