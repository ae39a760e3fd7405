package work_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

var errBoom = errors.New("boom")

func newRunner(t *testing.T, policy work.Policy, handler work.Handler[int]) *work.Runner[int] {
	runner, err := work.NewRunner(handler, work.Config{
		Policy: policy, Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)},
	})
	require.NoError(t, err)
	return runner
}

func TestDecide(t *testing.T) {
	policy := work.Policy{MaxAttempts: 3, Backoff: work.Constant(time.Minute)}
	wrap := func(err error) error { return fmt.Errorf("context: %w", err) }
	for name, c := range map[string]struct {
		attempt int
		err     error
		verdict work.Verdict
		delay   time.Duration
	}{
		"nil":                   {1, nil, work.Succeeded, 0},
		"permanent nil":         {1, work.Permanent(nil), work.Succeeded, 0},
		"plain":                 {2, errBoom, work.Retry, time.Minute},
		"last attempt":          {3, errBoom, work.Failed, 0},
		"wrapped permanent":     {1, wrap(work.Permanent(errBoom)), work.Failed, 0},
		"wrapped snooze":        {3, wrap(work.Snooze(time.Hour)), work.Snoozed, time.Hour},
		"negative snooze":       {1, work.Snooze(-1), work.Snoozed, 0},
		"snooze then permanent": {1, errors.Join(work.Snooze(1), work.Permanent(errBoom)), work.Failed, 0},
	} {
		assert.Equal(t, work.Result{Verdict: c.verdict, Delay: c.delay, Err: c.err}, policy.Decide(c.attempt, c.err), name)
	}
}

func TestBackoffGrowsToItsCapWithJitter(t *testing.T) {
	for failures, full := range map[int]time.Duration{
		1: time.Second, 3: 4 * time.Second, 13: time.Hour, math.MaxInt: time.Hour,
	} {
		assert.Equal(t, full, work.Backoff{NoJitter: true}.Delay(failures))
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := work.Backoff{}.Delay(failures)
			seen[delay] = true
			require.InDelta(t, 0.9, delay.Seconds()/full.Seconds(), 0.1001)
		}
		assert.Greater(t, len(seen), 50)
	}
	assert.Equal(t, 5*time.Hour, work.Constant(5*time.Hour).Delay(9))
}

func TestBadConfigNamesTheField(t *testing.T) {
	for field, policy := range map[string]work.Policy{
		"Timeout": {Timeout: -1}, "MaxAttempts": {MaxAttempts: -1}, "Backoff.Initial": {Backoff: work.Backoff{Initial: -1}},
		"Backoff.Max": {Backoff: work.Backoff{Initial: 2, Max: 1}}, "Backoff.Factor": {Backoff: work.Backoff{Factor: .5}},
	} {
		_, err := work.NewRunner(func(context.Context, int) error { return nil }, work.Config{Policy: policy})
		require.ErrorContains(t, err, field+" is")
	}
	_, err := work.NewRunner[int](nil, work.Config{})
	require.ErrorContains(t, err, "handler is nil")
}

func TestDoRetriesAndASnoozeCostsNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts []int
		began := time.Now()
		result := newRunner(t, work.Policy{MaxAttempts: 3, Backoff: work.Constant(time.Minute)},
			func(ctx context.Context, _ int) error {
				attempts = append(attempts, work.Attempt(ctx))
				if len(attempts) == 2 {
					return work.Snooze(time.Hour)
				}
				return errBoom
			}).Do(t.Context(), 0)
		assert.Equal(t, work.Result{Verdict: work.Failed, Err: errBoom}, result)
		assert.Equal(t, []int{1, 2, 2, 3}, attempts)
		assert.Equal(t, 62*time.Minute, time.Since(began))
	})
}

func TestATimeoutIsAFailureAndAStopIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runner := newRunner(t, work.Policy{Timeout: time.Minute}, func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		})
		result := runner.Do(t.Context(), 0)
		assert.Equal(t, work.Failed, result.Verdict)
		require.ErrorIs(t, result.Err, work.ErrTimeout)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, work.Interrupted, runner.Do(ctx, 0).Verdict)
	})
}

func TestAPanicIsAnErrorWithItsStack(t *testing.T) {
	result := newRunner(t, work.Policy{MaxAttempts: 2}, func(context.Context, int) error { panic(errBoom) }).Attempt(
		t.Context(), 0, 1)
	assert.Equal(t, work.Retry, result.Verdict)
	require.ErrorIs(t, result.Err, errBoom)
	assert.Contains(t, work.Stack(result.Err), "TestAPanicIsAnErrorWithItsStack")
}

func TestGraceEndsAfterItsTimeOrAtTheCutoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for cutoffIn, want := range map[time.Duration]time.Duration{
			time.Hour: 30 * time.Second, 15 * time.Second: 15 * time.Second,
		} {
			began := time.Now()
			cutoff, cancelCutoff := context.WithTimeout(t.Context(), cutoffIn)
			ctx, cancel := context.WithTimeout(work.WithCutoff(t.Context(), cutoff), 10*time.Second)
			handlers, release := work.WithGrace(ctx, 20*time.Second)
			<-handlers.Done()
			assert.Equal(t, want, time.Since(began))
			require.ErrorIs(t, context.Cause(handlers), work.ErrShutdown)
			release()
			cancel()
			cancelCutoff()
		}
	})
}

func TestAnAttemptIsReportedWithoutItsSecrets(t *testing.T) {
	var logs bytes.Buffer
	spans, metrics, secrets := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader(), &redact.Secrets{}
	secrets.Add("hunter2")
	runner, err := work.NewRunner(func(context.Context, int) error { return errors.New("login hunter2 refused") },
		work.Config{
			Trigger: "cron", Name: "report",
			Describe: func(context.Context) []slog.Attr { return []slog.Attr{slog.Int("tick", 7)} },
			Telemetry: work.Telemetry{
				Logger: slog.New(slog.NewTextHandler(&logs, nil)), Secrets: secrets,
				Traces:  sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
				Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics)),
			},
		})
	require.NoError(t, err)
	runner.Do(t.Context(), 0)

	assert.Contains(t, logs.String(),
		`level=ERROR msg="handler failed" trigger=cron handler=report tick=7 attempt=1 error="login *** refused"`)
	require.Len(t, spans.Ended(), 1)
	assert.Equal(t, "cron report", spans.Ended()[0].Name())
	assert.Equal(t, "login *** refused", spans.Ended()[0].Status().Description)
	var collected metricdata.ResourceMetrics
	require.NoError(t, metrics.Collect(t.Context(), &collected))
	point := collected.ScopeMetrics[0].Metrics[0].Data.(metricdata.Histogram[float64]).DataPoints[0]
	outcome, _ := point.Attributes.Value("jobmill.outcome")
	assert.Equal(t, "failed", outcome.AsString())
	assert.EqualValues(t, 1, point.Count)
}

type brokenError struct{ text string }

func (e *brokenError) Error() string { return e.text }

func TestErrorTextSurvivesANilPointer(t *testing.T) {
	assert.Contains(t, work.Telemetry{}.ErrorText((*brokenError)(nil)), "a nil *work_test.brokenError")
}
