package pgstore

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The functions in this file turn a change into the arguments of the function in sql/write.sql, in their order.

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
	return []any{
		column(all, func(j job) pgtype.UUID { return uuidOf((*j).ID) }),
		shortColumn(all, func(j job) int64 { return int64((*j).Version) }),
		shortColumn(all, func(j job) int16 { return int16((*j).State) }),
		shortColumn(all, func(j job) int64 { return int64((*j).At) }),
		shortColumn(all, func(j job) int64 { return int64((*j).EnteredAt) }),
		shortColumn(all, func(j job) int64 { return int64((*j).Ticket) }),
		shortColumn(all, func(j job) int32 { return int32((*j).Attempt) }),
		shortColumn(all, func(j job) int32 { return int32((*j).Crashes) }),
		shortColumn(all, func(j job) int32 { return int32((*j).Errors) }),
		shortColumn(all, func(j job) int64 { return int64((*j).Worker) }),
		shortColumn(all, func(j job) int64 { return int64((*j).StartedAt) }),
		shortColumn(all, func(j job) int64 { return int64((*j).Deadline) }),
		shortColumn(all, func(j job) int64 { return (*j).Failure }),
		shortColumn(all, func(j job) int32 { return int32((*j).Flags) }),
		shortColumn(all, func(j job) string { return string((*j).Links) }),

		shortColumn(added, func(j job) string { return (*j).Queue }),
		shortColumn(added, func(j job) string { return (*j).Kind }),
		shortColumn(added, func(j job) int16 { return int16((*j).Priority) }),
		shortColumn(added, func(j job) int32 { return int32((*j).MaxAttempts) }),
		shortColumn(added, func(j job) string { return (*j).UniqueKey }),
		shortColumn(added, func(j job) string { return (*j).LimitKey }),
		shortColumn(added, func(j job) int64 { return int64((*j).CreatedAt) }),
		shortColumn(added, func(j job) string { return string((*j).Meta) }),
		documentColumn(added, func(j job) []byte { return (*j).Payload }),
	}
}

func clearArgs(clears []driver.RecordRange) []any {
	return []any{
		column(clears, func(c *driver.RecordRange) string { return c.Type }),
		column(clears, func(c *driver.RecordRange) string { return c.After }),
		column(clears, func(c *driver.RecordRange) string { return c.Before }),
	}
}

func recordArgs(records []driver.RecordWrite) []any {
	var guarded, removed, added, replaced []*driver.RecordWrite
	for i := range records {
		record := &records[i]
		if record.Version != driver.AnyVersion && !record.IsNew() { // A new record's insert is its guard.
			guarded = append(guarded, record)
		}
		switch {
		case record.IsNew():
			added = append(added, record)
		case record.Action == driver.Put:
			replaced = append(replaced, record)
		case record.Action == driver.Delete:
			removed = append(removed, record)
		}
	}
	put := slices.Concat(added, replaced)

	type record = **driver.RecordWrite
	typeOf := func(r record) string { return (*r).Type }
	nameOf := func(r record) string { return (*r).Name }
	return []any{
		column(guarded, typeOf),
		column(guarded, nameOf),
		column(guarded, func(r record) int64 { return int64((*r).Version) }),
		column(guarded, func(r record) bool { return (*r).Action != driver.Check }),

		column(removed, typeOf),
		column(removed, nameOf),

		len(added),
		shortColumn(put, typeOf),
		column(put, nameOf),
		shortColumn(put, func(r record) int64 { return int64((*r).At) }),
		shortColumn(put, func(r record) int64 { return int64((*r).Due) }),
		shortColumn(put, func(r record) pgtype.UUID { return pgtype.UUID{Bytes: (*r).Job, Valid: !(*r).Job.IsZero()} }),
		documentColumn(put, func(r record) []byte { return (*r).Data }),
	}
}

func placesArgs(places []driver.Place) []any {
	return []any{
		shortColumn(places, func(p *driver.Place) pgtype.UUID { return uuidOf(p.Lane) }),
		shortColumn(places, func(p *driver.Place) int64 { return int64(p.At) }),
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
