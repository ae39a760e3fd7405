package sqlitestore

import (
	"cmp"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// lane is a run of ready jobs that are alike to a claim.
type lane struct {
	stream   *stream
	key      string // The limit key, or empty.
	priority int
	suspect  bool
}

const (
	whereLane = `stream = ?1 AND limit_key = ?2 AND priority = ?3 AND suspect = ?4`
	inLane    = `INDEXED BY jobmill_job_ready WHERE state = 3 AND ` + whereLane
)

// args returns the arguments of whereLane, followed by more.
func (l lane) args(more ...any) []any {
	return append([]any{l.stream.id, l.key, l.priority, l.suspect}, more...)
}

type laneChange struct {
	shrunk bool
	head   int64 // The oldest time among the jobs added.
}

func (t *txn) flushLanes() {
	for l, change := range t.lanes {
		head, filled := change.head, true
		if change.shrunk {
			head, filled = t.number(`SELECT at FROM jobmill_job `+inLane+` ORDER BY at LIMIT 1`, l.args()...)
		}
		if !filled {
			t.exec(`DELETE FROM jobmill_lane WHERE `+whereLane, l.args()...)
			continue
		}
		t.exec(`INSERT INTO jobmill_lane (stream, limit_key, priority, suspect, queue, kind, head) VALUES (?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET head = excluded.head WHERE excluded.head < head OR ? AND excluded.head > head`,
			l.args(l.stream.storedQueue(), l.stream.kind, head, change.shrunk)...)
	}
	clear(t.lanes)
}

type openLane struct {
	lane
	head int64
	last bool // Its kind has further lanes, which were not read.
}

// openLanes returns enough of a queue's lanes to fill the slots, in claim order. It reads them kind
// by kind, and seeks past a kind as soon as that proves unwanted or has given enough.
func (t *txn) openLanes(queueName string, kinds []string, slots int, suspects bool) (lanes []openLane) {
	for from, more := "", slots > 0; more; {
		more = false
		kind, taken := "", 0
		for row := range t.rows(`SELECT kind, stream, limit_key, priority, suspect, head FROM jobmill_lane INDEXED BY jobmill_lane_open
			WHERE parked = 0 AND queue = ? AND kind >= ? ORDER BY kind, priority DESC, head`, queue.StoredQueue(t.prefix, queueName), from) {
			if string(row.ColumnRawBlob(0)) != kind {
				kind, taken = row.ColumnText(0), 0
			}
			next, wanted := slices.BinarySearch(kinds, kind)
			if !wanted || taken == slots {
				if wanted {
					next, lanes[len(lanes)-1].last = next+1, true
				}
				if more = next < len(kinds); more {
					from = kinds[next]
				}
				break
			}
			suspect := row.ColumnInt(4) != 0
			if !suspect {
				taken++
			} else if !suspects {
				continue
			}
			s := t.remember(&stream{id: row.ColumnInt64(1), prefix: t.prefix, queue: queueName, kind: kind})
			lanes = append(lanes, openLane{lane: lane{s, row.ColumnText(2), row.ColumnInt(3), suspect}, head: row.ColumnInt64(5)})
		}
	}
	slices.SortStableFunc(lanes, func(a, b openLane) int { return cmp.Or(b.priority-a.priority, cmp.Compare(a.head, b.head)) })
	return lanes
}
