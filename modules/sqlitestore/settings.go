package sqlitestore

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
)

// Configure implements [queue.Store].
func (s *Store) Configure(ctx context.Context, prefix string, setting queue.Setting) error {
	return s.write(ctx, prefix, func(t *txn) {
		if setting.Limit == (queue.Limit{}) {
			t.exec(`DELETE FROM jobmill_setting WHERE prefix = ? AND type = ? AND name = ?`, prefix, int(setting.Type), setting.Name)
		} else {
			t.exec(`REPLACE INTO jobmill_setting VALUES (?, ?, ?, ?, ?, ?)`,
				prefix, int(setting.Type), setting.Name, setting.Concurrency, setting.Rate, setting.Per.Microseconds())
		}
		switch setting.Type {
		case queue.SettingGroupLimit, queue.SettingKeyLimit:
			t.exec(`UPDATE jobmill_lane SET parked = 0 WHERE parked > 0`)
		case queue.SettingRetention:
			t.exec(`DELETE FROM jobmill_purge WHERE prefix = ?`, prefix)
		}
	})
}

// Settings implements [queue.Reader].
func (s *Store) Settings(ctx context.Context, prefix string) ([]queue.Setting, error) {
	return view(ctx, s, prefix, func(t *txn) []queue.Setting { return t.settings(queue.SettingPause) })
}

func (t *txn) settings(from queue.SettingType) (settings []queue.Setting) {
	for row := range t.rows(selectSetting+`AND type >= ? ORDER BY type, name`, t.prefix, int(from)) {
		settings = append(settings, scanSetting(row))
	}
	return settings
}
