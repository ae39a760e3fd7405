package appinsights

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"

	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work/redact"
)

type logExporter struct{ *sender }

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	items := make([]envelope, len(records))
	for i := range records {
		items[i] = fromRecord(&records[i])
	}
	return e.send(ctx, items)
}

func fromRecord(record *sdklog.Record) envelope {
	var attrs []attribute.KeyValue
	exitCode := ""
	for attr := range record.WalkAttributes {
		attrs = append(attrs, attr)
		if attr.Key == telemetry.JobLoopExitCode {
			exitCode = attr.Value.String()
		}
	}
	message := record.Body().String()
	if message == telemetry.HeartbeatMessage && exitCode != "" {
		// As in .NET, the value counts the heartbeat's unhealthy properties.
		state := point{Name: "HeartbeatState"}
		if exitCode != "0" {
			state.Value = 1
		}
		e := newEnvelope("Metric", record.Timestamp(), record.Resource(), attrs, fields{"metrics": []point{state}})
		e.Tags["ai.operation.syntheticSource"] = state.Name
		return e
	}
	// The service's levels run from Verbose (0) to Critical (4); OpenTelemetry has four steps to each.
	level := min(max(int(record.Severity()-log.SeverityDebug)/4, 0), 4)
	return newEnvelope("Message", record.Timestamp(), record.Resource(), attrs,
		fields{"message": redact.Cut(cmp.Or(message, "n/a"), maxMessage), "severityLevel": level}).within(record.TraceID(), record.SpanID())
}
