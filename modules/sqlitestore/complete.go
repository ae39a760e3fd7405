package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
	"github.com/jobmill/jobmill/modules/work"
)

// completion is one handler's share of a transaction.
type completion struct {
	ctx  context.Context
	body func(*sql.Tx, driver.Tables) error
	err  error
}

// Transact implements [driver.Store]. Concurrent calls are savepoints in one transaction, and such
// transactions take turns with exchanges, so a renewal waits for one of them at most.
func (s *Store) Transact(ctx context.Context, body func(*sql.Tx, driver.Tables) error) error {
	c := &completion{ctx: ctx, body: body}
	// The caller must not return while its body may still run.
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
	return s.completeTogether(ctx, calls, s.completions.More)
}

// completeTogether runs calls in one transaction, followed by those that more returns meanwhile.
func (s *Store) completeTogether(ctx context.Context, calls []*completion, more func() []*completion) (handled int) {
	lockWait, cancel := context.WithTimeout(ctx, completionLockWait)
	defer cancel()
	runBodies := func(t *txn) {
		shared := &sharedTables{txn: t, writer: s.writer, sums: map[prefixedTally]int64{}}
		began := time.Now()
		for t.err == nil && handled < len(calls) {
			c := calls[handled]
			handled++ // It counts even if it ends the goroutine.
			c.err = shared.run(c)
			if time.Since(began) >= completionBudget {
				break
			}
			if handled == len(calls) {
				calls = append(calls, more()...)
			}
		}
		shared.finish()
	}
	err := work.Isolate(func() error { return s.write(lockWait, runBodies) })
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
		// One body has brought the whole transaction down. Alone, it harms only its own job.
		for i := range handled {
			s.completeTogether(ctx, calls[i:i+1], func() []*completion { return nil })
		}
	}
	return handled
}

// sharedTables is the tables inside a transaction that several completions share. It writes their tallies at the end,
// all at once, and so too the places of jobs that have only left a worker's hands. No later completion needs either.
type sharedTables struct {
	*txn
	writer  *writer
	pending []prefixedTally // Those of the completion that is running.
	sums    map[prefixedTally]int64
	places  []driver.Place
}

type prefixedTally struct {
	prefix string
	driver.Tally
}

func (s *sharedTables) run(c *completion) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	s.pending = s.pending[:0]
	earlierPlaces := len(s.places)
	s.exec("SAVEPOINT jobmill_effect")
	err := s.writer.lend(func(tx *sql.Tx) error { return c.body(tx, s) })
	if s.writer.conn.GetAutocommit() {
		s.fail(sqlite.ErrRolledBack)
	}
	if err != nil {
		s.exec("ROLLBACK TO jobmill_effect")
		s.pending, s.places = nil, s.places[:earlierPlaces]
	}
	s.exec("RELEASE jobmill_effect")
	for _, tally := range s.pending {
		amount := tally.Amount
		tally.Amount = 0
		s.sums[tally] += amount
	}
	return err
}

func (s *sharedTables) finish() {
	slices.SortFunc(s.places, driver.Place.Compare)
	s.addPlaces(s.places)
	for tally, amount := range s.sums {
		tally.Amount = amount
		s.addTallies(tally.prefix, []driver.Tally{tally.Tally})
	}
}

func (s *sharedTables) Read(_ context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	rows := s.read(prefix, query)
	return rows, s.err
}

func (s *sharedTables) Write(_ context.Context, prefix string, change *driver.Change) (written *driver.Written, _ error) {
	if s.writer.conn.GetAutocommit() { // Each statement would be committed by itself.
		s.fail(sqlite.ErrRolledBack)
	}
	now, later := *change, []driver.Place(nil)
	if conflictsOnlyAtFirst(change) && len(change.Lanes) == 0 {
		now.Joining, later = nil, change.Joining
	}
	write := func() { written = s.write(prefix, &now) }
	intact := s.err == nil
	if conflictsOnlyAtFirst(change) {
		write()
	} else {
		intact = s.inSavepoint(write)
	}
	err := s.err
	if intact && errors.Is(err, driver.ErrConflict) {
		s.err = nil
	}
	if err != nil {
		return nil, err
	}
	s.places = append(s.places, later...)
	for _, tally := range change.Tallies {
		s.pending = append(s.pending, prefixedTally{prefix, tally})
	}
	return written, nil
}

// conflictsOnlyAtFirst reports whether a change's only guard is its first statement, so that it needs no savepoint.
func conflictsOnlyAtFirst(change *driver.Change) bool {
	others := len(change.Pins) + len(change.Deletes) + len(change.Inserts) + len(change.Records) + len(change.Leaving)
	return len(change.Updates) == 1 && others == 0 && change.Worker == nil
}

// lend runs body with a *sql.Tx that stands for the writer's open transaction, and cannot commit it.
func (w *writer) lend(body func(*sql.Tx) error) error {
	w.lending = true
	defer func() { w.lending = false }()
	tx, err := w.lent.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := body(tx); err != nil {
		return err
	}
	if err := tx.Commit(); !errors.Is(err, sql.ErrTxDone) {
		return err
	}
	return driver.ErrEffectEndedTx
}
