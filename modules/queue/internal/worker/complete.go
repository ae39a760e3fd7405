package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

// completion is what Complete has done so far, for one job or for a call with many.
type completion struct {
	completing  atomic.Bool           // Complete is running.
	completed   atomic.Bool           // Complete has stored the success.
	completeErr atomic.Pointer[error] // Why the latest Complete was rolled back.
}

var errNeverReturned = errors.New("queue: Complete had not returned when the handler did; " +
	"wait for it, and do not call runtime.Goexit in its effect")

// Completer is the job, or the call with many jobs, whose handler calls Complete.
type Completer struct {
	*completion
	shift *shift
	jobs  func() []*Execution // Those that are to succeed.
	lost  func()              // It is called if one of them is no longer this worker's.
}

// CompleterOf returns what the handler that received ctx can complete.
func CompleterOf(ctx context.Context) (Completer, error) {
	if call := CurrentCall(ctx); call != nil {
		return Completer{completion: &call.completion, shift: call.shift, jobs: call.sound, lost: func() {}}, nil
	}
	e, err := Running(ctx, "Complete")
	if err != nil {
		return Completer{}, err
	}
	return Completer{
		completion: &e.completion, shift: e.shift,
		jobs: func() []*Execution { return []*Execution{e} },
		lost: func() { e.cancel(rules.ErrLeaseLost) },
	}, e.halted()
}

// Store returns the store of the jobs' queue.
func (c Completer) Store() driver.Store { return c.shift.engine.Store }

// Complete stores the jobs' success in one transaction with whatever effect writes.
func Complete[Tx any](ctx context.Context, c Completer, transact engine.Transact[Tx], effect func(Tx) error) error {
	if c.completed.Load() || !c.completing.CompareAndSwap(false, true) {
		return errors.New("queue: Complete was called twice in one call of a handler; do all the writes in one")
	}
	defer c.completing.Store(false)
	c.shift.completing.Add(1)
	defer c.shift.completing.Add(-1)
	c.completeErr.Store(&errNeverReturned) // Every return replaces this, or makes it void.

	var jobs []*Execution
	var effectErr error
	noted, err := engine.Complete(ctx, c.shift.engine, c.shift.cause, transact, func(tx Tx) ([]*rules.Outcome, error) {
		effectErr = work.Recover(func() error { return effect(tx) })
		jobs = c.jobs()
		successes := make([]*rules.Outcome, len(jobs))
		for i, e := range jobs {
			successes[i] = new(e.outcomeOf(work.Result{Verdict: work.Succeeded}))
		}
		return successes, effectErr
	})
	if err != nil {
		return c.fail(err, effectErr == nil)
	}
	c.completed.Store(true)
	for _, e := range jobs {
		e.completed.Store(true)
	}
	if noted {
		c.shift.chores.followUp()
	}
	return nil
}

// fail remembers why Complete was rolled back. The effect's own error stays as it is.
func (c Completer) fail(err error, fromQueue bool) error {
	if errors.Is(err, rules.ErrLeaseLost) {
		c.lost()
	}
	if fromQueue {
		err = fmt.Errorf("queue: complete the job: %w", err)
	}
	c.completeErr.Store(&err)
	return err
}

// InsideComplete reports whether ctx is that of a handler whose Complete is running, or of a step in a transaction.
func InsideComplete(ctx context.Context) bool {
	if call := CurrentCall(ctx); call != nil && call.completing.Load() {
		return true
	}
	e := Current(ctx)
	return e != nil && (e.completing.Load() || ctx.Value(transactionKey{}) != nil)
}

// SetResult sets what the job stores if this attempt succeeds.
func (e *Execution) SetResult(result []byte) error {
	if e.completed.Load() {
		return errors.New("queue: SetResult came after Complete had stored the job; call it before or inside Complete")
	}
	e.result.Store(&result)
	return nil
}

// reconcile makes a handler's error agree with what Complete did.
func (c *completion) reconcile(err error, log func() *slog.Logger, telemetry *work.Telemetry) error {
	if c.completed.Load() {
		if err != nil {
			log().Warn("the handler failed after Complete; the job has succeeded all the same", telemetry.ErrorAttr(err))
		}
		return nil
	}
	if rolledBack := c.completeErr.Load(); err == nil && rolledBack != nil {
		return *rolledBack
	}
	return err
}
