package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// Insert implements [queue.Store].
func (s *Store) Insert(ctx context.Context, prefix string, tx *sql.Tx, groups [][]queue.NewJob) ([]queue.InsertResult, error) {
	results := make([]queue.InsertResult, len(groups))
	body := func(t *txn) {
		for i, group := range groups {
			results[i] = t.insertGroup(group)
		}
	}
	if tx != nil {
		return results, s.writeInside(ctx, prefix, tx, body)
	}
	return results, s.write(ctx, prefix, body)
}

// insertGroup pays for a savepoint only if the group may be refused after it has written.
func (t *txn) insertGroup(group []queue.NewJob) queue.InsertResult {
	if !slices.ContainsFunc(group, func(n queue.NewJob) bool {
		return len(n.Parents) > 0 || !n.Batch.IsZero() ||
			len(group) > 1 && (n.OnDuplicate == queue.RejectIfFailed || n.OnDuplicate == queue.RejectDuplicate)
	}) {
		return t.insertAll(group)
	}
	t.flush()
	t.exec("SAVEPOINT jobmill_group")
	result := t.insertAll(group)
	if result.Err != nil {
		t.exec("ROLLBACK TO jobmill_group")
		t.ledger = ledger{}
	}
	t.exec("RELEASE jobmill_group")
	return result
}

func (t *txn) insertAll(group []queue.NewJob) queue.InsertResult {
	receipts := make([]queue.Receipt, len(group))
	g := graph{txn: t}
	for i := range group {
		var err error
		if receipts[i], err = g.add(&group[i]); err != nil {
			return queue.InsertResult{Err: err}
		}
	}
	if g.hasCycle() {
		return queue.InsertResult{Err: queue.ErrCycle}
	}
	t.settleGates()
	return queue.InsertResult{Receipts: receipts}
}

// add stores one job of a group, unless it is a repeat or a duplicate.
func (g *graph) add(n *queue.NewJob) (receipt queue.Receipt, err error) {
	receipt.ID = n.ID
	var predecessor *job
	reserved := n.UniqueKey != "" && g.reserveKey(n)
	if n.UniqueKey != "" && !reserved {
		if holder := g.holder(n.Kind, n.UniqueKey); holder != nil && g.job(n.ID) == nil {
			switch finished := holder.state.Finished(); {
			case !finished && n.Replace && holder.started == neverLeased:
				g.replace(holder, n)
				receipt.Replaced = true
				fallthrough
			case !finished && !n.Replace, finished && n.OnDuplicate == queue.IgnoreDuplicate:
				receipt.ID, receipt.Duplicate = holder.id, true
				set(&g.holders, n.ID, holder.id)
				return receipt, g.join(holder, n.Batch)
			case !finished:
				predecessor = holder
			case n.OnDuplicate == queue.RejectDuplicate, n.OnDuplicate == queue.RejectIfFailed && holder.state == queue.Failed:
				return receipt, &queue.DuplicateError{Holder: holder.id, State: holder.state}
			}
		}
	}

	j := g.newJob(n)
	due := j.at
	if len(n.Parents) > 0 || n.Follows != 0 || predecessor != nil {
		j.state, j.at, j.flags = queue.Waiting, g.now, j.flags|hasGate
	}
	if !n.Batch.IsZero() {
		j.flags |= hasChildren
	}
	if !g.insertRow(&j) { // A repeat.
		if reserved {
			g.dropKey(n.Kind, n.UniqueKey, preferredSeq(n.ID))
		}
		return receipt, nil
	}
	if n.UniqueKey != "" && (!reserved || j.seq != preferredSeq(n.ID)) {
		g.takeKey(&j)
	}
	if j.flags&hasGate != 0 {
		err = g.addGate(&j, n, due, predecessor)
	}
	if err == nil {
		err = g.join(&j, n.Batch)
	}
	return receipt, err
}

// A larger payload lives in its own table, so that changes of state do not write it again.
const maxInlinePayload = 400

func (t *txn) newJob(n *queue.NewJob) job {
	j := job{
		seq: preferredSeq(n.ID), id: n.ID, lane: lane{stream: t.streamNamed(n.Queue, n.Kind), key: n.LimitKey, priority: n.Priority},
		maxAttempts: n.MaxAttempts, worker: neverLeased, started: neverLeased, created: t.now,
		uniqueKey: n.UniqueKey, meta: n.Meta, payload: n.Payload,
	}
	j.state, j.at = t.stateAt(t.resolve(n.Due))
	if !n.Deadline.IsZero() {
		j.deadline = t.resolve(n.Deadline)
	}
	if len(n.Payload) > maxInlinePayload {
		j.flags = hasDetails
	}
	return j
}

// insertRow reports false if the job is stored already.
func (t *txn) insertRow(j *job) bool {
	var inline any
	if len(j.payload) <= maxInlinePayload {
		inline = j.payload
	}
	insert := func() bool {
		const columns, values = `INSERT OR IGNORE INTO jobmill_job (seq, id, stream, state, at, priority, max_attempts, worker, started, created, payload`,
			`) VALUES (?, ?, ?, ?, ?, ?, ?, -4611686018427387904, -4611686018427387904, ?, ?` // neverLeased
		args := []any{j.seq, j.id[:], j.stream.id, int(j.state), j.at, j.priority, j.maxAttempts, j.created, inline}
		if j.key == "" && j.deadline == 0 && j.flags == 0 && j.uniqueKey == "" && j.meta == nil {
			return t.exec(columns+values+`)`, args...) > 0
		}
		return t.exec(columns+`, limit_key, deadline, flags, unique_key, meta`+values+`, ?, ?, ?, nullif(?, ''), ?)`,
			append(args, j.key, j.deadline, j.flags, j.uniqueKey, j.meta)...) > 0
	}
	for tried := 1; !insert(); tried++ {
		if t.exists(`SELECT 1 FROM jobmill_job `+whereID, firstSeq(j.id), j.id[:]) || t.err != nil {
			return false
		}
		if tried == slots {
			t.fail(fmt.Errorf("more than %d job ids hold the instant of %v; make ids with queue.NewID", slots, j.id))
		}
		j.seq = firstSeq(j.id) + (j.seq+1)%slots
	}
	if inline == nil {
		t.exec(`REPLACE INTO jobmill_payload (job, payload) VALUES (?, ?)`, j.seq, j.payload)
	}
	t.enter(j)
	return true
}
