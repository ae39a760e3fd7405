package telemetry

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// spanExporter masks spans as they leave, which is off the job's path and covers any library's.
type spanExporter struct {
	sdktrace.SpanExporter
	failures *failureLog
	secrets  *redact.Secrets
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	masked := make([]sdktrace.ReadOnlySpan, len(spans))
	for i, span := range spans {
		masked[i] = maskedSpan{span, e.secrets}
	}
	return e.failures.absorb(func() error { return e.SpanExporter.ExportSpans(ctx, masked) })
}

func (e spanExporter) Shutdown(ctx context.Context) error {
	return e.failures.absorb(func() error { return e.SpanExporter.Shutdown(ctx) })
}

type maskedSpan struct {
	sdktrace.ReadOnlySpan
	secrets *redact.Secrets
}

func (s maskedSpan) Name() string { return s.secrets.Mask(s.ReadOnlySpan.Name()) }

func (s maskedSpan) Attributes() []attribute.KeyValue { return s.mask(s.ReadOnlySpan.Attributes()) }

func (s maskedSpan) Status() sdktrace.Status {
	status := s.ReadOnlySpan.Status()
	status.Description = s.secrets.Mask(status.Description)
	return status
}

func (s maskedSpan) Events() []sdktrace.Event {
	events := slices.Clone(s.ReadOnlySpan.Events())
	for i, event := range events {
		events[i].Name, events[i].Attributes = s.secrets.Mask(event.Name), s.mask(event.Attributes)
	}
	return events
}

func (s maskedSpan) Links() []sdktrace.Link {
	links := slices.Clone(s.ReadOnlySpan.Links())
	for i, link := range links {
		links[i].Attributes = s.mask(link.Attributes)
	}
	return links
}

func (s maskedSpan) mask(attrs []attribute.KeyValue) []attribute.KeyValue {
	attrs = slices.Clone(attrs)
	for i, attr := range attrs {
		text := attr.Value.String()
		if redact.IsSecretKey(string(attr.Key)) {
			attrs[i] = attr.Key.String(redact.Placeholder)
		} else if masked := s.secrets.Mask(text); masked != text {
			attrs[i] = attr.Key.String(masked)
		}
	}
	return attrs
}
