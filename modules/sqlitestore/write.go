package sqlitestore

import (
	"context"
	"errors"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// txn is the statements of one transaction.
type txn struct {
	session
	prefix string
	now    driver.Time

	// These are used again for each row.
	course, packed packer
	runJobs        []driver.ID
	newRows        []sqlite.Value

	lastQueue, lastKind string // See [columns.name].
}

func (s *Store) newTxn(r runner) *txn {
	return &txn{session: session{runner: r}, now: driver.TimeOf(s.now())}
}

func (t *txn) resolve(at driver.Time) int64 { return int64(at.Resolve(t.now)) }

// guard fails the transaction with a conflict unless a guard of its change holds.
func (t *txn) guard(holds bool) {
	if !holds {
		t.fail(driver.ErrConflict)
	}
}

// Write implements [driver.Tables].
func (s *Store) Write(ctx context.Context, prefix string, change *driver.Change) (written *driver.Written, _ error) {
	worker := change.Worker
	if worker != nil && worker.Expect == 0 && worker.Data != nil {
		s.liveness.hold(worker.ID)
		s.sweepWorkerFiles(ctx)
	}
	err := s.write(ctx, func(t *txn) {
		written = t.write(prefix, change)
		t.addTallies(prefix, change.Tallies)
	})
	if worker != nil && (worker.Data == nil || errors.Is(err, driver.ErrConflict)) {
		s.forgetIfGone(ctx, worker.ID)
	}
	if err != nil {
		return nil, err
	}
	return written, nil
}

// write applies all of a change but its Tallies.
func (t *txn) write(prefix string, change *driver.Change) *driver.Written {
	t.prefix = prefix
	if change.Worker != nil {
		stored, _ := t.number(`SELECT version FROM jobmill_worker WHERE id = ? AND prefix = ?`, int64(change.Worker.ID), prefix)
		t.guard(driver.Version(stored) == change.Worker.Expect)
	}
	t.writeJobs(change)
	for _, cleared := range change.Clears {
		t.exec(`DELETE FROM jobmill_record `+whereRange, prefix, cleared.Type, cleared.After, cleared.Before)
	}
	t.writeRecords(change.Records, change.Version)
	t.removePlaces(change.Leaving)
	t.addPlaces(change.Joining)
	written := &driver.Written{Now: t.now}
	for i := range change.Lanes {
		t.changeLane(i, &change.Lanes[i], written)
	}
	for _, dropped := range change.DropTallies {
		t.exec(`DELETE`+whereTallies, prefix, dropped.Measure, dropped.From, dropped.To)
	}
	if change.Worker != nil {
		t.writeWorker(change, written)
	}
	return written
}

func (t *txn) writeJobs(change *driver.Change) {
	for i := range change.Pins {
		t.pinJob(&change.Pins[i])
	}
	for i := range change.Deletes {
		t.deleteJob(&change.Deletes[i])
	}
	for _, job := range change.Updates {
		t.updateJob(job, change.Version)
	}
	t.insertJobs(change.Inserts, change.Version)
}

func (t *txn) writeWorker(change *driver.Change, written *driver.Written) {
	worker := change.Worker
	if worker.Data == nil {
		t.exec(`DELETE FROM jobmill_worker WHERE id = ?`, int64(worker.ID))
		return
	}
	t.exec(`INSERT INTO jobmill_worker (id, prefix, version, at, data, claims) VALUES (?, ?, ?3, ?4, ?5, ?6)
		ON CONFLICT DO UPDATE SET version = ?3, at = ?4, data = ?5, claims = ?6`,
		int64(worker.ID), t.prefix, int64(change.Version), int64(t.now), string(worker.Data), driver.PackClaims(written.Taken))
}

func (t *txn) addTallies(prefix string, tallies []driver.Tally) {
	for _, tally := range tallies {
		if tally.Item == driver.ThisMinute {
			tally.Item = t.now.Minute()
		}
		t.exec(`INSERT INTO jobmill_tally (prefix, measure, item, queue, kind, amount) VALUES (?, ?, ?, ?, ?, ?6)
			ON CONFLICT DO UPDATE SET amount = amount + ?6`, prefix, tally.Measure, tally.Item, tally.Queue, tally.Kind, tally.Amount)
	}
}
