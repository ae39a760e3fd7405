package appinsights

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/work/redact"
)

type spanExporter struct{ *sender }

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	items := make([]envelope, len(spans))
	for i, span := range spans {
		items[i] = fromSpan(span)
	}
	return e.send(ctx, items)
}

func fromSpan(span sdktrace.ReadOnlySpan) envelope {
	attrs, text := span.Attributes(), map[attribute.Key]string{}
	for _, attr := range attrs {
		text[attr.Key] = attr.Value.String()
	}
	if problem := span.Status().Description; problem != "" {
		attrs = append([]attribute.KeyValue{attribute.String("error", problem)}, attrs...)
	}
	base := fields{
		"id": span.SpanContext().SpanID().String(), "name": redact.Cut(span.Name(), maxName),
		"duration": timeSpan(span.EndTime().Sub(span.StartTime())), "success": span.Status().Code != codes.Error,
	}
	code := cmp.Or(text["http.response.status_code"], text["db.response.status_code"], "0")
	kind := "Request"
	if span.SpanKind() == trace.SpanKindConsumer || span.SpanKind() == trace.SpanKindServer {
		base["responseCode"] = code
	} else {
		kind = "RemoteDependency"
		base["resultCode"], base["target"], base["type"] = code, text["server.address"], "InProc"
		base["data"] = redact.Cut(cmp.Or(text["url.full"], text["db.query.text"]), maxProperty)
		switch {
		case text["http.request.method"] != "":
			base["type"] = "HTTP"
		case cmp.Or(text["db.system.name"], text["db.system"], text["db.query.text"]) != "":
			base["type"] = "SQL"
		}
	}
	e := newEnvelope(kind, span.StartTime(), span.Resource(), attrs, base)
	if kind == "Request" {
		e.Tags["ai.operation.name"] = redact.Cut(span.Name(), maxName) // The Performance view groups by it.
	}
	return e.within(span.SpanContext().TraceID(), span.Parent().SpanID())
}

// timeSpan formats d as d.hh:mm:ss.fffffff.
func timeSpan(d time.Duration) string {
	d = max(d, 0)
	return fmt.Sprintf("%d.%02d:%02d:%02d.%07d", d/(24*time.Hour), d/time.Hour%24, d/time.Minute%60, d/time.Second%60,
		d%time.Second/100)
}
