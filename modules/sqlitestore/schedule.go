package sqlitestore

import (
	"context"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// SaveSchedule implements [queue.Store].
func (s *Store) SaveSchedule(ctx context.Context, prefix string, row queue.ScheduleRow, previous int64, jobs []queue.NewJob) (saved bool, err error) {
	err = s.write(ctx, prefix, func(t *txn) {
		version, _ := t.number(`SELECT version FROM jobmill_schedule WHERE prefix = ? AND name = ?`, prefix, row.Name)
		if version != previous {
			saved = version == row.Version || version == 0 && row.Data == nil
			return
		}
		var nextAt any
		if !row.NextAt.IsZero() {
			nextAt = row.NextAt.UnixMicro()
		}
		if saved = true; row.Data == nil {
			t.exec(`DELETE FROM jobmill_schedule WHERE prefix = ? AND name = ?`, prefix, row.Name)
		} else {
			t.exec(`REPLACE INTO jobmill_schedule VALUES (?, ?, ?, ?, ?)`, prefix, row.Name, row.Version, nextAt, row.Data)
		}
		t.fail(t.insertAll(jobs).Err)
	})
	return saved && err == nil, err
}

// Schedules implements [queue.Reader].
func (s *Store) Schedules(ctx context.Context, prefix, name string) (rows []queue.ScheduleRow, now time.Time, err error) {
	err = s.read(ctx, prefix, func(t *txn) {
		if now = timeOf(t.now); name == "" {
			rows = t.schedules(`AND ? ORDER BY name`, true)
		} else {
			rows = t.schedules(`AND name = ?`, name)
		}
	})
	return rows, now, err
}

func (t *txn) schedules(condition string, arg any) (rows []queue.ScheduleRow) {
	for row := range t.rows(`SELECT name, version, next_at, data FROM jobmill_schedule WHERE prefix = ? `+condition, t.prefix, arg) {
		rows = append(rows, queue.ScheduleRow{Name: row.ColumnText(0), Version: row.ColumnInt64(1), NextAt: timeOrZero(row.ColumnInt64(2)), Data: blobOf(row, 3)})
	}
	return rows
}

func timeOrZero(micros int64) time.Time {
	if micros <= 0 {
		return time.Time{}
	}
	return timeOf(micros)
}
