package engine

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Settle stores outcomes apart from an exchange, and returns those that still have to wait for a row.
// The notes that they leave have the given cause.
func (e *Engine) Settle(ctx context.Context, cause string, outcomes []*rules.Outcome) (blocked []*rules.Outcome, _ error) {
	return aroundLocks(outcomes, func(some []*rules.Outcome) error {
		return e.commit(ctx, &decision{cause: cause, rule: func(u *rules.Unit) error {
			for _, outcome := range some {
				u.Settle(outcome)
			}
			return nil
		}})
	})
}

// Report stores what some handlers have said, and returns the fate of each report. That is
// [driver.ErrLocked] if the report has to wait for a row, and see also [rules.Unit.Store].
func (e *Engine) Report(ctx context.Context, reports []*rules.Report) (map[*rules.Report]error, error) {
	fates := map[*rules.Report]error{}
	blocked, err := aroundLocks(reports, func(some []*rules.Report) error {
		return e.commit(ctx, &decision{rule: func(u *rules.Unit) error {
			for _, report := range some {
				fates[report] = u.Store(report)
			}
			return nil
		}})
	})
	for _, report := range blocked {
		fates[report] = driver.ErrLocked
	}
	return fates, err
}

// errStoredBefore undoes the transaction of a repeat whose first try, which got no reply, was stored.
var errStoredBefore = errors.New("the job has succeeded already")

// Transact is [driver.Store.Transact] for a transaction of any type.
type Transact[Tx any] func(ctx context.Context, body func(Tx, driver.Tables) error) error

// Complete runs effect and stores the successes that it returns in one transaction. It reports whether that
// left notes of the given cause. If a claim has lost its job, the error is [rules.ErrLeaseLost].
//
// It gives up on a database that stays busy for [CallTimeout], but sets no limit on effect.
func Complete[Tx any](
	ctx context.Context, e *Engine, cause string, transact Transact[Tx], effect func(Tx) ([]*rules.Outcome, error),
) (noted bool, _ error) {
	var effects rules.Effects
	var giveUp time.Time
	for failures := 1; ; failures++ {
		var effectErr error
		err := transact(ctx, func(tx Tx, tables driver.Tables) (err error) {
			var successes []*rules.Outcome
			successes, effectErr = effect(tx)
			if effectErr != nil {
				return effectErr
			}
			written, err := e.storeSuccesses(ctx, tables, cause, successes)
			if err == nil {
				effects = written
			}
			return err
		})
		if err == nil || errors.Is(err, errStoredBefore) {
			e.publish(effects)
			return effects.Noted, nil
		}
		if failures == 1 {
			giveUp = time.Now().Add(CallTimeout)
		}
		if !Transient(err) || time.Now().After(giveUp) {
			return false, err
		}
		if err := pause(ctx, RetryDelay(failures), err); err != nil {
			return false, err
		}
	}
}

func (e *Engine) storeSuccesses(
	ctx context.Context, tables driver.Tables, cause string, successes []*rules.Outcome,
) (rules.Effects, error) {
	d := &decision{cause: cause, known: rules.NewSnapshot(len(successes)), jobs: len(successes)}
	d.rule = func(u *rules.Unit) (err error) {
		for _, success := range successes { // It goes on after an error, so that all missing rows are read at once.
			job := u.Job(success.Job)
			if job != nil && job.State == driver.Succeeded && success.Ended(&job.Job) {
				return errStoredBefore
			}
			if u.Undoing(job) || !u.Settle(success) {
				err = rules.ErrLeaseLost
			}
		}
		return err
	}
	for _, success := range successes {
		d.known.AddJob(success.LatestRow())
	}
	return e.inside(ctx, tables, d)
}
