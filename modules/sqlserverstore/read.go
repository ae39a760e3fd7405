package sqlserverstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Read implements [driver.Reader].
func (s *Store) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	r := newRead(s.newBatch(prefix, false), query)
	return r.result(s.run(ctx, r.batch))
}

// read is the batch for a query, and the rows that it finds.
type read struct {
	*batch
	asked *driver.Query
	rows  *driver.Rows
}

func newRead(b *batch, query *driver.Query) *read {
	r := &read{batch: b, asked: query, rows: query.NewRows()}
	b.urgent = query.Urgent
	b.wait(waitBriefly)
	if query.Urgent {
		b.add("check format")
	}
	b.query("read clock", func(row *row) { r.rows.Now = row.time() })
	if len(query.Records)+len(query.Jobs) > 0 {
		b.set("payloads", bit(query.Payloads))
	}
	r.addRecords()
	r.addWorkersAndJobs()
	r.addPlaces()
	r.addLanes()
	r.addTallies()
	return r
}

func bit(value bool) int {
	if value {
		return 1
	}
	return 0
}

func (r *read) addRecords() {
	if setRows(r.batch, "records", r.asked.Records, func(row *table, _ int, key driver.RecordKey) {
		row.key(key.Type).key(key.Name)
	}) {
		r.query("read records", func(row *row) {
			r.rows.Records = append(r.rows.Records, row.record())
			if !row.isNull() {
				r.rows.Jobs = append(r.rows.Jobs, row.job())
			}
		})
	}
	if setRows(r.batch, "ranges", r.asked.Ranges, func(row *table, n int, query driver.RangeQuery) {
		row.int(n).key(query.Type).key(query.After).key(query.Before).int(query.Limit)
	}) {
		r.query("read ranges", collect(r.rows.Ranges, (*row).record))
	}
	if setRows(r.batch, "due", r.asked.Due, func(row *table, n int, query driver.DueQuery) {
		row.int(n).key(query.Type).time(query.After).time(query.Until).int(query.Limit)
	}) {
		r.query("read due", collect(r.rows.Due, (*row).record))
	}
}

// collect returns a visitor for rows that start with the number of their query.
func collect[T any](answers [][]T, decode func(*row) T) func(*row) {
	return func(row *row) {
		n := row.int()
		answers[n] = append(answers[n], decode(row))
	}
}

func (r *read) addWorkersAndJobs() {
	if r.asked.Workers {
		r.wait(waitForBatches)
		r.query("read workers", func(row *row) { r.rows.Workers = append(r.rows.Workers, row.worker()) })
	}
	if setRows(r.batch, "jobs", r.asked.Jobs, func(row *table, _ int, id driver.ID) { row.id(id) }) {
		r.wait(waitBriefly)
		r.query("read jobs", func(row *row) { r.rows.Jobs = append(r.rows.Jobs, row.job()) })
	}
}

func encodePlaceQuery(row *table, n int, query driver.PlaceQuery) {
	row.int(n).lane(query.Lane).position(query.After).position(query.Before).int(query.Limit)
}

func (r *read) addPlaces() {
	var forward, backward []int
	for n, query := range r.asked.Places {
		if query.Descending {
			backward = append(backward, n)
		} else {
			forward = append(forward, n)
		}
	}
	encode := func(row *table, _, n int) { encodePlaceQuery(row, n, r.asked.Places[n]) }
	if setRows(r.batch, "places", forward, encode) {
		r.query("read places", collect(r.rows.Places, (*row).position))
	}
	if setRows(r.batch, "places_backward", backward, encode) {
		r.query("read places backward", collect(r.rows.Places, (*row).position))
	}
	if setRows(r.batch, "counts", r.asked.Counts, encodePlaceQuery) {
		r.query("read counts", func(row *row) {
			n := row.int()
			r.rows.Counts[n] = row.int()
		})
	}
}

func (r *read) addLanes() {
	open := r.asked.Open
	if open != nil && setRows(r.batch, "queues", open.Queues, func(row *table, n int, queue string) { row.int(n).key(queue) }) {
		r.set("kinds", keyList(open.Kinds))
		r.set("except_keys", keyList(open.ExceptKeys))
		r.set("except_class", int(open.ExceptClass))
		r.set("per_queue", open.PerQueue)
		r.set("most_open", open.Limit)
		r.wait(waitForBatches)
		r.query("read open", func(row *row) {
			row.int() // The number of its queue only orders the rows.
			r.rows.Open = append(r.rows.Open, row.lane())
		})
	}
	if setRows(r.batch, "waking", r.asked.Waking, func(row *table, n int, query driver.WakeQuery) {
		row.int(n).time(query.After).time(min(query.Until, driver.Never-1)).int(query.Limit)
	}) {
		r.wait(waitForBatches)
		r.query("read waking", collect(r.rows.Waking, (*row).lane))
	}
	if setRows(r.batch, "classes", r.asked.Classes, func(row *table, n int, query driver.ClassQuery) {
		row.int(n).int(int(query.Class)).key(query.Key).int(query.Limit)
	}) {
		r.wait(waitForBatches)
		r.query("read classes", collect(r.rows.Classes, (*row).lane))
	}
}

func (r *read) addTallies() {
	if setRows(r.batch, "tallies", r.asked.Tallies, func(row *table, n int, query driver.TallyQuery) {
		row.int(n).key(query.Measure).int64(query.From).int64(query.To)
	}) {
		r.wait(waitForBatches)
		r.query("read tallies", collect(r.rows.Tallies, (*row).tally))
	}
	if r.asked.Prefixes {
		r.wait(waitForBatches)
		r.query("read prefixes", func(row *row) { r.rows.Prefixes = append(r.rows.Prefixes, row.text()) })
	}
}

// result orders and cuts the answers, which saves the server a sort for each.
func (r *read) result(err error) (*driver.Rows, error) {
	if err != nil {
		return nil, err
	}
	for _, records := range r.rows.Ranges {
		slices.SortFunc(records, func(a, b driver.Record) int { return cmp.Compare(a.Name, b.Name) })
	}
	for _, records := range r.rows.Due {
		slices.SortFunc(records, func(a, b driver.Record) int { return cmp.Compare(a.Due, b.Due) })
	}
	for n, positions := range r.rows.Places {
		slices.SortFunc(positions, driver.Position.Compare)
		if r.asked.Places[n].Descending {
			slices.Reverse(positions)
		}
		r.rows.Places[n] = positions[:min(len(positions), r.asked.Places[n].Limit)]
	}
	for n, lanes := range r.rows.Waking {
		slices.SortFunc(lanes, func(a, b driver.LaneRow) int { return cmp.Compare(a.Wake, b.Wake) })
		r.rows.Waking[n] = lanes[:min(len(lanes), r.asked.Waking[n].Limit)]
	}
	for _, lanes := range r.rows.Classes {
		slices.SortStableFunc(lanes, func(a, b driver.LaneRow) int { return cmp.Compare(b.Jobs, a.Jobs) })
	}
	return r.rows, nil
}
