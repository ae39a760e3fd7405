package sqlitestore

import (
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Read implements [driver.Reader]. It sees one snapshot, and takes no write lock.
func (s *Store) Read(ctx context.Context, prefix string, query *driver.Query) (rows *driver.Rows, _ error) {
	if err := s.files.checkNowAndThen(); err != nil {
		return nil, s.abandon(ctx, err)
	}
	err := s.read(ctx, func(t *txn) { rows = t.read(prefix, query) })
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (t *txn) read(prefix string, query *driver.Query) *driver.Rows {
	t.prefix = prefix
	rows := query.NewRows()
	rows.Now = t.now
	t.addRecords(query, rows)
	if query.Workers {
		rows.Workers = t.readWorkers()
	}
	ids := slices.Clip(query.Jobs)
	for _, record := range rows.Records {
		if !record.Job.IsZero() {
			ids = append(ids, record.Job)
		}
	}
	for i := range ids {
		if job := t.readJob(&ids[i], query.Payloads); job != nil {
			rows.Jobs = append(rows.Jobs, job)
		}
	}
	t.addLanes(query, rows)
	for i, q := range query.Tallies {
		rows.Tallies[i] = t.readTallies(q)
	}
	if query.Prefixes {
		for row := range t.rows(`SELECT DISTINCT prefix FROM jobmill_tally`) {
			rows.Prefixes = append(rows.Prefixes, row.ColumnText(0))
		}
	}
	return rows
}

func (t *txn) addRecords(query *driver.Query, rows *driver.Rows) {
	for _, key := range query.Records {
		rows.Records = t.readRecords(rows.Records, selectRecord+whereRecord, key.Type, key.Name)
	}
	for i, q := range query.Ranges {
		rows.Ranges[i] = t.readRecords(nil, selectRecord+whereRange+` ORDER BY name LIMIT +?5`, q.Type, q.After, q.Before, q.Limit)
	}
	for i, q := range query.Due {
		rows.Due[i] = t.readRecords(nil, selectRecord+`INDEXED BY jobmill_record_by_due
			WHERE prefix = ?1 AND type = ?2 AND due > ?3 AND due <= ?4 AND due > 0 ORDER BY due LIMIT +?5`,
			q.Type, t.resolve(q.After), t.resolve(q.Until), q.Limit)
	}
}

func (t *txn) addLanes(query *driver.Query, rows *driver.Rows) {
	for i := range query.Places {
		t.eachPlace(&query.Places[i], func(found driver.Position) { rows.Places[i] = append(rows.Places[i], found) })
	}
	for i := range query.Counts {
		t.eachPlace(&query.Counts[i], func(driver.Position) { rows.Counts[i]++ })
	}
	if query.Open != nil {
		rows.Open = t.readOpenLanes(query.Open)
	}
	for i, q := range query.Waking {
		rows.Waking[i] = t.readLanes(selectLane+`INDEXED BY jobmill_lane_by_wake
			WHERE prefix = ? AND wake > ? AND wake <= ? AND wake > 0 AND wake < 9223372036854775807 ORDER BY wake LIMIT +?`,
			t.prefix, t.resolve(q.After), t.resolve(q.Until), q.Limit)
	}
	for i, q := range query.Classes {
		rows.Classes[i] = t.readLongestLanes(q)
	}
}

func (t *txn) readWorkers() (workers []driver.Worker) {
	for row := range t.rows(`SELECT id, version, at, data, claims FROM jobmill_worker WHERE prefix = ?`, t.prefix) {
		c := columns{row: row}
		workers = append(workers, driver.Worker{
			ID: driver.WorkerID(c.int64()), Version: driver.Version(c.int64()), At: c.time(),
			Data: c.bytes(), Claims: driver.UnpackClaims(c.raw()),
		})
	}
	return workers
}

const whereTallies = ` FROM jobmill_tally WHERE prefix = ? AND measure = ? AND item BETWEEN ? AND ?`

func (t *txn) readTallies(q driver.TallyQuery) (tallies []driver.Tally) {
	for row := range t.rows(`SELECT queue, kind, item, amount`+whereTallies, t.prefix, q.Measure, q.From, q.To) {
		c := columns{row: row}
		tallies = append(tallies, driver.Tally{
			Measure: q.Measure, Queue: c.name(&t.lastQueue), Kind: c.text(), Item: c.int64(), Amount: c.int64(),
		})
	}
	return tallies
}
