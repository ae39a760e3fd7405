package conformance

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func undoCases() []testCase {
	return []testCase{
		{"AFailureUndoesInReverseAndARetryRedoes", undoAndRedo},
		{"CancellingASleeperUndoesIt", cancelSleeper},
		{"CancellingDuringAStepUndoesThatStep", cancelDuringStep},
		{"ACancelledFlowCannotComplete", cancelBeforeComplete},
		{"AFlowWithNothingToUndoIsCancelledAtOnce", cancelAtOnce},
		{"ACrashBeforeUndoIsRegisteredStillUndoes", crashBeforeRegistering},
		{"AJobThatComesToNoStepJustFails", failureBeforeAnyStep},
		{"AFailedRegistrationKeepsTheOrder", failedRegistration},
		{"ACrashWhileUndoingGoesOn", crashWhileUndoing},
		{"ACompensationThatKeepsFailingIsNamed", failingCompensation},
		{"ADeploymentCannotSilentlyHideACompensation", hiddenCompensation},
	}
}

func undoAndRedo(f *fixture) {
	activation := errBroken
	keys := map[string]bool{}
	f.process = func(ctx context.Context, _ int) error {
		return inTurn(
			func() error { return f.do(ctx, "mail") },
			func() error { return f.doUndoably(ctx, "reserve") },
			func() error { return waitAndKeep(ctx, day) },
			func() error { return f.doUndoably(ctx, "charge") },
			func() error {
				return flow.Do(ctx, "activate", func(ctx context.Context) error {
					keys[flow.Key(ctx)] = true
					return f.noting("activate", activation)(ctx)
				})
			})
	}
	id := f.start(queue.MaxAttempts(2))
	require.NoError(f, flow.Signal(f.ctx, f.q, id, "go", 1))
	f.pass(0)
	job := f.expect(id, queue.Failed)
	assert.Equal(f, `flow: step "activate": it is broken`, job.LastError())
	assert.Equal(f, []int{2, 2}, []int{job.Attempt, job.ErrorCount})
	f.happened("mail", "reserve", "charge", "activate", "activate", "undo charge", "undo reserve")

	activation = nil
	require.NoError(f, f.q.Retry(f.ctx, id))
	f.pass(0)
	f.expect(id, queue.Succeeded)
	f.happened("reserve", "charge", "activate")
	assert.Len(f, keys, 2)
}

// chargeAndRest is a flow with two compensations that then sleeps.
func (f *fixture) chargeAndRest(refund func(context.Context) error, options ...flow.UndoOption) work.Handler[int] {
	return func(ctx context.Context, _ int) error {
		if err := errors.Join(f.doUndoably(ctx, "reserve"), f.do(ctx, "charge")); err != nil {
			return err
		}
		flow.Undo(ctx, "refund", refund, options...)
		return inTurn(func() error { return flow.Sleep(ctx, "rest", day) }, func() error { return f.do(ctx, "activate") })
	}
}

func cancelSleeper(f *fixture) {
	var again, signal error
	f.process = f.chargeAndRest(func(ctx context.Context) error {
		job, _ := queue.Current(ctx)
		again, signal = f.q.Cancel(f.ctx, job.ID), flow.Signal(f.ctx, f.q, job.ID, "go", 1)
		return f.noting("refund", ctx.Err())(ctx)
	})
	id := f.start()
	next, err := process.Enqueue(f.ctx, f.q, 0, queue.WaitFor(queue.OnSuccess, id))
	require.NoError(f, err)
	require.NoError(f, f.q.Cancel(f.ctx, id))
	assert.Equal(f, queue.Cancelled, f.expect(id, queue.Ready).Flow.Undoing)
	f.expect(next.ID, queue.Waiting)
	f.pass(2 * day)
	f.expect(id, queue.Cancelled)
	f.expect(next.ID, queue.Cancelled)
	require.NoError(f, again)
	require.ErrorIs(f, signal, flow.ErrFinished)
	f.happened("reserve", "charge", "refund", "undo reserve")
}

func cancelDuringStep(f *fixture) {
	charging := make(chan struct{})
	f.process = func(ctx context.Context, _ int) error {
		err := flow.Do(ctx, "charge", func(ctx context.Context) error {
			close(charging)
			<-ctx.Done()
			return f.noting("charge", nil)(ctx)
		})
		if err != nil {
			return err
		}
		flow.Undo(ctx, "refund", func(ctx context.Context) error { return f.noting("refund", ctx.Err())(ctx) })
		return f.do(ctx, "activate")
	}
	id := f.enqueue()
	f.serve(f.q, 0)
	<-charging
	other, _ := f.node()
	require.NoError(f, other.Cancel(f.ctx, id))
	f.expectEnd(id, queue.Cancelled)
	f.happened("charge", "refund")
}

func cancelBeforeComplete(f *fixture) {
	f.process = func(ctx context.Context, _ int) error {
		if err := f.doUndoably(ctx, "charge"); err != nil {
			return err
		}
		job, _ := queue.Current(ctx)
		if err := f.q.Cancel(f.ctx, job.ID); err != nil {
			return err
		}
		return queue.Complete(context.WithoutCancel(ctx), func(tx *sql.Tx) error {
			_, err := tx.Exec("INSERT INTO " + f.Table + " (n) VALUES (1)")
			return err
		})
	}
	f.expect(f.start(), queue.Cancelled)
	f.happened("charge", "undo charge")
	var rows int
	require.NoError(f, f.DB.QueryRowContext(f.ctx, "SELECT count(*) FROM "+f.Table).Scan(&rows))
	assert.Zero(f, rows)
}

func cancelAtOnce(f *fixture) {
	f.process = func(ctx context.Context, _ int) error {
		return errors.Join(f.do(ctx, "mail"), flow.Sleep(ctx, "rest", day))
	}
	id := f.start()
	require.NoError(f, f.q.Cancel(f.ctx, id))
	f.expect(id, queue.Cancelled)
}

func crashBeforeRegistering(f *fixture) {
	id := f.crashOnce(func(crash func()) {
		f.process = func(ctx context.Context, _ int) error {
			if err := f.do(ctx, "charge"); err != nil {
				return err
			}
			crash()
			flow.Undo(ctx, "refund", f.noting("refund", nil))
			return errBroken // The crash itself fails the job, unless other tests' workers shared the process.
		}
	}, queue.MaxAttempts(1))
	assert.Equal(f, 1, f.expectEnd(id, queue.Failed).Crashes)
	f.happened("charge", "refund")
}

func failureBeforeAnyStep(f *fixture) {
	later, err := process.Enqueue(f.ctx, f.q, 1, queue.After(day))
	require.NoError(f, err)
	require.NoError(f, flow.Signal(f.ctx, f.q, later.ID, "unheard", nil))
	f.process = func(ctx context.Context, n int) error {
		if n == 1 {
			return work.Permanent(errBroken)
		}
		return flow.Do(ctx, "release", func(ctx context.Context) error { return f.q.RunNow(ctx, later.ID) })
	}
	f.start()
	assert.Equal(f, errBroken.Error(), f.expect(later.ID, queue.Failed).LastError())
}

func failedRegistration(f *fixture) {
	f.process = func(ctx context.Context, _ int) error {
		if err := f.do(ctx, "charge"); err != nil {
			return err
		}
		f.store.refuseSteps.Store(len(f.events) == 1)
		flow.Undo(ctx, "first", f.noting("first", nil))
		f.store.refuseSteps.Store(false)
		flow.Undo(ctx, "second", f.noting("second", nil))
		f.note("registered")
		return work.Permanent(errBroken)
	}
	f.expect(f.start(), queue.Failed)
	f.happened("charge", "registered", "registered", "registered", "second", "first")
}

func crashWhileUndoing(f *fixture) {
	id := f.crashOnce(func(crash func()) {
		f.process = func(ctx context.Context, _ int) error {
			flow.Undo(ctx, "first", func(context.Context) error {
				f.note("first")
				crash()
				return nil
			})
			return errors.Join(f.doUndoably(ctx, "second"), errBroken)
		}
	}, queue.MaxAttempts(1))
	assert.Equal(f, errBroken.Error(), f.expectEnd(id, queue.Failed).LastError())
	f.happened("second", "undo second", "first", "first")
}

func failingCompensation(f *fixture) {
	refund := errBroken
	f.process = f.chargeAndRest(func(ctx context.Context) error { return f.noting("refund", refund)(ctx) },
		flow.Attempts(2), flow.Backoff(work.Constant(time.Hour)))
	id := f.start()
	require.NoError(f, f.q.Cancel(f.ctx, id))
	f.pass(0)
	assert.Equal(f, []string{`another try at "refund"`}, f.expect(id, queue.Scheduled).Flow.WaitsFor())
	f.pass(time.Hour)
	assert.Contains(f, f.expect(id, queue.Failed).LastError(),
		`the compensation "refund" failed for good, after 2 attempt(s): it is broken`)
	f.happened("reserve", "charge", "refund", "refund")

	refund = nil
	require.ErrorIs(f, f.q.RetryFrom(f.ctx, id, "charge"), queue.ErrWrongState)
	require.NoError(f, f.q.Retry(f.ctx, id))
	f.pass(0)
	f.expect(id, queue.Cancelled)
	f.happened("refund", "undo reserve")
}

func hiddenCompensation(f *fixture) {
	original := f.chargeAndRest(f.noting("refund", nil))
	f.process = original
	hidden, removed := f.start(), f.start()
	f.happened("reserve", "charge", "reserve", "charge")

	f.process = func(ctx context.Context, _ int) error {
		return inTurn(func() error { return f.do(ctx, "new") }, func() error { return original(ctx, 0) })
	}
	require.NoError(f, f.q.Cancel(f.ctx, hidden))
	for range 10 {
		f.pass(time.Second)
	}
	assert.Contains(f, f.expect(hidden, queue.Failed).LastError(), `the compensation "refund" failed`)
	f.happened()

	f.process = func(ctx context.Context, _ int) error {
		return errors.Join(f.doUndoably(ctx, "reserve"), flow.Sleep(ctx, "rest", day))
	}
	require.NoError(f, f.q.Cancel(f.ctx, removed))
	f.pass(0)
	f.expect(removed, queue.Cancelled)
	f.happened("undo reserve")
}
