package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

// Complete stores the job's success in one transaction with whatever effect writes.
func Complete[Tx any](ctx context.Context, e *Execution, transact engine.Transact[Tx], effect func(Tx) error) error {
	if e.completed.Load() || !e.completing.CompareAndSwap(false, true) {
		return errors.New("queue: Complete was called twice for one job; do all the writes in one call")
	}
	defer e.completing.Store(false)
	if err := e.halted(); err != nil {
		return err
	}

	var effectErr error
	noted, err := engine.Complete(ctx, e.shift.engine, e.shift.cause, transact, func(tx Tx) ([]*rules.Outcome, error) {
		// The store may call this on a goroutine that serves other jobs too.
		effectErr = work.Isolate(func() error { return effect(tx) })
		success := e.outcomeOf(work.Result{Verdict: work.Succeeded})
		return []*rules.Outcome{&success}, effectErr
	})
	if err == nil {
		e.completed.Store(true)
		if noted {
			e.shift.chores.followUp()
		}
		return nil
	}
	if errors.Is(err, rules.ErrLeaseLost) {
		e.cancel(rules.ErrLeaseLost)
	}
	if effectErr == nil {
		err = fmt.Errorf("queue: complete the job: %w", err)
	}
	e.completeErr.Store(&err)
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

// Reconcile makes a handler's error agree with what Complete did.
func (e *Execution) Reconcile(err error) error {
	if e.completed.Load() {
		if err != nil {
			e.Log().Warn("the handler failed after Complete; the job has succeeded all the same", e.shift.cfg.Telemetry.ErrorAttr(err))
		}
		return nil
	}
	if rolledBack := e.completeErr.Load(); err == nil && rolledBack != nil {
		return *rolledBack
	}
	return err
}
