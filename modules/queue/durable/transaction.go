package durable

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

// errStoredBefore undoes the transaction of a repeat whose first try, which got no reply, was stored.
var errStoredBefore = errors.New("the step has succeeded already")

// CallTx is [Run.Call] for a function that runs inside the transaction which stores its result.
func (r *Run) CallTx(
	ctx context.Context, name string, policy work.Policy, function func(context.Context, *sql.Tx) (any, error),
) ([]byte, error) {
	return r.call(ctx, name, policy, func(ctx context.Context, step *journal.Step) (failed, notStored error) {
		ctx = worker.InTransaction(ctx)
		var success journal.Step
		unanswered := false
		err := engine.Insist(ctx, func() error {
			err := r.e.Engine().Store.Transact(ctx, func(tx *sql.Tx, tables driver.Tables) error {
				if unanswered { // The function must not run again if the earlier try was stored.
					if err := r.storeIn(ctx, tables, &journal.Step{Name: name}, &success); err != nil {
						return err
					}
				}
				// The store may call this on a goroutine that serves other jobs too.
				err := work.Isolate(func() (err error) {
					success, err = r.execute(ctx, step, func(ctx context.Context) (any, error) { return function(ctx, tx) })
					return err
				})
				if err == nil {
					err = r.crashAt(name, false)
				}
				if err != nil {
					return err
				}
				fresh := success
				return r.storeIn(ctx, tables, &fresh, &success)
			})
			unanswered = unanswered || errors.Is(err, driver.ErrNoReply)
			return err
		})
		switch {
		case err == nil, errors.Is(err, errStoredBefore):
			*step = success
			r.remember(step)
			return nil, nil
		case unanswered, errors.Is(err, ErrCrashed), errors.Is(err, rules.ErrLeaseLost), errors.Is(err, rules.ErrCancelled):
			return nil, r.notStored(name, err)
		}
		return err, nil
	})
}

// storeIn stores a step inside a transaction, or only checks for it if it has no State.
// If it has succeeded before, that outcome goes into earlier and the error is errStoredBefore.
func (r *Run) storeIn(ctx context.Context, tables driver.Tables, step, earlier *journal.Step) error {
	hold := &r.e.Claim().Hold
	return r.e.Engine().CommitIn(ctx, tables, func(u *rules.Unit) error {
		stored, _ := u.Step(hold.Job, step.Name)
		job, err := u.Holding(hold)
		switch {
		case err != nil:
			return err
		case stored.State == journal.Succeeded:
			*earlier = stored
			return errStoredBefore
		case step.State != "":
			u.StoreStep(job, step)
		}
		return nil
	})
}
