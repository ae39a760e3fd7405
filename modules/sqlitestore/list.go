package sqlitestore

import (
	"context"
	"math"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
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

const (
	selectPosition = `SELECT at, seq FROM jobmill_job `
	selectRunning  = selectPosition + inState + `state = 4`
)

// addStreams finds where each stream's range starts in one statement a state, since there may be thousands.
func (m *merge) addStreams() {
	for state := queue.Waiting; state <= queue.Expired; state++ {
		if m.wants(state) {
			m.addState(state, int(state))
		}
	}
	if m.wants(queue.Cancelled) {
		m.addState(queue.Cancelled, revivableState)
	}
	if m.wants(queue.Ready) {
		m.addLanes()
	}
}

func (m *merge) addState(state queue.State, stored int) {
	var ranges []indexRange
	m.eachStart(inState+`state = ?6 AND stream = s.id`, `s.id FROM jobmill_stream s WHERE s.`+state.String()+` > 0`, func(first int64, row sqlite.Row) {
		ranges = append(ranges, indexRange{first, []any{stored, row.ColumnInt64(1)}})
	}, stored)
	m.addRanges(selectPosition+inState+`state = ?1 AND stream = ?2`, ranges)
}

// addLanes adds the ready jobs that have no limit key.
func (m *merge) addLanes() {
	var ranges []indexRange
	m.eachStart(`INDEXED BY jobmill_job_ready WHERE state = 3 AND stream = l.stream AND limit_key = '' AND priority = l.priority AND suspect = l.suspect`,
		`l.stream, l.priority, l.suspect FROM jobmill_lane l CROSS JOIN jobmill_stream s ON s.id = l.stream WHERE l.limit_key = ''`, func(first int64, row sqlite.Row) {
			ranges = append(ranges, indexRange{first, []any{row.ColumnInt64(1), "", row.ColumnInt(2), row.ColumnInt(3)}})
		})
	m.addRanges(selectPosition+inLane, ranges)
}

// eachStart visits the rows of a query over the streams "s" for which a range of jobs has one within the
// bounds. The row's own columns start at 1, and the range's own parameters at 6.
func (m *merge) eachStart(jobs, columnsFrom string, visit func(first int64, row sqlite.Row), own ...any) {
	const none = math.MinInt64
	first := `max(at)`
	if m.query.Ascending {
		first = `min(at)`
	}
	query := `SELECT coalesce((SELECT ` + first + ` FROM jobmill_job ` + jobs + ` AND at BETWEEN ?4 AND ?5), -1 << 63), ` + columnsFrom + ` AND ` + wantedStream
	for row := range m.rows(query, append([]any{m.prefix, m.storedQueue(), m.query.Kind, m.low.at, m.high.at}, own...)...) {
		if at := row.ColumnInt64(0); at != none {
			visit(at, row)
		}
	}
}

func (m *merge) storedQueue() string {
	if m.query.Queue == "" {
		return ""
	}
	return queue.StoredQueue(m.prefix, m.query.Queue)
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
	return m.query.Admits(m.query.Queue, m.query.Kind, state)
}

// These conditions take the parameters that addWithFilter binds.
const (
	wantedStream = `+s.prefix = ?1 AND ?2 IN ('', s.queue) AND ?3 IN ('', s.kind)`
	inStreams    = ` AND +stream IN (SELECT s.id FROM jobmill_stream s WHERE ` + wantedStream + `)`
	inBatch      = ` AND (?5 = 0 OR EXISTS (SELECT 1 FROM jobmill_edge WHERE parent = seq AND child = ?5 AND condition = 4))`
	inTheRest    = ` AND (?4 = 0 OR ?4 & (1 << iif(state = 9, 7, state))) AND (?6 = 0 OR worker = ?6 AND state = 4)
		AND (?7 = 0 OR state = 6 AND EXISTS (SELECT 1 FROM jobmill_detail WHERE job = seq AND failure = ?7))`
)

// addWithFilter is add with the query's fields as parameters 1 to 7, and the source's own as 8.
func (m *merge) addWithFilter(source string, own any) {
	q, states := m.query, 0
	for _, state := range q.States {
		states |= 1 << state
	}
	m.add(source, m.prefix, m.storedQueue(), q.Kind, states, m.batch, int64(q.Node), int64(q.Failure), own)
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
