package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// completion is one handler's share of a transaction.
type completion struct {
	ctx    context.Context
	worker queue.WorkerID
	prefix string
	lease  queue.Lease
	effect func(*sql.Tx) ([]byte, error)
	err    error
}

// Complete implements [queue.Store]. Concurrent calls are savepoints in one transaction, and such
// transactions take turns with exchanges, so a renewal waits for one of them at most.
func (s *Store) Complete(ctx context.Context, prefix string, worker queue.WorkerID, lease queue.Lease, effect func(*sql.Tx) ([]byte, error)) error {
	c := &completion{ctx: ctx, worker: worker, prefix: prefix, lease: lease, effect: effect}
	// The caller must not return while its effect may still run.
	if err := s.completions.Do(context.WithoutCancel(ctx), c); err != nil {
		return err
	}
	return c.err
}

const (
	// completionBudget is how long a transaction goes on taking more completions.
	completionBudget = 20 * time.Millisecond
	// completionLockWait is how long it waits for the lock before its callers look at their contexts.
	completionLockWait = 500 * time.Millisecond
)

func (s *Store) flushCompletions(ctx context.Context, calls []*completion) (handled int) {
	lockWait, cancel := context.WithTimeout(ctx, completionLockWait)
	defer cancel()
	err := s.write(lockWait, calls[0].prefix, func(t *txn) {
		began := time.Now()
		for _, c := range calls {
			if c.prefix != t.prefix || t.err != nil || handled > 0 && time.Since(began) >= completionBudget {
				break
			}
			c.err, handled = s.complete(t, c), handled+1
		}
	})
	switch {
	case err == nil:
	case handled == 0:
		for _, c := range calls {
			c.err = err
		}
		return len(calls)
	case handled == 1:
		if calls[0].err == nil {
			calls[0].err = err
		}
	default:
		// One effect has brought the whole transaction down. Alone, it harms only its own job.
		for i := range handled {
			s.flushCompletions(ctx, calls[i:i+1])
		}
	}
	return handled
}

func (s *Store) complete(t *txn, c *completion) error {
	j := t.job(c.lease.Job)
	switch {
	case t.err != nil:
		return nil // The transaction reports it.
	case j.leasedTo(c.worker, c.lease) && j.state == queue.Succeeded:
		return nil
	case !j.leasedTo(c.worker, c.lease) || j.state != queue.Running:
		return queue.ErrLeaseLost
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	}
	t.exec("SAVEPOINT jobmill_effect")
	success := queue.Outcome{Lease: c.lease, State: queue.Succeeded, Memo: j}
	err := s.writer.runEffect(func(tx *sql.Tx) (err error) {
		success.Result, err = c.effect(tx)
		return err
	})
	if s.writer.conn.GetAutocommit() {
		t.fail(sqlite.ErrRolledBack)
	}
	if err != nil {
		t.exec("ROLLBACK TO jobmill_effect")
	}
	t.exec("RELEASE jobmill_effect")
	if err == nil {
		t.settle(c.worker, &success)
		t.settleGates() // The next effect may enqueue into the same batch.
	}
	return err
}

func (w *writer) runEffect(effect func(*sql.Tx) error) error {
	w.inEffect = true
	defer func() { w.inEffect = false }()
	tx, err := w.lent.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := effect(tx); err != nil {
		return err
	}
	if err := tx.Commit(); !errors.Is(err, sql.ErrTxDone) {
		return err
	}
	return queue.ErrEffectEndedTx
}
