package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue"
)

// Insert implements [queue.Store].
func (s *Store) Insert(ctx context.Context, tx *sql.Tx, groups [][]queue.NewJob) ([]queue.InsertResult, error) {
	results := make([]queue.InsertResult, len(groups))
	body := func(t *txn) {
		for i, group := range groups {
			results[i] = t.insertGroup(group)
		}
	}
	if tx != nil {
		return results, s.writeInside(ctx, tx, body)
	}
	return results, s.write(ctx, body)
}

func (t *txn) insertGroup(group []queue.NewJob) queue.InsertResult {
	receipts := make([]queue.Receipt, len(group))
	for i := range group {
		t.insert(&group[i])
		receipts[i].ID = group[i].ID
	}
	return queue.InsertResult{Receipts: receipts}
}

// A larger payload lives in its own table, so that changes of state do not write it again.
const maxInlinePayload = 400

func (t *txn) insert(n *queue.NewJob) {
	j := job{
		seq: preferredSeq(n.ID), id: n.ID, lane: lane{stream: t.streamNamed(n.Queue, n.Kind), priority: n.Priority},
		maxAttempts: n.MaxAttempts, created: t.now,
	}
	j.state, j.at = t.stateAt(n.Due.Resolve(timeOf(t.now)).UnixMicro())
	var inline any
	if len(n.Payload) <= maxInlinePayload {
		inline = n.Payload
	}
	for tried := 1; t.exec(`INSERT OR IGNORE INTO jobmill_job (`+jobColumns+`, payload) VALUES (?, ?, ?, ?, 0, ?, ?, 0, ?, 0, ?8, ?8, ?, ?)`,
		j.seq, n.ID[:], j.stream.id, j.priority, int(j.state), j.at, j.maxAttempts, int64(neverLeased), j.created, inline) == 0; tried++ {
		if t.job(n.ID) != nil || t.err != nil {
			return // A repeat.
		}
		if tried == slots {
			t.fail(fmt.Errorf("more than %d job ids hold the instant of %v; make ids with queue.NewID", slots, n.ID))
		}
		j.seq = firstSeq(n.ID) + (j.seq+1)%slots
	}
	if inline == nil {
		t.exec(`INSERT INTO jobmill_payload (job, payload) VALUES (?, ?)`, j.seq, n.Payload)
	}
	t.enter(&j)
}
