package sqlitestore

import "github.com/jobmill/jobmill/modules/queue"

// settle stores an outcome if the worker holds its lease.
func (t *txn) settle(worker queue.WorkerID, o *queue.Outcome) {
	if j := t.succeedUnread(worker, o); j != nil {
		t.recordSuccess(j, o)
		return
	}
	j := t.job(o.Job)
	if !j.leasedTo(worker, o.Lease) || j.state != queue.Running {
		t.dropRevoked(worker, o.Lease)
		return
	}
	if o.Error != "" {
		j.flags |= hasDetails
		t.exec(`INSERT INTO jobmill_error (job, attempt, at, text, stack) VALUES (?, ?, ?, ?, ?)`, j.seq, j.attempt, t.now, o.Error, o.Stack)
		if o.State != queue.Failed {
			t.history.Retried++
		}
	}
	if o.Refund {
		j.attempt--
	}
	if o.Crashed {
		j.crashes++
	}
	switch o.State {
	case queue.Ready:
		t.move(j, queue.Ready, min(j.created, t.now))
	case queue.Scheduled:
		t.release(j, t.now+o.Delay.Microseconds())
	case queue.Succeeded:
		t.move(j, queue.Succeeded, t.now)
		t.recordSuccess(j, o)
	default:
		t.history.Failed++
		t.joinFailureGroup(j, o.Failure)
		t.move(j, queue.Failed, t.now)
	}
}

// succeedUnread spares a plain success the reading of its row: under one lease only the state and the flags
// can change, so if those are as the memo has them, the rest is too. Otherwise it does nothing, and returns nil.
func (t *txn) succeedUnread(worker queue.WorkerID, o *queue.Outcome) *job {
	memo, _ := o.Memo.(*job)
	if memo == nil || o.State != queue.Succeeded || o.Error != "" || o.Refund || o.Crashed ||
		t.exec(`UPDATE jobmill_job SET state = 5, at = ? WHERE seq = ? AND state = 4 AND worker = ? AND started = ? AND flags = ?`,
			t.now, memo.seq, int64(worker), o.Token, memo.flags) == 0 {
		return nil
	}
	j := *memo // This transaction may be undone, and the outcome sent again.
	j.stream = t.stream(memo.stream.id)
	t.account(&j, queue.Succeeded, t.now)
	return &j
}

func (t *txn) recordSuccess(j *job, o *queue.Outcome) {
	t.history.Succeeded++
	t.storeResult(j, o.Result)
}

// revoke tells the worker of a running job that is being cancelled.
func (t *txn) revoke(j *job) {
	t.exec(`INSERT INTO jobmill_revoked (worker, id, token, stream, limit_key) VALUES (?, ?, ?, ?, ?)`,
		int64(j.worker), j.id[:], j.started, j.stream.id, j.key)
	t.useKey(j.stream, j.key, +1)
}

func (t *txn) revoked(worker queue.WorkerID) (leases []queue.Lease) {
	for row := range t.rows(`SELECT id, token FROM jobmill_revoked WHERE worker = ?`, int64(worker)) {
		leases = append(leases, queue.Lease{Job: idOf(row, 0), Token: row.ColumnInt64(1)})
	}
	return leases
}

func (t *txn) dropRevoked(worker queue.WorkerID, lease queue.Lease) {
	for row := range t.rows(`DELETE FROM jobmill_revoked WHERE worker = ? AND id = ? AND token = ? RETURNING stream, limit_key`,
		int64(worker), lease.Job[:], lease.Token) {
		t.useKey(t.stream(row.ColumnInt64(0)), row.ColumnText(1), -1)
	}
}
