package flow_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queuetest"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

const process = queue.Kind[int]("process")

func nothing(context.Context) error { return nil }

// runOne runs one flow until it is idle, and returns its job.
func runOne(t *testing.T, cfg queue.Config, handler func(context.Context) error) *queue.Job {
	b := queuetest.New(t, queuetest.Config{Queue: cfg})
	process.Handle(b.Worker, func(ctx context.Context, _ int) error { return handler(ctx) })
	receipt, err := process.Enqueue(t.Context(), b.Queue, 0, queue.MaxAttempts(1))
	require.NoError(t, err)
	b.RunUntilIdle()
	return b.Job(receipt.ID)
}

func TestCallsOutsideAHandlerAreErrors(t *testing.T) {
	require.ErrorContains(t, flow.Do(t.Context(), "a", nothing), "Do needs the context of a queue handler")
	require.ErrorContains(t, flow.Sleep(t.Context(), "a", time.Hour), "Sleep needs the context of a queue handler")
	assert.Empty(t, flow.Key(t.Context()))
}

func TestAResultOverItsBoundFailsItsStep(t *testing.T) {
	job := runOne(t, queue.Config{MaxPayload: 100}, func(ctx context.Context) error {
		_, err := flow.Step(ctx, "big", func(context.Context) (string, error) { return strings.Repeat("x", 100), nil })
		assert.ErrorIs(t, err, queue.ErrTooLarge)
		return err
	})
	assert.Contains(t, job.LastError(), `step "big" failed: the result is too large: 102 bytes, and the limit is 100`)
}

func TestStepsAreBounded(t *testing.T) {
	job := runOne(t, queue.Config{}, func(ctx context.Context) error {
		const lanes = 500
		var group sync.WaitGroup
		for lane := range lanes {
			group.Go(func() {
				for i := lane; i < flow.MaxSteps; i += lanes {
					assert.NoError(t, flow.Do(ctx, strconv.Itoa(i), nothing))
				}
			})
		}
		group.Wait()
		return flow.Do(ctx, "one more", nothing)
	})
	assert.Contains(t, job.LastError(), `step "one more": a flow of more than 10000 steps is too large`)
	assert.Len(t, job.Flow.Steps, flow.MaxSteps)
}

func TestWaitingSignalsAreBounded(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{Queue: queue.Config{MaxPayload: 100}})
	receipt, err := process.Enqueue(t.Context(), b.Queue, 0)
	require.NoError(t, err)
	require.ErrorIs(t, flow.Signal(t.Context(), b.Queue, receipt.ID, "go", strings.Repeat("x", 100)), queue.ErrTooLarge)
	for i := range flow.MaxSignals {
		require.NoError(t, flow.Signal(t.Context(), b.Queue, receipt.ID, "go", i))
	}
	assert.ErrorIs(t, flow.Signal(t.Context(), b.Queue, receipt.ID, "go", 0), flow.ErrTooManySignals)
}

// meteredStore adds up what passes through it, apart from a worker's exchanges and upkeep.
type meteredStore struct {
	queue.Store
	mu   sync.Mutex
	cost cost
}

type cost struct{ calls, rows, bytes int }

func (s *meteredStore) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	if len(change.Records) > 0 && change.Records[0].Type == "detail" {
		s.mu.Lock()
		s.cost.calls++
		s.cost.rows += len(change.Records) + len(change.Updates) + len(change.Pins)
		s.cost.bytes += len(change.Records[0].Data)
		s.mu.Unlock()
	}
	return s.Store.Write(ctx, prefix, change)
}

func (s *meteredStore) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	if len(query.Jobs) > 0 || len(query.Ranges) > 0 && query.Ranges[0].Type == "detail" {
		s.mu.Lock()
		s.cost.calls++
		s.mu.Unlock()
	}
	return s.Store.Read(ctx, prefix, query)
}

func (s *meteredStore) take() (spent cost) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spent, s.cost = s.cost, cost{}
	return spent
}

func TestTheThousandthStepCostsWhatTheFirstDid(t *testing.T) {
	store := &meteredStore{Store: queuetest.New(t, queuetest.Config{}).Store}
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	var costs []cost
	process.Handle(worker, func(ctx context.Context, _ int) (err error) {
		for i := 0; i < 1000 && err == nil; i++ {
			err = flow.Do(ctx, strconv.Itoa(1000+i), nothing)
			costs = append(costs, store.take())
		}
		return err
	})
	_, err = process.Enqueue(t.Context(), q, 0)
	require.NoError(t, err)
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)

	require.Len(t, costs, 1000)
	first, last := costs[0], costs[999]
	assert.Equal(t, []int{1, 2, 1, 2}, []int{first.calls, first.rows, last.calls, last.rows})
	assert.InDelta(t, first.bytes, last.bytes, 20) // Its numbers have more digits.
}

func TestEachStepIsASpanAndKeepsNoSecret(t *testing.T) {
	recorder, secrets := tracetest.NewSpanRecorder(), new(redact.Secrets)
	secrets.Add("hunter2")
	telemetry := work.Telemetry{Traces: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)), Secrets: secrets}
	job := runOne(t, queue.Config{Telemetry: telemetry}, func(ctx context.Context) error {
		if err := errors.Join(flow.Do(ctx, "charge", nothing), flow.Sleep(ctx, "rest", 0)); err != nil {
			return err
		}
		flow.Undo(ctx, "refund", nothing)
		return flow.Do(ctx, "activate", func(context.Context) error { panic("wrong password hunter2") })
	})
	assert.Equal(t, "panic: wrong password ***", job.Flow.Steps[3].Error)
	assert.NotEmpty(t, job.Errors[0].Stack)

	var names []string
	spans := recorder.Ended()
	for _, span := range spans {
		names = append(names, span.Name())
		assert.NotContains(t, span.Status().Description, "hunter2")
	}
	require.Equal(t, []string{
		"step charge", "sleep rest", "step activate", "queue process", "undo refund", "queue process",
	}, names)
	assert.Equal(t, spans[3].SpanContext().SpanID(), spans[0].Parent().SpanID())
	assert.Equal(t, codes.Error, spans[2].Status().Code)
}

func TestAWrongSignalFailsTheJobAndNamesTheWayOut(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	var deeds []string
	deed := func(name string) func(context.Context) error {
		return func(context.Context) error {
			deeds = append(deeds, name)
			return nil
		}
	}
	process.Handle(b.Worker, func(ctx context.Context, _ int) error {
		if err := flow.Do(ctx, "reserve", deed("reserved")); err != nil {
			return err
		}
		flow.Undo(ctx, "release", deed("released"))
		_, err := flow.Receive[struct{ Approved bool }](ctx, "first answer", "decided", 0)
		return err
	})
	receipt, err := process.Enqueue(t.Context(), b.Queue, 0)
	require.NoError(t, err)
	id := receipt.ID
	b.RunUntilIdle()
	require.NoError(t, flow.Signal(t.Context(), b.Queue, id, "decided", "yes"))
	b.RunUntilIdle()
	require.Equal(t, queue.Failed, b.Job(id).State)
	assert.Regexp(t, `(?s)the signal "decided" does not decode.*retry-from `+id.String()+` 'first answer'.*signal `+id.String()+` decided`,
		b.Job(id).LastError())

	require.NoError(t, b.Queue.RetryFrom(t.Context(), id, "first answer"))
	require.NoError(t, flow.Signal(t.Context(), b.Queue, id, "decided", map[string]bool{"Approved": true}))
	b.RunUntilIdle()
	assert.Equal(t, queue.Succeeded, b.Job(id).State)
	assert.Equal(t, []string{"reserved", "released", "reserved"}, deeds)
}

func TestADeploymentThatChangesASignalsTypeCanBeRolledBack(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	changed := false
	process.Handle(b.Worker, func(ctx context.Context, _ int) (err error) {
		if changed {
			_, err = flow.Wait[int](ctx, "decided", 0)
		} else {
			_, err = flow.Wait[string](ctx, "decided", 0)
		}
		if err != nil {
			return err
		}
		return flow.Sleep(ctx, "rest", time.Hour)
	})
	receipt, err := process.Enqueue(t.Context(), b.Queue, 0)
	require.NoError(t, err)
	require.NoError(t, flow.Signal(t.Context(), b.Queue, receipt.ID, "decided", "yes"))
	b.RunUntilIdle()
	changed = true
	b.Advance(time.Hour + time.Second)
	require.Equal(t, queue.Scheduled, b.Job(receipt.ID).State)
	assert.Contains(t, b.Job(receipt.ID).LastError(), "jobmill jobs cancel "+receipt.ID.String())
	changed = false
	b.Advance(time.Hour)
	assert.Equal(t, queue.Succeeded, b.Job(receipt.ID).State)
}
