package sqlitestore

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// List implements [queue.Reader]. It merges the leading positions of each index range that can hold
// a match, and then reads only the jobs on the page.
func (s *Store) List(ctx context.Context, prefix string, query queue.Query) (*queue.Listing, error) {
	return view(ctx, s, prefix, func(t *txn) *queue.Listing {
		m := t.newMerge(query)
		m.addMatches()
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

const (
	selectPosition = `SELECT at, seq FROM jobmill_job `
	selectRunning  = selectPosition + inState + `state = 4`
)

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

// addMatches lets the narrowest part of the query lead, and checks the rest on what that finds.
func (m *merge) addMatches() {
	q := m.query
	if !q.Batch.IsZero() {
		followUp := m.job(q.Batch)
		if followUp == nil {
			return
		}
		m.batch = followUp.seq
	}
	switch {
	case !q.ID.IsZero():
		if j := m.job(q.ID); j != nil {
			m.addChecked(selectPosition+`WHERE seq = ?8`, j.seq)
		}
	case q.UniqueKey != "":
		m.addChecked(selectPosition+`NOT INDEXED WHERE seq IN (SELECT job FROM jobmill_unique WHERE prefix = ?1 AND key = ?8)`, q.UniqueKey)
	case q.Node != 0:
		m.addChecked(selectRunning, nil)
	case q.Failure != 0:
		m.addFailureGroup()
	case m.batch != 0:
		m.addBatch()
	default:
		m.addStreams()
	}
}

func (m *merge) wants(state queue.State) bool {
	return len(m.query.States) == 0 || slices.Contains(m.query.States, state)
}

// These conditions take the parameters that addWithFilter binds.
const (
	inStreams = ` AND +stream IN (SELECT s.id FROM jobmill_stream s WHERE s.prefix = ?1 AND ?2 IN ('', s.queue) AND ?3 IN ('', s.kind))`
	inBatch   = ` AND (?5 = 0 OR EXISTS (SELECT 1 FROM jobmill_edge WHERE parent = seq AND child = ?5 AND condition = 4))`
	inTheRest = ` AND (?4 = 0 OR ?4 & (1 << iif(state = 9, 7, state))) AND (?6 = 0 OR worker = ?6 AND state = 4)
		AND (?7 = 0 OR state = 6 AND EXISTS (SELECT 1 FROM jobmill_detail WHERE job = seq AND failure = ?7))`
)

// addWithFilter is add with the query's fields as parameters 1 to 7, and the source's own as 8.
func (m *merge) addWithFilter(source string, own any) {
	q, storedQueue, states := m.query, "", 0
	if q.Queue != "" {
		storedQueue = queue.StoredQueue(m.prefix, q.Queue)
	}
	for _, state := range q.States {
		states |= 1 << state
	}
	m.add(source, m.prefix, storedQueue, q.Kind, states, m.batch, int64(q.Node), int64(q.Failure), own)
}

// addChecked reads the row of each job that lead finds, so those must be few.
func (m *merge) addChecked(lead string, own any) {
	m.addWithFilter(lead+inStreams+inBatch+inTheRest, own)
}

func (m *merge) addFailureGroup() {
	if m.wants(queue.Failed) {
		m.addWithFilter(`SELECT at, seq FROM (SELECT at, job AS seq, stream FROM jobmill_failure WHERE prefix = ?1 AND failure = ?7) WHERE 1`+inStreams+inBatch, nil)
	}
}

func (m *merge) addBatch() {
	const members = `SELECT at, seq FROM (SELECT parent_at AS at, parent AS seq, parent_stream AS stream
		FROM jobmill_edge INDEXED BY jobmill_edge_child WHERE child = ?5 AND condition = 4 AND parent_state = ?8) member WHERE 1` + inStreams
	for state := queue.Waiting; state <= queue.Expired; state++ {
		switch {
		case !m.wants(state):
		case state == queue.Running:
			m.addChecked(selectRunning, nil)
		case state == queue.Ready: // These edges include those of the running jobs.
			m.addWithFilter(members+` AND seq NOT IN (SELECT seq FROM jobmill_job `+inState+`state = 4)`, int(state))
		default:
			m.addWithFilter(members, int(state))
		}
	}
}
