package sqlitestore

import "github.com/jobmill/jobmill/modules/queue"

// needDetail makes j's row in jobmill_detail, if it has none.
func (t *txn) needDetail(j *job) {
	t.flag(j, hasDetails)
	t.exec(`INSERT OR IGNORE INTO jobmill_detail (job, id, prefix) VALUES (?, ?, ?)`, j.seq, j.id[:], j.stream.prefix)
}

func (t *txn) storeNote(worker queue.WorkerID, n *queue.Note) {
	j := t.job(n.Job)
	if !j.leasedTo(worker, n.Lease) {
		return
	}
	t.needDetail(j)
	if n.Progress != nil {
		t.exec(`UPDATE jobmill_detail SET fraction = ?, message = ? WHERE job = ?`, n.Progress.Fraction, n.Progress.Message, j.seq)
	}
	if n.Checkpoint != nil && j.state == queue.Running {
		t.exec(`UPDATE jobmill_detail SET checkpoint = ? WHERE job = ?`, n.Checkpoint, j.seq)
	}
	for _, line := range n.Logs {
		t.exec(`INSERT INTO jobmill_log (job, attempt, at, level, text) VALUES (?, ?, ?, ?, ?)`,
			j.seq, line.Attempt, line.At.UnixMicro(), int(line.Level), line.Text)
	}
	if len(n.Logs) > 0 {
		t.exec(`DELETE FROM jobmill_log WHERE job = ?1 AND id <= (SELECT id FROM jobmill_log WHERE job = ?1 ORDER BY id DESC LIMIT 1 OFFSET +?2)`,
			j.seq, queue.MaxLogLines)
	}
}

// storeResult also drops the checkpoint, whose work is done.
func (t *txn) storeResult(j *job, result []byte) {
	if result != nil {
		t.needDetail(j)
	}
	if j.flags&hasDetails != 0 {
		t.exec(`UPDATE jobmill_detail SET result = nullif(?, x''), checkpoint = NULL WHERE job = ?`, result, j.seq)
	}
}

func (t *txn) joinFailureGroup(j *job, failure queue.FailureID) {
	t.needDetail(j)
	t.exec(`UPDATE jobmill_detail SET failure = ? WHERE job = ?`, int64(failure), j.seq)
	t.exec(`INSERT INTO jobmill_failure VALUES (?, ?, ?, ?, ?)`, j.stream.prefix, int64(failure), t.now, j.seq, j.stream.id)
	t.exec(`INSERT INTO jobmill_failure_group VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET jobs = jobs + 1`, j.stream.prefix, int64(failure))
}

func (t *txn) failureOf(j *job) int64 {
	failure, _ := t.number(`SELECT failure FROM jobmill_detail WHERE job = ?`, j.seq)
	return failure
}

func (t *txn) leaveFailureGroup(j *job) {
	failure := t.failureOf(j)
	t.exec(`DELETE FROM jobmill_failure WHERE prefix = ? AND failure = ? AND at = ? AND job = ?`, j.stream.prefix, failure, j.at, j.seq)
	if t.exec(`UPDATE jobmill_failure_group SET jobs = jobs - 1 WHERE prefix = ? AND failure = ? AND jobs > 1`, j.stream.prefix, failure) == 0 {
		t.exec(`DELETE FROM jobmill_failure_group WHERE prefix = ? AND failure = ?`, j.stream.prefix, failure)
	}
}
