package sqlitestore

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
)

// Maintain implements [queue.Store].
func (s *Store) Maintain(ctx context.Context) (*queue.Chores, error) {
	chores := &queue.Chores{}
	return chores, s.read(ctx, func(t *txn) {
		for row := range t.rows(`SELECT id, exchange, shared, expires FROM jobmill_worker ORDER BY expires`) {
			if expires := row.ColumnInt64(3); expires > t.now {
				chores.NextDue = t.until(expires)
				break
			}
			orphan := queue.Orphan{Worker: queue.WorkerID(row.ColumnInt64(0)), Number: row.ColumnInt64(1), Shared: row.ColumnInt(2) != 0}
			for _, j := range t.jobs(selectJob+whereHeld, int64(orphan.Worker)) {
				orphan.Claims = append(orphan.Claims, j.claim())
			}
			chores.Orphans = append(chores.Orphans, orphan)
		}
	})
}
