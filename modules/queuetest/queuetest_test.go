package queuetest_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const SignUp, Remind = queue.Kind[string]("sign-up"), queue.Kind[string]("remind")

func TestAReminderFollowsASignUp(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	SignUp.Handle(b.Worker, func(ctx context.Context, user string) error {
		_, err := Remind.Enqueue(ctx, b.Queue, user, queue.After(24*time.Hour))
		return err
	})
	Remind.Handle(b.Worker, func(context.Context, string) error { return nil })

	_, err := SignUp.Enqueue(t.Context(), b.Queue, "ada")
	require.NoError(t, err)
	b.RunUntilIdle()
	assert.Equal(t, []string{"ada"}, queuetest.Enqueued(b, Remind, queue.Scheduled))
	b.Advance(24 * time.Hour)
	assert.Equal(t, []string{"ada"}, queuetest.Enqueued(b, Remind, queue.Succeeded))
}

func TestTheDefaultAttemptsSpreadOverHours(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	Remind.Handle(b.Worker, func(context.Context, string) error { return errors.New("boom") })
	receipt, err := Remind.Enqueue(t.Context(), b.Queue, "ada")
	require.NoError(t, err)
	b.Advance(24 * time.Hour)
	job := b.Job(receipt.ID)
	assert.Equal(t, []any{queue.Failed, 10}, []any{job.State, len(job.Errors)})
	assert.InDelta(t, 2.5, job.At.Sub(job.CreatedAt).Hours(), .35)
}

func TestTheTraceContinuesAndMetricsAreReported(t *testing.T) {
	spans, metrics := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	b := queuetest.New(t, queuetest.Config{Queue: queue.Config{
		Telemetry: work.Telemetry{Traces: traces, Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))},
	}})
	ctx, request := traces.Tracer("test").Start(t.Context(), "request")
	_, err := Remind.EnqueueMany(ctx, b.Queue, []string{"first", "second"})
	require.NoError(t, err)
	require.NoError(t, SignUp.Recur(ctx, b.Queue, "beat", queue.Recurrence{
		Cron: "@every 1m", CatchUp: queue.NoCatchUp,
	}, ""))
	b.Skip(3 * time.Minute)

	var collected metricdata.ResourceMetrics
	Remind.Handle(b.Worker, func(ctx context.Context, _ string) error { return metrics.Collect(ctx, &collected) })
	b.RunUntilIdle()

	require.Len(t, spans.Ended(), 2)
	assert.Equal(t, request.SpanContext().SpanID(), spans.Ended()[0].Parent().SpanID())
	assert.Equal(t, request.SpanContext().TraceID(), spans.Ended()[0].SpanContext().TraceID())
	byName := map[string]metricdata.Aggregation{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		byName[m.Name] = m.Data
	}
	assert.InDelta(t, 360, byName["jobmill.queue.wait"].(metricdata.Histogram[float64]).DataPoints[0].Sum, .001)
	assert.EqualValues(t, 1, byName["jobmill.handler.duration"].(metricdata.Histogram[float64]).DataPoints[0].Count)
	assert.EqualValues(t, 3, byName["jobmill.queue.ticks_skipped"].(metricdata.Sum[int64]).DataPoints[0].Value)
	depths := map[string]int64{}
	for _, point := range byName["jobmill.queue.jobs"].(metricdata.Gauge[int64]).DataPoints {
		if state, _ := point.Attributes.Value("jobmill.state"); point.Value > 0 {
			kind, _ := point.Attributes.Value("jobmill.handler")
			depths[kind.AsString()+" "+state.AsString()] = point.Value
		}
	}
	assert.Equal(t, map[string]int64{string(Remind) + " running": 1, string(Remind) + " succeeded": 1}, depths)
}

func TestTheFileStopsGrowingUnderSteadyLoad(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{Worker: queue.WorkerConfig{Slots: 50}})
	ctx := t.Context()
	require.NoError(t, errors.Join(
		b.Queue.SetRetention(ctx, queue.Succeeded, time.Hour), b.Queue.SetRetention(ctx, queue.Failed, time.Hour),
		b.Queue.SetLimit(ctx, queue.Scope{Group: "user"}, queue.Limit{Concurrency: 1, Rate: 9, Per: time.Minute}),
	))
	SignUp.Handle(b.Worker, func(ctx context.Context, user string) error {
		queue.Log(ctx).Info(user)
		return queue.SetResult(ctx, user)
	})
	Remind.Handle(b.Worker, func(context.Context, string) error { return work.Permanent(errors.New("boom")) })

	sizeAfter := func(rounds int) int64 {
		for range rounds {
			batch := SignUp.Batch(queue.OnEnd, "")
			specs := []queue.Spec{batch}
			for range 20 {
				key := queue.NewID().String()
				parent := SignUp.Job(strings.Repeat("x", 1000), queue.Unique(key), queue.LimitKey("user", key),
					queue.InBatch(batch.ID()))
				specs = append(specs, parent, Remind.Job("", queue.WaitFor(queue.OnSuccess, parent.ID())))
			}
			_, err := b.Queue.Enqueue(ctx, specs...)
			require.NoError(t, err)
			b.Advance(time.Hour + time.Minute)
		}
		_, err := b.Store.DB().Exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
		require.NoError(t, err)
		info, err := os.Stat(b.Store.Path())
		require.NoError(t, err)
		return info.Size()
	}
	assert.InEpsilon(t, sizeAfter(3), sizeAfter(12), .05)

	rows, err := b.Store.DB().Query(`SELECT name FROM sqlite_schema WHERE type = 'table'`)
	require.NoError(t, err)
	defer rows.Close()
	var filled []string
	for rows.Next() {
		var table string
		var count int
		require.NoError(t, rows.Scan(&table))
		require.NoError(t, b.Store.DB().QueryRow(`SELECT count(*) FROM `+table).Scan(&count))
		if count > 0 {
			filled = append(filled, strings.TrimPrefix(table, "jobmill_"))
		}
	}
	require.NoError(t, rows.Err())
	assert.ElementsMatch(t, []string{"schema", "tally", "record"}, filled, "nothing of a purged job is left")
	var records int
	require.NoError(t,
		b.Store.DB().QueryRow(`SELECT count(*) FROM jobmill_record WHERE type NOT IN ('setting', 'upkeep')`).Scan(&records))
	assert.Equal(t, 1, records, "only the record of the group's limit")
}

func TestAReaderServesListsAndThePrimaryAllElse(t *testing.T) {
	replica := queuetest.New(t, queuetest.Config{}) // Another file shows which store answers.
	_, err := Remind.Enqueue(t.Context(), replica.Queue, "on the replica")
	require.NoError(t, err)
	reader, err := sqlitestore.Open(t.Context(), replica.Store.Path(), sqlitestore.ReadOnly())
	require.NoError(t, err)
	defer reader.Close()

	b := queuetest.New(t, queuetest.Config{Queue: queue.Config{Reader: reader}})
	receipts, err := Remind.EnqueueMany(t.Context(), b.Queue, []string{"a", "b"})
	require.NoError(t, err)
	assert.Equal(t, []string{"on the replica"}, queuetest.Enqueued(b, Remind))
	changed, err := b.Queue.ApplyAll(t.Context(), queue.Cancel, queue.Filter{})
	require.NoError(t, err)
	assert.Equal(t, 2, changed)
	assert.Equal(t, queue.Cancelled, b.Job(receipts[0].ID).State)

	misused, err := queue.New(reader, queue.Config{})
	require.NoError(t, err)
	_, err = Remind.Enqueue(t.Context(), misused, "")
	require.ErrorContains(t, err, "read-only")
}
