package queue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/work"
)

// Complete finishes the running job inside a transaction on the queue's database, together with
// whatever effect writes there, so that the effect happens exactly once. Pass the handler's context.
//
// If Complete returns nil the job has succeeded, whatever the handler returns afterwards. If not,
// the attempt has not succeeded even if the handler returns nil. A worker that has lost the job gets
// [ErrLeaseLost], and its effect is not kept.
//
// Keep effect short, since it holds database locks. It must write only through tx, and neither commit
// nor roll it back. It may be called again if its transaction is undone, and on another goroutine.
func Complete(ctx context.Context, effect func(tx *sql.Tx) error) error {
	e, err := running(ctx, "Complete")
	if err != nil {
		return err
	}
	if e.completed.Load() || !e.completing.CompareAndSwap(false, true) {
		return errors.New("queue: Complete was called twice for one job; do all the writes in one call")
	}
	defer e.completing.Store(false)

	var effectErr error
	q := e.shift.q
	_, err = persist(ctx, func(ctx context.Context) (struct{}, error) {
		effectErr = nil
		return struct{}{}, q.store.Complete(ctx, q.cfg.Prefix, e.worker, e.claim.Lease, func(tx *sql.Tx) ([]byte, error) {
			effectErr = work.Recover(func() error { return effect(tx) })
			return e.storedResult(), effectErr
		})
	})
	if err == nil {
		e.completed.Store(true)
		return nil
	}
	if errors.Is(err, ErrLeaseLost) {
		e.cancel(ErrLeaseLost)
	}
	if effectErr == nil {
		err = fmt.Errorf("queue: complete the job: %w", err)
	}
	e.completeErr.Store(&err)
	return err
}

func insideComplete(ctx context.Context) bool {
	e := current(ctx)
	return e != nil && e.completing.Load()
}

// running returns the execution that ctx belongs to, while it still may write.
func running(ctx context.Context, caller string) (*execution, error) {
	e := current(ctx)
	switch {
	case e == nil:
		return nil, fmt.Errorf("queue: %s needs the context of a queue handler", caller)
	case e.settled.Load():
		return nil, fmt.Errorf("queue: %s came after the attempt had ended: %w", caller, ErrLeaseLost)
	}
	return e, nil
}

// reconcile makes a handler's error agree with what Complete did.
func (e *execution) reconcile(err error) error {
	if e.completed.Load() {
		if err != nil {
			e.log().Warn("the handler failed after Complete; the job has succeeded all the same", e.shift.q.cfg.Telemetry.ErrorAttr(err))
		}
		return nil
	}
	if rolledBack := e.completeErr.Load(); err == nil && rolledBack != nil {
		return *rolledBack
	}
	return err
}
