package queue

import (
	"context"
	"database/sql"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
)

// Complete finishes the running job inside a transaction on the queue's database, together with
// whatever effect writes there, so that the effect happens exactly once. Pass the handler's context.
//
// If Complete returns nil the job has succeeded, whatever the handler returns afterwards. If not,
// the attempt has not succeeded even if the handler returns nil. A worker that has lost the job gets
// [ErrLeaseLost], and its effect is not kept.
//
// In a handler of many jobs, it finishes all those of the call that [FailItem] has not failed.
//
// Keep effect short, since it holds database locks. Only ctx limits its time. It must write only through tx,
// and neither commit nor roll it back. It may run on another goroutine, and again if its transaction is undone.
func Complete(ctx context.Context, effect func(tx *sql.Tx) error) error {
	completer, err := worker.CompleterOf(ctx)
	if err != nil {
		return err
	}
	return worker.Complete(ctx, completer, completer.Store().Transact, effect)
}

// CompleteIn is [Complete] for a transaction that is no *sql.Tx. A store that has such transactions
// supplies transact, and wraps this function, as pgstore's Complete does for a pgx.Tx.
func CompleteIn[Tx any](
	ctx context.Context, transact func(context.Context, func(Tx, driver.Tables) error) error, effect func(Tx) error,
) error {
	completer, err := worker.CompleterOf(ctx)
	if err != nil {
		return err
	}
	return worker.Complete(ctx, completer, transact, effect)
}
