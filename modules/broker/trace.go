package broker

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/work"
)

// These are the properties that carry a trace. Azure's SDKs for .NET put the same text in the first two.
const (
	diagnosticID = "Diagnostic-Id"
	traceParent  = "traceparent"
	traceState   = "tracestate"
)

// TraceOf returns the sender's span that a message's properties name. It is not valid if they name none.
func TraceOf(properties map[string]any) trace.SpanContext {
	text := func(name string) string {
		value, _ := properties[name].(string)
		return value
	}
	parent := cmp.Or(text(traceParent), text(diagnosticID))
	if parent == "" {
		return trace.SpanContext{}
	}
	carrier := propagation.MapCarrier{traceParent: parent, traceState: text(traceState)}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// ContinueTrace returns a context whose spans continue the trace that a message's properties name, if any.
func ContinueTrace(ctx context.Context, properties map[string]any) context.Context {
	if sender := TraceOf(properties); sender.IsValid() {
		return trace.ContextWithRemoteSpanContext(ctx, sender)
	}
	return ctx
}

// addTrace names the span of ctx, if any, in properties.
func addTrace(ctx context.Context, properties map[string]any) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	for name, value := range carrier {
		properties[name] = value
	}
	if parent := carrier[traceParent]; parent != "" {
		properties[diagnosticID] = parent
	}
}

// traceSend calls send within a producer's span, if there are traces.
func traceSend(ctx context.Context, telemetry work.Telemetry, entity string, send func(context.Context) error) error {
	if telemetry.Traces == nil {
		return send(ctx)
	}
	ctx, span := telemetry.Traces.Tracer(work.Scope).Start(ctx, "send "+entity,
		trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(attribute.String("messaging.destination.name", entity)))
	defer span.End()
	err := send(ctx)
	if err != nil {
		span.SetStatus(codes.Error, telemetry.ErrorText(err))
	}
	return err
}
