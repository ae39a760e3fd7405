package sqlfactory

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// observer makes a span and a duration of each command. A command's text and parameters may hold
// anything, so they are left out.
type observer struct {
	telemetry work.Telemetry
	tracer    trace.Tracer
	duration  metric.Float64Histogram
}

func newObserver(t work.Telemetry) (*observer, error) {
	t = t.Or(work.Telemetry{Traces: tracenoop.NewTracerProvider(), Metrics: metricnoop.NewMeterProvider()})
	duration, err := t.Metrics.Meter(work.Scope).Float64Histogram("db.client.operation.duration",
		metric.WithUnit("s"), metric.WithDescription("How long SQL commands took to answer."), work.DurationBuckets())
	if err != nil {
		return nil, fmt.Errorf("sqlfactory: create the metrics: %w", err)
	}
	return &observer{t, t.Traces.Tracer(work.Scope), duration}, nil
}

type observedStmt struct {
	*mssql.Stmt
	conn *Conn
}

func (s observedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return observe(ctx, s.conn, "exec", args, s.Stmt.ExecContext)
}

func (s observedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return observe(ctx, s.conn, "query", args, s.Stmt.QueryContext)
}

func observe[T any](
	ctx context.Context, conn *Conn, operation string, args []driver.NamedValue,
	run func(context.Context, []driver.NamedValue) (T, error),
) (T, error) {
	const maxErrorText = 4 << 10
	o, target := conn.connector.observer, &conn.options.driver
	labels := []attribute.KeyValue{
		attribute.String("db.system.name", "microsoft.sql_server"), attribute.String("db.operation.name", operation),
		attribute.String("db.namespace", o.telemetry.Secrets.Mask(target.Database)),
		attribute.String("server.address", o.telemetry.Secrets.Mask(target.Host)),
	}
	ctx, span := o.tracer.Start(ctx, operation+" "+conn.connector.cfg.Name, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(labels...))
	defer span.End()
	started := time.Now()
	result, err := run(ctx, args)
	if err != nil {
		span.SetStatus(codes.Error, redact.Cut(o.telemetry.ErrorText(err), maxErrorText))
		labels = append(labels, attribute.String("error.type", fmt.Sprintf("%T", err)))
	}
	o.duration.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(labels...))
	return result, err
}
