package sqlitestore

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// Maintain implements [queue.Store].
func (s *Store) Maintain(ctx context.Context, prefix string) (*queue.Chores, error) {
	chores, mustWrite := &queue.Chores{}, false
	err := s.read(ctx, prefix, func(t *txn) {
		chores.Now = timeOf(t.now)
		t.findOrphans(chores, &s.liveness)
		chores.Schedules = t.schedules(`AND next_at <= ? ORDER BY next_at LIMIT 100`, t.now)
		if at, found := t.number(`SELECT next_at FROM jobmill_schedule WHERE prefix = ? AND next_at > ? ORDER BY next_at LIMIT 1`, prefix, t.now); found {
			chores.NextDue = queue.Sooner(chores.NextDue, t.until(at))
		}
		deadline, found := t.number(`SELECT deadline FROM jobmill_job WHERE deadline > 0 ORDER BY deadline LIMIT 1`)
		if found {
			chores.NextDue = queue.Sooner(chores.NextDue, t.until(deadline+1))
		}
		chores.More, mustWrite = len(chores.Schedules) == 100, found && deadline < t.now || t.purgeIsDue()
	})
	if err != nil || !mustWrite {
		return chores, err
	}
	return chores, s.write(ctx, prefix, func(t *txn) {
		for _, j := range t.jobs(selectJob+`WHERE deadline > 0 AND deadline < ? ORDER BY deadline LIMIT +?`, t.now, batchSize) {
			t.move(j, queue.Expired, t.now)
			chores.Expired++
		}
		t.settleGates()
		purging := t.purgeIsDue() && t.purge()
		chores.More = chores.More || chores.Expired > 0 || purging
	})
}

func (t *txn) findOrphans(chores *queue.Chores, liveness *liveness) {
	for row := range t.rows(`SELECT id, exchange, shared, expires FROM jobmill_worker WHERE prefix = ? ORDER BY expires`, t.prefix) {
		orphan := queue.Orphan{Worker: queue.WorkerID(row.ColumnInt64(0)), Number: row.ColumnInt64(1), Shared: row.ColumnInt(2) != 0}
		orphan.Dead = liveness.dead(orphan.Worker)
		if expires := row.ColumnInt64(3); expires > t.now && !orphan.Dead {
			chores.NextDue = queue.Sooner(chores.NextDue, t.until(expires))
			continue
		}
		for _, j := range t.jobs(selectJob+whereHeld, int64(orphan.Worker)) {
			orphan.Claims = append(orphan.Claims, j.claim())
		}
		chores.Orphans = append(chores.Orphans, orphan)
	}
}

func (t *txn) purgeIsDue() bool {
	return !t.exists(`SELECT 1 FROM jobmill_purge WHERE prefix = ? AND next_at > ?`, t.prefix, t.now)
}

// purge deletes one batch of what is past its time, and reports whether there is more.
func (t *txn) purge() (more bool) {
	retention := queue.RetentionOf(t.settings(queue.SettingRetention))
	room := batchSize
	for _, s := range t.counted() {
		for state, keep := range retention {
			if s.counts[state] == 0 || room == 0 {
				continue
			}
			// Each job is read again, since removing one can change another.
			for _, seq := range t.numbers(`SELECT seq FROM jobmill_job `+inState+`state = ? AND stream = ? AND at < ? ORDER BY at LIMIT +?`,
				int(state), s.id, t.now-keep.Microseconds(), room) {
				if j := t.jobAt(seq); j != nil {
					t.remove(j)
				}
				room--
			}
		}
	}
	room -= t.exec(`DELETE FROM jobmill_start WHERE (prefix, type, name, at, total) IN
		(SELECT prefix, type, name, at, total FROM jobmill_start WHERE expires <= ? LIMIT +?)`, t.now, room)
	if room == 0 || len(t.gates) > 0 {
		return true
	}
	t.exec(`DELETE FROM jobmill_history WHERE prefix = ? AND minute < ?`, t.prefix, t.now-queue.HistoryKept.Microseconds())
	pause := min(max(slices.Min(slices.Collect(maps.Values(retention)))/100, time.Second), time.Minute)
	t.exec(`REPLACE INTO jobmill_purge VALUES (?, ?)`, t.prefix, t.now+pause.Microseconds())
	return false
}
