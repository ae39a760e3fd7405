package sqlitestore

import (
	"cmp"
	"math"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

type position struct{ at, seq int64 }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.at, other.at), cmp.Compare(p.seq, other.seq))
}

// merge collects the first positions, in the query's order, among several ranges.
type merge struct {
	*txn
	query     queue.Query
	batch     int64    // The row of the query's batch, or zero.
	low, high position // Exclusive bounds, which close in as the page fills.
	page      []position
}

func (t *txn) newMerge(query queue.Query) *merge {
	m := &merge{txn: t, query: query, low: position{math.MinInt64, 0}, high: position{math.MaxInt64, 0}}
	if !query.Since.IsZero() {
		m.low = position{query.Since.UnixMicro(), -1}
	}
	if !query.Until.IsZero() {
		m.high = position{query.Until.UnixMicro(), math.MaxInt64}
	}
	if query.After != nil {
		after := position{query.After.At.UnixMicro(), preferredSeq(query.After.ID)}
		if j := t.job(query.After.ID); j != nil {
			after.seq = j.seq
		}
		if query.Ascending && after.compare(m.low) > 0 {
			m.low = after
		} else if !query.Ascending && after.compare(m.high) < 0 {
			m.high = after
		}
	}
	return m
}

// add merges one range: a query for "at" and "seq" that ends in a condition, with numbered parameters below 10.
// SQLite seeks by a row value only on its first column here, so the jobs that tie with a bound are read by themselves.
func (m *merge) add(source string, args ...any) {
	bound, order := m.high, ` ORDER BY at DESC, seq DESC LIMIT +?14`
	ties := ` AND at = ?12 AND seq < ?13 AND (at > ?10 OR at = ?10 AND seq > ?11)`
	rest := ` AND at < ?12 AND at >= ?10 AND (at > ?10 OR seq > ?11)`
	if m.query.Ascending {
		bound, order = m.low, ` ORDER BY at, seq LIMIT +?14`
		ties = ` AND at = ?10 AND seq > ?11 AND (at < ?12 OR at = ?12 AND seq < ?13)`
		rest = ` AND at > ?10 AND at <= ?12 AND (at < ?12 OR seq < ?13)`
	}
	args = slices.Concat(args, make([]any, 9-len(args)), []any{m.low.at, m.low.seq, m.high.at, m.high.seq, m.query.Limit})
	before := len(m.page)
	for _, part := range []string{ties, rest} {
		if part == ties && (bound.at == math.MinInt64 || bound.at == math.MaxInt64) || len(m.page)-before >= m.query.Limit {
			continue
		}
		for row := range m.rows(source+part+order, args...) {
			m.page = append(m.page, position{row.ColumnInt64(0), row.ColumnInt64(1)})
		}
	}
	if len(m.page) > before {
		m.trim()
	}
}

func (m *merge) trim() {
	if slices.SortFunc(m.page, position.compare); !m.query.Ascending {
		slices.Reverse(m.page)
	}
	if len(m.page) < m.query.Limit {
		return
	}
	if m.page = m.page[:m.query.Limit]; m.query.Ascending {
		m.high = m.page[len(m.page)-1]
	} else {
		m.low = m.page[len(m.page)-1]
	}
}

// indexRange is a source for add, and the time of its first job in the query's order.
type indexRange struct {
	first int64
	args  []any
}

// addRanges merges ranges of one source, the most promising first, until no other can reach the page.
func (m *merge) addRanges(source string, ranges []indexRange) {
	if slices.SortFunc(ranges, func(a, b indexRange) int { return cmp.Compare(a.first, b.first) }); !m.query.Ascending {
		slices.Reverse(ranges)
	}
	for _, r := range ranges {
		if r.first < m.low.at || r.first > m.high.at {
			return
		}
		m.add(source, r.args...)
	}
}
