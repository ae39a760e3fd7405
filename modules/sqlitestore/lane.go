package sqlitestore

import (
	"encoding/json"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// changeLane takes a lane's first jobs, and writes its row.
func (t *txn) changeLane(index int, lane *driver.LaneChange, written *driver.Written) {
	const grow = `UPDATE jobmill_lane SET jobs = jobs + ? WHERE id = ? AND wake = ? AND head_at <= ?`
	keepsHead := lane.Take == 0 && lane.Added > 0 && lane.Wake != driver.AtHead && lane.From.At == driver.Never
	if keepsHead && t.exec(grow, lane.Added, lane.ID[:], int64(lane.Wake), int64(t.now)) > 0 {
		return
	}
	taken, head := t.takePlaces(&lane.ID, lane.Take)
	t.readJobsAt(taken, func(job *driver.Job) { written.Taken = append(written.Taken, driver.Taken{Lane: index, Job: job}) })
	if head == nil {
		t.exec(`DELETE FROM jobmill_lane WHERE id = ?`, lane.ID[:])
		return
	}
	t.putLane(lane, lane.Added-len(taken), head)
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

func (t *txn) readLongestLanes(q driver.ClassQuery) []driver.LaneRow {
	const ofClass = selectLane + `INDEXED BY jobmill_lane_by_class WHERE prefix = ?1 AND class = ?2`
	const longest = ` ORDER BY jobs DESC LIMIT +?3`
	if q.Key == "" {
		return t.readLanes(ofClass+longest, t.prefix, int(q.Class), q.Limit)
	}
	return t.readLanes(ofClass+` AND key = ?4`+longest, t.prefix, int(q.Class), q.Limit, q.Key)
}
