package sqlitestore

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// placesAtOnce is how many places of one lane and time a statement inserts, which saves most of the cost of each.
const placesAtOnce = 8

// With OR FAIL, SQLite keeps no journal for the statement alone. A failure undoes the whole change anyway.
const insertPlace = `INSERT OR FAIL INTO jobmill_place (lane, at, job) VALUES (?1, ?2, ?3)`

var insertPlaces = insertPlace + strings.Repeat(`, (?1, ?2, ?)`, placesAtOnce-1)

func (t *txn) addPlaces(places []driver.Place) {
	for len(places) > 0 {
		first := &places[0]
		differs := func(other driver.Place) bool { return other.Lane != first.Lane || other.At != first.At }
		if len(places) < placesAtOnce || slices.ContainsFunc(places[1:placesAtOnce], differs) {
			t.exec(insertPlace, first.Lane[:], t.resolve(first.At), first.Job[:])
			places = places[1:]
			continue
		}
		t.exec(insertPlaces, first.Lane[:], t.resolve(first.At), first.Job[:], places[1].Job[:], places[2].Job[:],
			places[3].Job[:], places[4].Job[:], places[5].Job[:], places[6].Job[:], places[7].Job[:])
		places = places[placesAtOnce:]
	}
}

func (t *txn) removePlace(place *driver.Place) {
	t.guard(t.exec(`DELETE FROM jobmill_place WHERE lane = ? AND at = ? AND job = ?`, place.Lane[:], int64(place.At), place.Job[:]) > 0)
}

const wherePlaces = ` FROM jobmill_place WHERE lane = ? AND (at, job) > (?, ?) AND (at, job) < (?, ?)`

func placeArgs(q *driver.PlaceQuery) []any {
	return []any{q.Lane[:], int64(q.After.At), q.After.Job[:], int64(q.Before.At), q.Before.Job[:], q.Limit}
}

func (t *txn) readPlaces(q *driver.PlaceQuery) []driver.Position {
	if q.Descending {
		return t.positions(`SELECT at, job`+wherePlaces+` ORDER BY at DESC, job DESC LIMIT +?`, placeArgs(q)...)
	}
	return t.positions(`SELECT at, job`+wherePlaces+` ORDER BY at, job LIMIT +?`, placeArgs(q)...)
}

func (t *txn) countPlaces(q *driver.PlaceQuery) int {
	count, _ := t.number(`SELECT count(*) FROM (SELECT 1`+wherePlaces+` LIMIT +?)`, placeArgs(q)...)
	return int(count)
}

func (t *txn) positions(query string, args ...any) (positions []driver.Position) {
	for row := range t.rows(query, args...) {
		c := columns{row: row}
		positions = append(positions, driver.Position{At: c.time(), Job: c.id()})
	}
	return positions
}

// changeLane takes a lane's first jobs, and writes its row.
func (t *txn) changeLane(index int, lane *driver.LaneChange, written *driver.Written) {
	const grow = `UPDATE jobmill_lane SET jobs = jobs + ? WHERE id = ? AND wake = ? AND head_at <= ?`
	keepsHead := lane.Take == 0 && lane.Added > 0 && lane.Wake != driver.AtHead && lane.From.At == driver.Never
	if keepsHead && t.exec(grow, lane.Added, lane.ID[:], int64(lane.Wake), int64(t.now)) > 0 {
		return
	}
	first := t.positions(`SELECT at, job FROM jobmill_place WHERE lane = ? ORDER BY at, job LIMIT +?`, lane.ID[:], lane.Take+1)
	taken, rest := first[:min(len(first), lane.Take)], first[min(len(first), lane.Take):]
	if len(taken) > 0 {
		last := &taken[len(taken)-1]
		t.exec(`DELETE FROM jobmill_place WHERE lane = ? AND (at, job) <= (?, ?)`, lane.ID[:], int64(last.At), last.Job[:])
		t.readJobsAt(taken, func(job *driver.Job) { written.Taken = append(written.Taken, driver.Taken{Lane: index, Job: job}) })
	}
	if len(rest) == 0 {
		t.exec(`DELETE FROM jobmill_lane WHERE id = ?`, lane.ID[:])
		return
	}
	t.putLane(lane, lane.Added-len(taken), &rest[0])
}

func (t *txn) putLane(lane *driver.LaneChange, added int, head *driver.Position) {
	wake := lane.Wake
	if wake == driver.AtHead {
		wake = head.At
	}
	// A statement that does not set the indexed columns leaves the pages of their indexes alone.
	const advance = `UPDATE jobmill_lane SET jobs = jobs + ?, head_job = ? WHERE id = ? AND wake = ? AND head_at = ?`
	if lane.Take > 1 && t.exec(advance, added, head.Job[:], lane.ID[:], int64(wake), int64(head.At)) > 0 {
		return
	}
	t.exec(`INSERT INTO jobmill_lane (id, prefix, class, queue, kind, key, rank, jobs, head_at, head_job, wake)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?8, ?9, ?10, ?11)
		ON CONFLICT DO UPDATE SET jobs = jobs + ?8, head_at = ?9, head_job = ?10, wake = ?11`,
		lane.ID[:], t.prefix, int(lane.Class), lane.Queue, lane.Kind, lane.Key, lane.Rank,
		added, int64(head.At), head.Job[:], int64(wake))
}

const selectLane = `SELECT id, class, queue, kind, key, rank, jobs, head_at, head_job, wake FROM jobmill_lane `

func (t *txn) scanLane(row sqlite.Row) driver.LaneRow {
	c := columns{row: row}
	return driver.LaneRow{
		ID: driver.LaneID(c.id()),
		Lane: driver.Lane{
			Class: driver.Class(c.int()), Queue: c.name(&t.lastQueue), Kind: c.name(&t.lastKind), Key: c.text(), Rank: c.int(),
		},
		Jobs: c.int(), Head: driver.Position{At: c.time(), Job: c.id()}, Wake: c.time(),
	}
}

func (t *txn) readLanes(query string, args ...any) (lanes []driver.LaneRow) {
	for row := range t.rows(query, args...) {
		lanes = append(lanes, t.scanLane(row))
	}
	return lanes
}

func (t *txn) readOpenLanes(q *driver.OpenQuery) (lanes []driver.LaneRow) {
	const open = selectLane + `INDEXED BY jobmill_lane_by_head WHERE wake = 0 AND prefix = ?1 AND queue = ?2 AND class <> ?3`
	const inOrder = ` ORDER BY rank DESC, head_at`
	query, args := open+inOrder, []any{t.prefix, "", int(q.ExceptClass)}
	if len(q.ExceptKeys) > 0 {
		keys, err := json.Marshal(q.ExceptKeys)
		t.fail(err)
		query, args = open+` AND key NOT IN (SELECT value FROM json_each(?4))`+inOrder, append(args, string(keys))
	}
	for _, queue := range q.Queues {
		most := min(len(lanes)+q.PerQueue, q.Limit)
		if len(lanes) == most {
			break
		}
		args[1] = queue
		for row := range t.rows(query, args...) {
			if lane := t.scanLane(row); slices.Contains(q.Kinds, lane.Kind) {
				lanes = append(lanes, lane)
			}
			if len(lanes) == most {
				break
			}
		}
	}
	return lanes
}
