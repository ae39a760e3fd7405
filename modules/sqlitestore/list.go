package sqlitestore

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
)

// List implements [queue.Reader]. It merges the leading positions of each index range that can hold
// a match, and then reads only the jobs on the page.
func (s *Store) List(ctx context.Context, prefix string, query queue.Query) (*queue.Listing, error) {
	return view(ctx, s, prefix, func(t *txn) *queue.Listing {
		m := t.newMerge(query)
		if query.ID.IsZero() && query.UniqueKey == "" && query.Batch.IsZero() && query.Failure == 0 && query.Node == 0 {
			m.addStreams()
		} else {
			m.addFew()
		}
		selectOne := selectJob
		if query.Details {
			selectOne = selectJobWithPayload
		}
		listing := &queue.Listing{Now: timeOf(t.now)}
		for _, p := range m.page {
			if j := t.firstJob(selectOne+`WHERE seq = ?`, p.seq); j != nil {
				listing.Jobs = append(listing.Jobs, t.public(j, query.Details))
			}
		}
		return listing
	})
}

type position struct{ at, seq int64 }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.at, other.at), cmp.Compare(p.seq, other.seq))
}

// merge collects the first positions, in the query's order, among several ranges.
type merge struct {
	*txn
	query     queue.Query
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

const selectPosition = `SELECT at, seq FROM jobmill_job `

func (m *merge) addStreams() {
	for _, s := range m.counted() {
		for state := queue.Waiting; state <= queue.Expired; state++ {
			if s.counts[state] == 0 || !m.query.Admits(s.queue, s.kind, state) {
				continue
			}
			m.add(selectPosition+inState+`state = ?1 AND stream = ?2`, int(state), s.id)
			switch state {
			case queue.Cancelled:
				m.add(selectPosition+inState+`state = ?1 AND stream = ?2`, revivableState, s.id)
			case queue.Ready:
				for row := range m.rows(`SELECT priority, suspect FROM jobmill_lane WHERE limit_key = '' AND stream = ?`, s.id) {
					m.add(selectPosition+inLane, s.id, "", row.ColumnInt(0), row.ColumnInt(1))
				}
			}
		}
	}
}

// addFew serves a query that names its jobs by id, key, group, batch or node. The narrowest of those leads.
func (m *merge) addFew() {
	q := m.query
	states := 0
	for _, state := range q.States {
		if states |= 1 << state; state == queue.Cancelled {
			states |= 1 << revivableState
		}
	}
	var batch int64
	if !q.Batch.IsZero() {
		followUp := m.job(q.Batch)
		if followUp == nil {
			return
		}
		batch = followUp.seq
	}
	var storedQueue string
	if q.Queue != "" {
		storedQueue = queue.StoredQueue(m.prefix, q.Queue)
	}

	var lead string
	var leadArg any
	switch {
	case !q.ID.IsZero():
		j := m.job(q.ID)
		if j == nil {
			return
		}
		lead, leadArg = selectPosition+`WHERE seq = ?8`, j.seq
	case q.UniqueKey != "":
		lead, leadArg = selectPosition+`NOT INDEXED WHERE seq IN (SELECT job FROM jobmill_unique WHERE prefix = ?1 AND key = ?8)`, q.UniqueKey
	case q.Node != 0:
		lead = selectPosition + inState + `state = 4`
	case q.Failure != 0:
		lead = `SELECT at, seq FROM (SELECT f.at, f.job AS seq, state, stream, worker FROM jobmill_failure f
			CROSS JOIN jobmill_job j ON j.seq = f.job WHERE prefix = ?1 AND failure = ?7) WHERE 1`
	default:
		// Members are read in about the order of the list, so that the sort rejects most at first sight.
		members := `SELECT parent FROM jobmill_edge WHERE child = ?8 AND condition = 4 ORDER BY parent`
		if !q.Ascending {
			members += ` DESC`
		}
		lead = `SELECT at, seq FROM (` + members + ` LIMIT -1) CROSS JOIN jobmill_job NOT INDEXED ON seq = parent WHERE 1`
		leadArg, batch = batch, 0
	}
	m.add(strings.Join([]string{lead,
		`+stream IN (SELECT s.id FROM jobmill_stream s WHERE s.prefix = ?1 AND ?2 IN ('', s.queue) AND ?3 IN ('', s.kind))`,
		`(?4 = 0 OR ?4 & (1 << state))`,
		`(?5 = 0 OR EXISTS (SELECT 1 FROM jobmill_edge WHERE parent = seq AND child = ?5 AND condition = 4))`,
		`(?6 = 0 OR worker = ?6 AND state = 4)`,
		`(?7 = 0 OR state = 6 AND EXISTS (SELECT 1 FROM jobmill_detail WHERE job = seq AND failure = ?7))`,
	}, " AND "), m.prefix, storedQueue, q.Kind, states, batch, int64(q.Node), int64(q.Failure), leadArg)
}
