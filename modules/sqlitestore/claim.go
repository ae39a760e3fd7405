package sqlitestore

import (
	"cmp"
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// Pending implements [queue.Store].
func (s *Store) Pending(ctx context.Context, demand queue.Demand) (pending bool, err error) {
	demand.Slots = min(demand.Slots, 1)
	err = s.read(ctx, func(t *txn) {
		due, scheduled := t.nextDue()
		pending = scheduled && due <= t.now ||
			slices.ContainsFunc(demand.Queues, func(name string) bool { return len(t.openLanes(name, demand)) > 0 })
	})
	return pending, err
}

// claim leases up to demand.Slots jobs to a worker.
func (t *txn) claim(demand queue.Demand, worker queue.WorkerID, token int64) (claims []queue.Claim) {
	t.flushLanes()
	for _, name := range demand.Queues {
		for _, l := range t.openLanes(name, demand) {
			want := demand.Slots
			if l.suspect {
				if !demand.Suspect {
					continue
				}
				want, demand.Suspect = 1, false
			}
			jobs := t.jobs(selectJobWithPayload+`INDEXED BY jobmill_job_ready
				WHERE state = 3 AND stream = ? AND priority = ? AND suspect = ? ORDER BY at, seq LIMIT +?`, l.stream.id, l.priority, l.suspect, want)
			claims = slices.Grow(claims, len(jobs))
			for _, j := range jobs {
				j.attempt, j.worker, j.started = j.attempt+1, worker, token
				t.move(j, queue.Running, t.now)
				claims = append(claims, j.claim())
			}
			if demand.Slots -= len(jobs); demand.Slots == 0 {
				return claims
			}
		}
	}
	return claims
}

type openLane struct {
	lane
	head int64
}

// openLanes returns enough lanes of one queue to meet the demand, in claim order. It reads the lanes kind
// by kind, and seeks past a kind as soon as that proves unwanted or has given enough.
func (t *txn) openLanes(queueName string, demand queue.Demand) (lanes []openLane) {
	for from, more := "", demand.Slots > 0; more; {
		more = false
		kind, taken := "", 0
		for row := range t.rows(`SELECT kind, stream, priority, suspect, head FROM jobmill_lane INDEXED BY jobmill_lane_open
			WHERE queue = ? AND kind >= ? ORDER BY kind, priority DESC, head`, queueName, from) {
			if string(row.ColumnRawBlob(0)) != kind {
				kind, taken = row.ColumnText(0), 0
			}
			next, wanted := slices.BinarySearch(demand.Kinds, kind)
			if !wanted || taken == demand.Slots {
				if wanted {
					next++
				}
				if more = next < len(demand.Kinds); more {
					from = demand.Kinds[next]
				}
				break
			}
			suspect := row.ColumnInt(3) != 0
			if !suspect {
				taken++
			} else if !demand.Suspect {
				continue
			}
			s := t.remember(&stream{id: row.ColumnInt64(1), queue: queueName, kind: kind})
			lanes = append(lanes, openLane{lane{stream: s, priority: row.ColumnInt(2), suspect: suspect}, row.ColumnInt64(4)})
		}
	}
	slices.SortStableFunc(lanes, func(a, b openLane) int { return cmp.Or(b.priority-a.priority, cmp.Compare(a.head, b.head)) })
	return lanes
}
