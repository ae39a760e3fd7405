package pgstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// writeParameters is the number of parameters of the function in sql/write.sql.
const writeParameters = 74

// mergeAllEvery is how often a write merges even the old rows of its lanes and tallies.
const mergeAllEvery = time.Second

func (s *Store) write(ctx context.Context, send sender, prefix string, change *driver.Change, inCaller bool) (*driver.Written, error) {
	if s.cfg.ReadOnly {
		return nil, errReadOnly
	}
	takes := slices.ContainsFunc(change.Lanes, func(lane driver.LaneChange) bool { return lane.Take > 0 })
	mergeTaken := takes && s.lanesRead.Swap(false) // It costs no more than that read did.
	args := slices.Concat(
		[]any{prefix, int64(change.Version), FormatVersion, s.skew(), inCaller, s.mergeAllIsDue(), mergeTaken},
		workerArgs(change.Worker), versionArgs(change.Pins), versionArgs(change.Deletes), jobArgs(change),
		recordArgs(change), placesArgs(change.Leaving), placesArgs(change.Joining), laneArgs(change.Lanes), tallyArgs(change),
	)

	written := &driver.Written{}
	var outcome string
	var lane int
	var job driver.Job
	fields := append([]any{(*text)(&outcome), number(&written.Now), number(&lane)}, jobFields(&job)...)
	err := send(ctx, []statement{{sql: s.sql.write, args: args, fields: fields, visit: func() {
		if outcome == "" {
			written.Taken = append(written.Taken, driver.Taken{Lane: lane, Job: new(job)})
		}
	}}})
	switch {
	case err != nil:
		return nil, err
	case outcome == "conflict":
		return nil, driver.ErrConflict
	case outcome == "locked":
		return nil, driver.ErrLocked
	case outcome == "format":
		return nil, fmt.Errorf("%w: %w; upgrade the program", driver.ErrUnusable, driver.ErrFormatTooNew)
	}
	return written, nil
}

func (s *Store) mergeAllIsDue() bool {
	now, last := time.Since(s.openedAt), s.mergedAllAt.Load()
	return (last == 0 || now-time.Duration(last) >= mergeAllEvery) && s.mergedAllAt.CompareAndSwap(last, int64(now))
}

// addsJobs reports whether a change may give a worker in another process something to do.
func addsJobs(change *driver.Change) bool {
	return slices.ContainsFunc(change.Lanes, func(lane driver.LaneChange) bool { return lane.Added > 0 && lane.Wake != driver.Never })
}

func workerArgs(worker *driver.WorkerWrite) []any {
	if worker == nil {
		return []any{nil, nil, nil}
	}
	return []any{int64(worker.ID), int64(worker.Expect), pgtype.Text{String: string(worker.Data), Valid: worker.Data != nil}}
}

func versionArgs(jobs []driver.JobVersion) []any {
	return []any{
		column(jobs, func(j *driver.JobVersion) pgtype.UUID { return uuidOf(j.ID) }),
		column(jobs, func(j *driver.JobVersion) int64 { return int64(j.Version) }),
	}
}

func jobArgs(change *driver.Change) []any {
	type job = **driver.Job
	added, all := change.Inserts, slices.Concat(change.Inserts, change.Updates)
	versions := column(all, func(j job) int64 { return int64((*j).Version) })
	clear(versions[:len(added)])
	return []any{
		column(all, func(j job) pgtype.UUID { return uuidOf((*j).ID) }),
		versions,
		column(all, func(j job) int16 { return int16((*j).State) }),
		column(all, func(j job) int64 { return int64((*j).At) }),
		column(all, func(j job) int64 { return int64((*j).EnteredAt) }),
		column(all, func(j job) int64 { return int64((*j).Ticket) }),
		column(all, func(j job) int32 { return int32((*j).Attempt) }),
		column(all, func(j job) int32 { return int32((*j).Crashes) }),
		column(all, func(j job) int32 { return int32((*j).Errors) }),
		column(all, func(j job) int64 { return int64((*j).Worker) }),
		column(all, func(j job) int64 { return int64((*j).StartedAt) }),
		column(all, func(j job) int64 { return int64((*j).Deadline) }),
		column(all, func(j job) int64 { return (*j).Failure }),
		column(all, func(j job) int32 { return int32((*j).Flags) }),
		column(all, func(j job) string { return string((*j).Links) }),

		column(added, func(j job) string { return (*j).Queue }),
		column(added, func(j job) string { return (*j).Kind }),
		column(added, func(j job) int16 { return int16((*j).Priority) }),
		column(added, func(j job) int32 { return int32((*j).MaxAttempts) }),
		column(added, func(j job) string { return (*j).UniqueKey }),
		column(added, func(j job) string { return (*j).LimitKey }),
		column(added, func(j job) int64 { return int64((*j).CreatedAt) }),
		column(added, func(j job) string { return string((*j).Meta) }),
		column(added, func(j job) string { return string((*j).Payload) }),
	}
}

func recordArgs(change *driver.Change) []any {
	type record = *driver.RecordWrite
	clears, records := change.Clears, change.Records
	return []any{
		column(clears, func(c *driver.RecordRange) string { return c.Type }),
		column(clears, func(c *driver.RecordRange) string { return c.After }),
		column(clears, func(c *driver.RecordRange) string { return c.Before }),

		column(records, func(r record) int16 { return int16(r.Action) }),
		column(records, func(r record) string { return r.Type }),
		column(records, func(r record) string { return r.Name }),
		column(records, func(r record) int64 { return int64(r.Version) }),
		column(records, func(r record) int64 { return int64(r.At) }),
		column(records, func(r record) int64 { return int64(r.Due) }),
		column(records, func(r record) pgtype.UUID { return pgtype.UUID{Bytes: r.Job, Valid: !r.Job.IsZero()} }),
		column(records, func(r record) string { return string(r.Data) }),
	}
}

func placesArgs(places []driver.Place) []any {
	return []any{
		column(places, func(p *driver.Place) pgtype.UUID { return uuidOf(p.Lane) }),
		column(places, func(p *driver.Place) int64 { return int64(p.At) }),
		column(places, func(p *driver.Place) pgtype.UUID { return uuidOf(p.Job) }),
	}
}

func laneArgs(lanes []driver.LaneChange) []any {
	type lane = *driver.LaneChange
	return []any{
		column(lanes, func(l lane) pgtype.UUID { return uuidOf(l.ID) }),
		column(lanes, func(l lane) int16 { return int16(l.Class) }),
		column(lanes, func(l lane) string { return l.Queue }),
		column(lanes, func(l lane) string { return l.Kind }),
		column(lanes, func(l lane) string { return l.Key }),
		column(lanes, func(l lane) int16 { return int16(l.Rank) }),
		column(lanes, func(l lane) int64 { return int64(l.Added) }),
		column(lanes, func(l lane) int64 { return int64(l.Take) }),
		column(lanes, func(l lane) int64 { return int64(l.From.At) }),
		column(lanes, func(l lane) pgtype.UUID { return uuidOf(l.From.Job) }),
		column(lanes, func(l lane) int64 { return int64(l.Wake) }),
	}
}

func tallyArgs(change *driver.Change) []any {
	tallies, drops := change.Tallies, change.DropTallies
	return []any{
		column(tallies, func(t *driver.Tally) string { return t.Measure }),
		column(tallies, func(t *driver.Tally) string { return t.Queue }),
		column(tallies, func(t *driver.Tally) string { return t.Kind }),
		column(tallies, func(t *driver.Tally) int64 { return t.Item }),
		column(tallies, func(t *driver.Tally) int64 { return t.Amount }),

		column(drops, func(d *driver.TallyQuery) string { return d.Measure }),
		column(drops, func(d *driver.TallyQuery) int64 { return d.From }),
		column(drops, func(d *driver.TallyQuery) int64 { return d.To }),
	}
}
