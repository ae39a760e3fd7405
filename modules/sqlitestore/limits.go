package sqlitestore

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// never is the time of what no passing of time brings about.
const never = math.MaxInt64

// scope names a setting, or what a budget is for. A key's budget has the type SettingKeyLimit,
// also when its limit is its group's.
type scope struct {
	typ  queue.SettingType
	name string
}

// limits works out how many more jobs each queue, kind and key may start in this transaction.
type limits struct {
	*txn
	settings     map[scope]queue.Limit // All but those of single keys, of which there may be many.
	hasKeyLimits bool
	hasKindLimit bool
	budgets      map[scope]*budget
	unlimited    budget
}

type budget struct {
	scope
	limit       queue.Limit
	left, taken int

	// For a rate limit:
	rateLeft      int
	total, lastAt int64 // Of its latest row in jobmill_start.
	oldest        int64 // The first start within the window, or now.
}

const selectSetting = `SELECT type, name, concurrency, rate, per FROM jobmill_setting WHERE prefix = ? `

func scanSetting(row sqlite.Row) queue.Setting {
	return queue.Setting{Type: queue.SettingType(row.ColumnInt(0)), Name: row.ColumnText(1),
		Limit: queue.Limit{Concurrency: row.ColumnInt(2), Rate: row.ColumnInt(3), Per: time.Duration(row.ColumnInt64(4)) * time.Microsecond}}
}

func (t *txn) limits() *limits {
	l := &limits{txn: t, unlimited: budget{left: math.MaxInt}}
	for row := range t.rows(selectSetting+`AND type <= 5 ORDER BY type`, t.prefix) {
		setting := scanSetting(row)
		if l.hasKeyLimits = setting.Type == queue.SettingKeyLimit; l.hasKeyLimits {
			break
		}
		l.hasKindLimit = l.hasKindLimit || setting.Type == queue.SettingKindLimit
		set(&l.settings, scope{setting.Type, setting.Name}, setting.Limit)
	}
	return l
}

func (l *limits) ofQueue(name string) *budget {
	if _, paused := l.settings[scope{queue.SettingPause, name}]; paused {
		return &budget{}
	}
	s := scope{queue.SettingQueueLimit, name}
	return l.budget(s, l.settings[s], func() int64 { return l.runningIn(`queue = ?2`, queue.StoredQueue(l.prefix, name)) })
}

func (l *limits) ofKind(name string) *budget {
	s := scope{queue.SettingKindLimit, name}
	return l.budget(s, l.settings[s], func() int64 { return l.runningIn(`prefix = ?1 AND kind = ?2`, name) })
}

// runningIn counts the handlers of some streams, those of cancelled jobs included.
func (l *limits) runningIn(streams, name string) int64 {
	l.flushCounts()
	running, _ := l.number(`SELECT sum(running + (SELECT count(*) FROM jobmill_revoked WHERE stream = s.id)) FROM jobmill_stream s WHERE `+streams, l.prefix, name)
	return running
}

func (l *limits) ofKey(key string) *budget {
	s := scope{queue.SettingKeyLimit, key}
	if key == "" {
		return &l.unlimited
	} else if known := l.budgets[s]; known != nil {
		return known
	}
	group, _, _ := strings.Cut(key, ":")
	limit := l.settings[scope{queue.SettingGroupLimit, group}]
	if l.hasKeyLimits {
		for row := range l.rows(selectSetting+`AND type = 5 AND name = ?`, l.prefix, key) {
			limit = scanSetting(row).Limit
		}
	}
	return l.budget(s, limit, func() int64 {
		running, _ := l.number(`SELECT running FROM jobmill_key WHERE prefix = ? AND limit_key = ?`, l.prefix, key)
		return running
	})
}

func (l *limits) budget(s scope, limit queue.Limit, running func() int64) *budget {
	if limit == (queue.Limit{}) {
		return &l.unlimited
	} else if known := l.budgets[s]; known != nil {
		return known
	}
	b := &budget{scope: s, limit: limit, left: math.MaxInt}
	if limit.Concurrency > 0 {
		b.left = max(limit.Concurrency-int(running()), 0)
	}
	if limit.Rate > 0 {
		l.readStarts(b)
		b.left = min(b.left, b.rateLeft)
	}
	set(&l.budgets, s, b)
	return b
}

func (l *limits) readStarts(b *budget) {
	const starts = `SELECT at, total, jobs FROM jobmill_start WHERE prefix = ? AND type = ? AND name = ? `
	for row := range l.rows(starts+`ORDER BY at DESC, total DESC LIMIT 1`, l.prefix, int(b.typ), b.name) {
		b.lastAt, b.total = row.ColumnInt64(0), row.ColumnInt64(1)
	}
	b.rateLeft, b.oldest = b.limit.Rate, l.now
	for row := range l.rows(starts+`AND at > ? ORDER BY at, total LIMIT 1`, l.prefix, int(b.typ), b.name, l.now-b.limit.Per.Microseconds()) {
		inWindow := int(b.total - row.ColumnInt64(1) + row.ColumnInt64(2))
		b.rateLeft, b.oldest = max(b.limit.Rate-inWindow, 0), row.ColumnInt64(0)
	}
}

func (b *budget) spend(jobs int) { b.left, b.taken = b.left-jobs, b.taken+jobs }

// opensAt returns when a spent rate has room again. For a concurrency limit that is never:
// only the end of a handler makes room.
func (b *budget) opensAt() int64 {
	if b.limit.Rate > 0 && b.taken >= b.rateLeft {
		return b.oldest + b.limit.Per.Microseconds()
	}
	return never
}

func (l *limits) nextOpening() (at int64) {
	at = never
	for _, b := range l.budgets {
		at = min(at, b.opensAt())
	}
	return at
}

func (l *limits) openKinds(kinds []string) []string {
	if !l.hasKindLimit {
		return kinds
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return l.ofKind(kind).left == 0 })
}

func (l *limits) recordStarts() {
	for _, b := range l.budgets {
		if b.limit.Rate > 0 && b.taken > 0 {
			at := max(l.now, b.lastAt)
			l.exec(`INSERT INTO jobmill_start VALUES (?, ?, ?, ?, ?, ?, ?)`,
				l.prefix, int(b.typ), b.name, at, b.total+int64(b.taken), b.taken, at+b.limit.Per.Microseconds())
		}
	}
}

type limitKey struct{ prefix, key string }

func (t *txn) useKey(s *stream, key string, change int) {
	if key != "" {
		set(&t.keys, limitKey{s.prefix, key}, t.keys[limitKey{s.prefix, key}]+change)
	}
}

func (t *txn) flushKeys() {
	anyParked := len(t.keys) > 0 && t.exists(`SELECT 1 FROM jobmill_lane INDEXED BY jobmill_lane_parked WHERE parked > 0 AND parked = ?`, int64(never))
	for k, change := range t.keys {
		if change > 0 {
			t.exec(`INSERT INTO jobmill_key VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET running = running + ?3`, k.prefix, k.key, change)
		} else if change < 0 {
			if t.exec(`DELETE FROM jobmill_key WHERE prefix = ? AND limit_key = ? AND running = -?`, k.prefix, k.key, change) == 0 {
				t.exec(`UPDATE jobmill_key SET running = running + ? WHERE prefix = ? AND limit_key = ?`, change, k.prefix, k.key)
			}
			if anyParked {
				t.exec(`UPDATE jobmill_lane SET parked = 0 WHERE limit_key = ? AND +parked = ?`, k.key, int64(never))
			}
		}
	}
	clear(t.keys)
}
