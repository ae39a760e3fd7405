package sqlserverstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlretry"
)

// Complete implements [queue.Store]. It runs a READ COMMITTED transaction on the program's pool, and locks
// the job only after the effect, so that a slow effect holds up no exchange. After a deadlock it starts over.
func (s *Store) Complete(ctx context.Context, prefix string, worker queue.WorkerID, lease queue.Lease, effect func(*sql.Tx) ([]byte, error)) error {
	if s.cfg.ReadOnly {
		return errReadOnly
	}
	return attempt(ctx, s.handlers, sqlretry.Idempotent, func(ctx context.Context, conn *sql.Conn) error {
		tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if held, err := s.holds(ctx, tx, worker, lease); !held {
			return err
		}
		result, err := effect(tx)
		if err != nil {
			return refusal{err}
		}

		var settled bool
		c := call{variant: variant{name: "complete"}, prefix: prefix, read: func(r *results) { r.each(nil, &settled) }}
		success := queue.Outcome{Lease: lease, State: queue.Succeeded, Result: result}
		c.args = []any{arg("worker", int64(worker)), encodeOutcomes([]queue.Outcome{success}, &c.long)}
		err = s.send(ctx, tx, c)
		switch {
		case errors.Is(err, sql.ErrTxDone) && ctx.Err() == nil:
			return refusal{queue.ErrEffectEndedTx}
		case err != nil:
			return err
		case !settled: // The lease went meanwhile, perhaps to an earlier try of this very call.
			_, err := s.holds(ctx, tx, worker, lease)
			return err
		}
		return tx.Commit()
	})
}

// holds reports whether the lease is still good. Its error is nil also if the lease has been used for a success.
func (s *Store) holds(ctx context.Context, tx *sql.Tx, worker queue.WorkerID, lease queue.Lease) (bool, error) {
	var state number
	err := s.send(ctx, tx, call{
		variant: variant{name: "leaseState"},
		args:    []any{arg("job_text", lease.Job.String()), arg("worker", int64(worker)), arg("token", lease.Token)},
		read:    func(r *results) { r.each(nil, &state) },
	})
	if err == nil && state == 0 {
		err = refusal{queue.ErrLeaseLost}
	}
	return err == nil && state.state() == queue.Running, err
}
