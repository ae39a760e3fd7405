package pgstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// statement is one statement of a round trip. Each of its rows is scanned into fields, and then handed to visit.
type statement struct {
	sql    string
	args   []any
	fields []any
	visit  func()
}

// sender runs some statements in one round trip, where its kind of connection allows that.
type sender func(context.Context, []statement) error

// reading builds the statements of one query.
type reading struct {
	*statements
	prefix string
	skew   int64
	rows   *driver.Rows
	batch  []statement
}

func (s *Store) read(ctx context.Context, send sender, prefix string, query *driver.Query) (*driver.Rows, error) {
	r := &reading{statements: s.sql, prefix: prefix, skew: s.skew(), rows: query.NewRows()}
	r.addRecordsAndJobs(query)
	r.addPlaces(query)
	r.addLanes(query)
	r.addTallies(query)
	var format driver.Format
	r.add(r.clock, []any{number(&r.rows.Now), number(&format.Version), number(&format.UsableFrom)}, nil, r.skew)
	if err := send(ctx, r.batch); err != nil {
		return nil, err
	}
	if err := format.Check(FormatVersion); err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrUnusable, err)
	}
	for i, positions := range r.rows.Places {
		slices.SortFunc(positions, driver.Position.Compare)
		if query.Places[i].Descending {
			slices.Reverse(positions)
		}
	}
	return r.rows, nil
}

func (r *reading) add(sql string, fields []any, visit func(), args ...any) {
	r.batch = append(r.batch, statement{sql: sql, args: args, fields: fields, visit: visit})
}

func (r *reading) addRecords(into *[]driver.Record, sql string, args ...any) {
	var record driver.Record
	fields := []any{
		(*text)(&record.Type), (*text)(&record.Name), number(&record.Version), number(&record.At), number(&record.Due),
		(*uuid)(&record.Job), (*document)(&record.Data),
	}
	r.add(sql, fields, func() { *into = append(*into, record) }, args...)
}

func (r *reading) addRecordsAndJobs(query *driver.Query) {
	types := column(query.Records, func(key *driver.RecordKey) string { return key.Type })
	names := column(query.Records, func(key *driver.RecordKey) string { return key.Name })
	if len(query.Records) > 0 {
		r.addRecords(&r.rows.Records, r.records, r.prefix, types, names)
	}
	for i, q := range query.Ranges {
		r.addRecords(&r.rows.Ranges[i], r.ranged, r.prefix, q.Type, q.After, q.Before, q.Limit)
	}
	for i, q := range query.Due {
		r.addRecords(&r.rows.Due[i], r.due, r.prefix, q.Type, int64(q.After), int64(q.Until), q.Limit, r.skew)
	}
	if query.Workers {
		var worker driver.Worker
		var claims []byte
		fields := []any{number(&worker.ID), number(&worker.Version), number(&worker.At), (*document)(&worker.Data), &claims}
		r.add(r.workers, fields, func() {
			worker.Claims = driver.UnpackClaims(claims)
			r.rows.Workers = append(r.rows.Workers, worker)
		}, r.prefix)
	}
	if len(query.Jobs) == 0 && len(query.Records) == 0 {
		return
	}
	sql := r.jobs
	if query.Payloads {
		sql = r.jobsWithPayloads
	}
	var job driver.Job
	ids := column(query.Jobs, func(id *driver.ID) pgtype.UUID { return uuidOf(*id) })
	r.add(sql, jobFields(&job), func() { r.rows.Jobs = append(r.rows.Jobs, new(job)) }, r.prefix, ids, types, names)
}

func placeArgs(queries []driver.PlaceQuery) []any {
	type query = driver.PlaceQuery
	return []any{
		column(queries, func(q *query) pgtype.UUID { return uuidOf(q.Lane) }),
		column(queries, func(q *query) int64 { return int64(q.After.At) }),
		column(queries, func(q *query) pgtype.UUID { return uuidOf(q.After.Job) }),
		column(queries, func(q *query) int64 { return int64(q.Before.At) }),
		column(queries, func(q *query) pgtype.UUID { return uuidOf(q.Before.Job) }),
		column(queries, func(q *query) int64 { return int64(q.Limit) }),
	}
}

func (r *reading) addPlaces(query *driver.Query) {
	var part, count int
	if len(query.Places) > 0 {
		var position driver.Position
		descending := column(query.Places, func(q *driver.PlaceQuery) bool { return q.Descending })
		r.add(r.places, []any{number(&part), number(&position.At), (*uuid)(&position.Job)}, func() {
			r.rows.Places[part] = append(r.rows.Places[part], position)
		}, append(placeArgs(query.Places), descending)...)
	}
	if len(query.Counts) > 0 {
		r.add(r.counts, []any{number(&part), number(&count)}, func() { r.rows.Counts[part] = count }, placeArgs(query.Counts)...)
	}
}

func (r *reading) addLanes(query *driver.Query) {
	add := func(into *[]driver.LaneRow, sql string, args ...any) {
		var lane driver.LaneRow
		fields := []any{
			(*uuid)(&lane.ID), number(&lane.Class), (*text)(&lane.Queue), (*text)(&lane.Kind), (*text)(&lane.Key), number(&lane.Rank),
			number(&lane.Jobs), number(&lane.Head.At), (*uuid)(&lane.Head.Job), number(&lane.Wake),
		}
		r.add(sql, fields, func() { *into = append(*into, lane) }, args...)
	}
	if q := query.Open; q != nil {
		add(&r.rows.Open, r.open, r.prefix, q.Queues, q.Kinds, q.ExceptKeys, int16(q.ExceptClass), q.PerQueue, q.Limit)
	}
	for i, q := range query.Waking {
		add(&r.rows.Waking[i], r.waking, r.prefix, int64(q.After), int64(q.Until), q.Limit, r.skew)
	}
	for i, q := range query.Classes {
		add(&r.rows.Classes[i], r.longest, r.prefix, int16(q.Class), q.Key, q.Limit)
	}
}

func (r *reading) addTallies(query *driver.Query) {
	for i, q := range query.Tallies {
		var tally driver.Tally
		fields := []any{(*text)(&tally.Measure), (*text)(&tally.Queue), (*text)(&tally.Kind), number(&tally.Item), number(&tally.Amount)}
		r.add(r.tallies, fields, func() { r.rows.Tallies[i] = append(r.rows.Tallies[i], tally) }, r.prefix, q.Measure, q.From, q.To)
	}
	if query.Prefixes {
		var prefix string
		r.add(r.prefixes, []any{&prefix}, func() { r.rows.Prefixes = append(r.rows.Prefixes, prefix) })
	}
}
