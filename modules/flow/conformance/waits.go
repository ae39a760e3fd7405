package conformance

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func waitCases() []testCase {
	return []testCase{
		{"ASleepCountsFromWhenItIsReached", sleeping},
		{"AnOperatorCanWakeASleeper", waking},
		{"SwallowingTheSuspensionDoesNoHarm", swallowing},
		{"SignalsAreKeptInOrder", keptSignals},
		{"ASignalBeatsALateTimeout", lateTimeout},
		{"ASignalDuringSuspensionIsNotLost", signalWhileSuspending},
		{"ASignalThatRacesATimeoutIsDeliveredOrRefused", racingTimeouts},
		{"ASignalIsDeliveredOnce", repeatedSignal},
		{"ASignalStandsOrFallsWithItsTransaction", signalInTransaction},
		{"RefusedSignalsAreTypedErrors", refusedSignals},
	}
}

func sleeping(f *fixture) {
	mail := errBroken
	f.process = func(ctx context.Context, _ int) error {
		return inTurn(
			func() error { return flow.Do(ctx, "mail", f.noting("mail", mail), flow.Backoff(work.Constant(day))) },
			func() error { return flow.Sleep(ctx, "rest", 2*day) })
	}
	id := f.start()
	mail = nil
	f.pass(day)
	require.NoError(f, flow.Signal(f.ctx, f.q, id, "other", nil))
	f.pass(2*day - time.Hour)
	job := f.expect(id, queue.Scheduled)
	assert.Zero(f, job.Attempt)
	assert.Equal(f, []string{`the end of the sleep "rest"`}, job.Flow.WaitsFor())
	f.pass(time.Hour)
	f.expect(id, queue.Succeeded)
}

func waking(f *fixture) {
	f.process = func(ctx context.Context, _ int) error {
		return inTurn(
			func() error { return flow.Sleep(ctx, "first", day) },
			func() error { return flow.Sleep(ctx, "second", day) },
			func() error { return waitAndKeep(ctx, day) })
	}
	id := f.start()
	require.NoError(f, f.q.Wake(f.ctx, id))
	f.pass(0)
	require.NoError(f, f.q.RunNow(f.ctx, id))
	f.pass(0)
	require.ErrorIs(f, f.q.Wake(f.ctx, id), queue.ErrWrongState)
	assert.Equal(f, []string{`the signal "go"`}, f.expect(id, queue.Scheduled).Flow.WaitsFor())
}

func swallowing(f *fixture) {
	for _, ending := range []error{nil, work.Permanent(errBroken)} {
		f.process = func(ctx context.Context, _ int) error {
			_ = f.do(ctx, "mail")
			_ = flow.Sleep(ctx, "rest", day)
			_ = f.do(ctx, "charge")
			flow.Undo(ctx, "refund", f.noting("refund", nil))
			_ = flow.Sleep(ctx, "later", day)
			_, _ = flow.Start(ctx, "child", errand.Job(0))
			_ = queue.Complete(ctx, func(*sql.Tx) error { return f.noting("complete", nil)(ctx) })
			return ending
		}
		job := f.expect(f.start(queue.MaxAttempts(1)), queue.Scheduled)
		assert.Len(f, job.Flow.Steps, 2)
		assert.Empty(f, job.Errors)
		f.happened("mail")
	}
}

// waitAndKeep makes the signal "go" the job's result.
func waitAndKeep(ctx context.Context, timeout time.Duration) error {
	value, err := flow.Wait[int](ctx, "go", timeout)
	if err != nil {
		return err
	}
	return queue.SetResult(ctx, value)
}

// collect makes the first three signals "go" the job's result.
func collect(ctx context.Context, _ int) error {
	var values []int
	for i := range 3 {
		value, err := flow.Receive[int](ctx, strconv.Itoa(i), "go", 0)
		if err != nil {
			return err
		}
		values = append(values, value)
	}
	return queue.SetResult(ctx, values)
}

func keptSignals(f *fixture) {
	f.process = collect
	id := f.enqueue(queue.Unique("ada"))
	other, _ := f.node()
	require.NoError(f, flow.Signal(f.ctx, other, id, "go", 1))
	require.NoError(f, flow.SignalKey(f.ctx, other, process, "ada", "go", 2))
	assert.Len(f, f.expect(id, queue.Ready).Flow.Signals, 2)
	f.pass(0)
	f.pass(1000 * day)
	assert.Empty(f, f.expect(id, queue.Scheduled).Flow.Signals)
	require.NoError(f, flow.Signal(f.ctx, other, id, "go", 3))
	f.pass(0)
	assert.JSONEq(f, "[1, 2, 3]", string(f.expect(id, queue.Succeeded).Result))
}

func lateTimeout(f *fixture) {
	f.process = func(ctx context.Context, _ int) error { return waitAndKeep(ctx, day) }
	signalled, forgotten := f.start(), f.start()
	f.ShiftClock(2 * day)
	require.NoError(f, flow.Signal(f.ctx, f.q, signalled, "go", 7))
	f.pass(2 * day)
	assert.JSONEq(f, "7", string(f.expect(signalled, queue.Succeeded).Result))
	assert.Contains(f, f.expect(forgotten, queue.Failed).LastError(), `step "go" failed: no signal came in time`)

	require.NoError(f, f.q.Retry(f.ctx, forgotten))
	require.NoError(f, flow.Signal(f.ctx, f.q, forgotten, "go", 8))
	f.pass(0)
	assert.JSONEq(f, "8", string(f.expect(forgotten, queue.Succeeded).Result))
}

func signalWhileSuspending(f *fixture) {
	other, _ := f.node()
	f.process = func(ctx context.Context, _ int) error {
		err := waitAndKeep(ctx, 0)
		if job, _ := queue.Current(ctx); errors.Is(err, flow.ErrSuspended) {
			assert.NoError(f, flow.Signal(f.ctx, other, job.ID, "go", 7))
		}
		return err
	}
	assert.JSONEq(f, "7", string(f.expect(f.start(), queue.Succeeded).Result))
}

func racingTimeouts(f *fixture) {
	const flows = 40
	other, _ := f.node()
	var fates sync.Map
	var senders sync.WaitGroup
	f.process = func(ctx context.Context, n int) error {
		job, _ := queue.Current(ctx)
		send := func() { fates.Store(job.ID, flow.Signal(f.ctx, other, job.ID, "go", 7)) }
		if n == 0 {
			defer send()
		} else {
			senders.Go(send)
		}
		if err := waitAndKeep(ctx, -1); !errors.Is(err, flow.ErrTimeout) {
			return err
		}
		return nil
	}
	numbers := make([]int, flows)
	for i := range numbers {
		numbers[i] = i
	}
	receipts, err := process.EnqueueMany(f.ctx, f.q, numbers)
	require.NoError(f, err)
	f.pass(0)
	senders.Wait()
	for _, receipt := range receipts {
		result := f.expect(receipt.ID, queue.Succeeded).Result
		fate, _ := fates.Load(receipt.ID)
		if refusal, refused := fate.(error); refused {
			require.ErrorIs(f, refusal, flow.ErrTooLate)
			assert.Empty(f, result)
		} else {
			assert.Equal(f, "7", string(result))
		}
	}
}

func repeatedSignal(f *fixture) {
	f.process = collect
	id := f.start()
	other, store := f.node()
	store.loseReplies.Store(true)
	require.NoError(f, flow.Signal(f.ctx, other, id, "go", 1))
	for _, value := range []int{2, 2, 3, 3} {
		require.NoError(f, flow.Signal(f.ctx, other, id, "go", value, flow.Once(fmt.Sprint("event ", value))))
		f.pass(0)
	}
	assert.JSONEq(f, "[1, 2, 3]", string(f.expect(id, queue.Succeeded).Result))
}

func signalInTransaction(f *fixture) {
	f.process = func(ctx context.Context, _ int) error { return waitAndKeep(ctx, day) }
	id := f.start(queue.Unique("ada"))
	tx, err := f.DB.BeginTx(f.ctx, nil)
	require.NoError(f, err)
	require.NoError(f, flow.SignalTx(f.ctx, f.q, tx, id, "go", 1))
	require.NoError(f, tx.Rollback())
	f.pass(0)
	f.expect(id, queue.Scheduled)

	tx, err = f.DB.BeginTx(f.ctx, nil)
	require.NoError(f, err)
	require.NoError(f, flow.SignalKeyTx(f.ctx, f.q, tx, process, "ada", "go", 2))
	receipt, err := process.EnqueueTx(f.ctx, f.q, tx, 0)
	require.NoError(f, err)
	require.NoError(f, flow.SignalTx(f.ctx, f.q, tx, receipt.ID, "go", 3))
	require.NoError(f, tx.Commit())
	f.pass(0)
	assert.JSONEq(f, "2", string(f.expect(id, queue.Succeeded).Result))
	assert.JSONEq(f, "3", string(f.expect(receipt.ID, queue.Succeeded).Result))
}

func refusedSignals(f *fixture) {
	f.process = func(context.Context, int) error { return nil }
	id := f.start(queue.Unique("ada"))
	require.ErrorIs(f, flow.Signal(f.ctx, f.q, id, "go", 1), flow.ErrFinished)
	require.ErrorIs(f, flow.SignalKey(f.ctx, f.q, process, "ada", "go", 1), flow.ErrFinished)
	require.ErrorIs(f, flow.Signal(f.ctx, f.q, queue.NewID(), "go", 1), queue.ErrNotFound)
	require.ErrorIs(f, flow.SignalKey(f.ctx, f.q, process, "bob", "go", 1), queue.ErrNotFound)
	assert.ErrorIs(f, flow.Signal(f.ctx, f.q, id, "", 1), queue.ErrInvalidName)
}
