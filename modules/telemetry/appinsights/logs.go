package appinsights

import (
	"cmp"
	"context"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"

	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work/redact"
)

type logExporter struct{ *sender }

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	items := make([]envelope, 0, len(records))
	for i := range records {
		entry := newLogEntry(&records[i])
		switch {
		case entry.message == telemetry.HeartbeatMessage && entry.text[telemetry.JobLoopExitCode] != "":
			items = append(items, entry.heartbeat(e.heartbeats.Add(1)-1))
		case entry.Severity() >= log.SeverityError && entry.errorText() != "":
			items = append(items, entry.trace(), entry.exception())
		default:
			items = append(items, entry.trace())
		}
	}
	return e.send(ctx, items)
}

// logEntry is a log record, taken apart.
type logEntry struct {
	*sdklog.Record
	message string
	attrs   []attribute.KeyValue
	text    map[attribute.Key]string
}

func newLogEntry(record *sdklog.Record) logEntry {
	entry := logEntry{Record: record, message: cmp.Or(record.Body().String(), "n/a"), text: map[attribute.Key]string{}}
	for attr := range record.WalkAttributes {
		entry.attrs = append(entry.attrs, attr)
		entry.text[attr.Key] = attr.Value.String()
	}
	return entry
}

func (l logEntry) errorText() string { return cmp.Or(l.text["error"], l.text["err"]) }

// OpenTelemetry has four severities for each of the service's levels, of which Critical is the highest.
const severitiesPerLevel, criticalLevel = 4, 4

// level is from Verbose (0) to Critical (4). OpenTelemetry has four steps to each.
func (l logEntry) level() int {
	return min(max(int(l.Severity()-log.SeverityDebug)/severitiesPerLevel, 0), criticalLevel)
}

func (l logEntry) envelope(kind string, base fields) envelope {
	return newEnvelope(kind, l.Timestamp(), l.Resource(), l.attrs, base).within(l.TraceID(), l.SpanID())
}

func (l logEntry) trace() envelope {
	return l.envelope("Message", fields{"message": redact.Cut(l.message, maxMessage), "severityLevel": l.level()})
}

// exception is the entry for the Failures view. A logged error has no type, so the log's message stands in for one.
func (l logEntry) exception() envelope {
	details := fields{
		"typeName": redact.Cut(l.message, maxName), "message": redact.Cut(l.errorText(), maxMessage), "hasFullStack": false,
	}
	if stack := l.text["stack"]; stack != "" {
		details["stack"], details["hasFullStack"] = redact.Cut(stack, maxMessage), len(stack) <= maxMessage
	}
	problem := l.message
	if handler := l.text["handler"]; handler != "" {
		problem += " at " + handler
	}
	return l.envelope("Exception", fields{
		"exceptions": []fields{details}, "severityLevel": l.level(), "problemId": redact.Cut(problem, maxName),
	})
}

// heartbeat has the shape of .NET's: a numbered aggregate of one, whose value counts the unhealthy properties.
func (l logEntry) heartbeat(number int64) envelope {
	state := point{Name: "HeartbeatState", Kind: 1, Count: 1}
	if l.text[telemetry.JobLoopExitCode] != "0" {
		state.Value++
	}
	if l.text[telemetry.FailingServices] != "" {
		state.Value++
	}
	e := l.envelope("Metric", fields{"metrics": []point{state}})
	e.Tags["ai.operation.syntheticSource"] = state.Name
	e.Sequence = strconv.FormatInt(number, 10)
	return e
}
