package sqlserverstore

import (
	"context"
	"errors"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

var errReadOnly = errors.New("sqlserverstore: the store is read-only; use it only as queue.Config.Reader")

// Write implements [driver.Tables].
func (s *Store) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	if s.cfg.ReadOnly {
		return nil, errReadOnly
	}
	w := newWrite(s.newBatch(prefix, false), change)
	if err := s.run(ctx, w.batch); err != nil {
		return nil, err
	}
	return &w.written, nil
}

// write is the batch for a change, and its answer.
type write struct {
	*batch
	change  *driver.Change
	written driver.Written
	refusal int // In a caller's transaction, the number of the error for which the change was undone.
}

// newWrite builds the batch for a change. The statements named by guards run first in its transaction.
func newWrite(b *batch, change *driver.Change, guards ...string) *write {
	w := &write{batch: b, change: change}
	b.writes, b.urgent = true, change.Worker != nil
	b.set("version", int64(change.Version))
	begin, end := "begin write", "commit write"
	if b.setting.inTx {
		begin, end = "begin write in tx", "end write in tx"
	}

	b.add(begin)
	b.wait(waitForBatches)
	b.add("check format")
	for _, guard := range guards {
		b.add(guard)
	}
	w.addWorker()
	b.wait(waitBriefly)
	w.addJobs()
	w.addRecords()
	w.addPlaces()
	b.wait(waitForBatches)
	takes := w.addLanes()
	w.addTallies()
	b.query(end, func(row *row) { w.written.Now, w.refusal = row.time(), row.int() })
	if takes {
		b.query("return taken jobs", func(row *row) {
			w.written.Taken = append(w.written.Taken, driver.Taken{Lane: row.int(), Job: row.job()})
		})
	}
	return w
}

func (w *write) addWorker() {
	worker := w.change.Worker
	if worker == nil {
		return
	}
	w.set("worker", int64(worker.ID))
	w.set("worker_version", int64(worker.Expect))
	w.set("worker_data", string(worker.Data))
	switch {
	case worker.Expect == 0 && worker.Data == nil:
		w.add("check no worker")
	case worker.Expect == 0:
		w.add("insert worker")
	case worker.Data == nil:
		w.add("delete worker")
	default:
		w.add("update worker")
	}
}

// addFor adds a statement for some rows, unless there are none.
func addFor[T any](w *write, statement, parameter string, items []T, encode func(*table, T)) {
	if setRows(w.batch, parameter, items, func(row *table, _ int, item T) { encode(row, item) }) {
		w.add(statement)
	}
}

// addGuarded is addFor with a statement that must find every row.
func addGuarded[T any](w *write, statement, parameter string, items []T, encode func(*table, T)) {
	addFor(w, statement, parameter, items, encode)
	if len(items) > 0 {
		w.set(parameter+"_count", len(items))
	}
}

func (w *write) addJobs() {
	asRead := func(row *table, job driver.JobVersion) { row.id(job.ID).version(job.Version) }
	addGuarded(w, "pin jobs", "pins", w.change.Pins, asRead)
	addGuarded(w, "delete jobs", "deletes", w.change.Deletes, asRead)
	addGuarded(w, "update jobs", "updates", w.change.Updates, func(row *table, job *driver.Job) {
		encodeJobState(row, job).version(job.Version)
	})
	addFor(w, "insert jobs", "inserts", w.change.Inserts, func(row *table, job *driver.Job) {
		encodeJobState(row, job).key(job.Queue).key(job.Kind).int(job.Priority).int(job.MaxAttempts)
		row.key(job.UniqueKey).key(job.LimitKey).time(job.CreatedAt).json(job.Meta).json(job.Payload)
	})
}

// encodeJobState adds a job's id, and the fields that an update writes.
func encodeJobState(row *table, job *driver.Job) *table {
	row.id(job.ID).int(int(job.State)).time(job.At).time(job.EnteredAt).version(job.Ticket)
	row.int(job.Attempt).int(job.Crashes).int(job.Errors).int64(int64(job.Worker)).time(job.StartedAt)
	return row.time(job.Deadline).int64(job.Failure).int(job.Flags).json(job.Links)
}

func (w *write) addRecords() {
	addFor(w, "clear records", "clears", w.change.Clears, func(row *table, some driver.RecordRange) {
		row.key(some.Type).key(some.After).key(some.Before)
	})

	var checks, guarded, unguarded, puts []*driver.RecordWrite
	for i := range w.change.Records {
		record := &w.change.Records[i]
		switch {
		case record.Action == driver.Check:
			checks = append(checks, record)
		case record.Version == driver.AnyVersion:
			unguarded = append(unguarded, record)
		case record.Version != 0:
			guarded = append(guarded, record)
		}
		if record.Action == driver.Put {
			puts = append(puts, record)
		}
	}
	asRead := func(row *table, record *driver.RecordWrite) {
		row.key(record.Type).key(record.Name).version(record.Version)
	}
	addFor(w, "check records", "checks", checks, asRead)
	addGuarded(w, "delete guarded records", "guarded", guarded, asRead)
	addFor(w, "delete records", "unguarded", unguarded, asRead)
	addFor(w, "insert records", "puts", puts, func(row *table, record *driver.RecordWrite) {
		row.key(record.Type).key(record.Name).time(record.At).time(record.Due).idOrNull(record.Job).json(record.Data)
	})
}

func (w *write) addPlaces() {
	encode := func(row *table, place driver.Place) { row.lane(place.Lane).position(place.Position) }
	addGuarded(w, "delete places", "leaving", w.change.Leaving, encode)
	addFor(w, "insert places", "joining", w.change.Joining, encode)
}
