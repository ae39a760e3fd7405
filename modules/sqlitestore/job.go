package sqlitestore

import (
	"bytes"
	"encoding/binary"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// job is a row of jobmill_job.
type job struct {
	seq int64
	id  queue.ID
	lane
	state                         queue.State
	revivable                     bool // With Cancelled: for a parent's sake.
	at                            int64
	attempt, maxAttempts, crashes int
	worker                        queue.WorkerID
	started, created, deadline    int64
	moved                         int64 // As it was read.
	flags                         int
	uniqueKey                     string
	meta, payload                 []byte // Only from selectJobWithPayload.
}

// The flags spare a plain job every look into the other tables.
const (
	hasChildren = 1 << iota
	hasGate
	hasDetails // In the tables of payloads, details, errors or logs.
)

// revivableState is how a revivable job's state is stored.
const revivableState = 9

func stateOf(stored int) queue.State {
	if stored == revivableState {
		return queue.Cancelled
	}
	return queue.State(stored)
}

// A job's row number is the time in its id followed by a slot, so rows append in time order and
// a lookup by id is one seek. Ids of the same instant take the next free slot.
const slots = 256

func firstSeq(id queue.ID) int64 {
	high := binary.BigEndian.Uint64(id[:8]) // 48 bits of milliseconds, 4 of version, 12 of fraction.
	return int64((high>>16<<12 | high&0xfff) % (1 << 55) * slots)
}

func preferredSeq(id queue.ID) int64 { return firstSeq(id) + int64(id[15]) }

// neverLeased fills worker and started, and takes as many bytes in a row as their real values do.
const neverLeased = -1 << 62

const (
	jobColumns = `seq, id, stream, limit_key, priority, suspect, state, at, attempt, max_attempts, crashes,
		worker, started, created, deadline, flags, unique_key, moved`
	selectJob            = `SELECT ` + jobColumns + ` FROM jobmill_job `
	selectJobWithPayload = `SELECT ` + jobColumns + `, meta, coalesce(payload, (SELECT payload FROM jobmill_payload WHERE job = seq)) FROM jobmill_job `
	whereID              = `WHERE seq BETWEEN ?1 AND ?1 + 255 AND id = ?2`
	// inState starts a condition on the index of jobs by state, which lacks ready jobs without a limit key.
	inState = `INDEXED BY jobmill_job_state WHERE (state <> 3 OR limit_key <> '') AND `
)

func (t *txn) scanJob(row sqlite.Row) *job {
	state := row.ColumnInt(6)
	j := &job{
		seq: row.ColumnInt64(0), id: idOf(row, 1),
		lane: lane{t.stream(row.ColumnInt64(2)), row.ColumnText(3), row.ColumnInt(4), row.ColumnInt(5) != 0},

		state: stateOf(state), revivable: state == revivableState, at: row.ColumnInt64(7),
		attempt: row.ColumnInt(8), maxAttempts: row.ColumnInt(9), crashes: row.ColumnInt(10),
		worker: queue.WorkerID(row.ColumnInt64(11)), started: row.ColumnInt64(12), created: row.ColumnInt64(13),
		deadline: row.ColumnInt64(14), flags: row.ColumnInt(15), uniqueKey: row.ColumnText(16), moved: row.ColumnInt64(17),
	}
	if row.ColumnCount() > 18 {
		j.meta, j.payload = blobOf(row, 18), blobOf(row, 19)
	}
	return j
}

func idOf(row sqlite.Row, column int) (id queue.ID) {
	copy(id[:], row.ColumnRawBlob(column))
	return id
}

func blobOf(row sqlite.Row, column int) []byte { return bytes.Clone(row.ColumnRawBlob(column)) }

// jobs runs a query that starts with selectJob or selectJobWithPayload.
// Write a limit as "LIMIT +?": SQLite plans a bare parameter there again for each value.
func (t *txn) jobs(query string, args ...any) (jobs []*job) {
	for row := range t.rows(query, args...) {
		jobs = append(jobs, t.scanJob(row))
	}
	return jobs
}

// firstJob returns nil if the query finds none.
func (t *txn) firstJob(query string, args ...any) *job {
	for row := range t.rows(query, args...) {
		return t.scanJob(row)
	}
	return nil
}

func (t *txn) jobAt(seq int64) *job { return t.firstJob(selectJob+`WHERE seq = ?`, seq) }

// job returns nil unless the transaction's prefix has such a job.
func (t *txn) job(id queue.ID) *job { return t.own(t.firstJob(selectJob+whereID, firstSeq(id), id[:])) }

func (t *txn) own(j *job) *job {
	if j == nil || j.stream.prefix != t.prefix {
		return nil
	}
	return j
}

// move puts j in a state and saves its other changed fields.
func (t *txn) move(j *job, state queue.State, at int64) {
	const update = `UPDATE jobmill_job SET state = ?2, at = ?3, suspect = ?4, attempt = ?5, crashes = ?6, worker = ?7, started = ?8, flags = ?9`
	stored := int(state)
	if j.revivable = j.revivable && state == queue.Cancelled; j.revivable {
		stored = revivableState
	}
	args := []any{j.seq, stored, at, j.isSuspect(), j.attempt, j.crashes, int64(j.worker), j.started, j.flags}
	if at == t.now {
		t.exec(update+` WHERE seq = ?1`, args...)
	} else {
		t.exec(update+`, moved = ?10 WHERE seq = ?1`, append(args, t.now)...)
	}
	t.account(j, state, at)
}

// entered returns when j, as it was read, entered its state or was replaced.
func (j *job) entered() int64 {
	if j.state == queue.Scheduled { // Its time is when it is due.
		return max(j.created, j.moved)
	}
	return max(j.created, j.moved, j.at)
}

func (j *job) isSuspect() bool { return j.crashes >= queue.SuspectCrashes }

// account follows up a change of j's row. Every change of state passes through here.
func (t *txn) account(j *job, state queue.State, at int64) {
	t.leave(j)
	previous := j.state
	j.state, j.at, j.suspect = state, at, j.isSuspect()
	t.enter(j)
	if j.deadline != 0 {
		t.adjustDeadline(j)
	}
	if j.flags&hasChildren != 0 && previous != state && (previous.Finished() || state.Finished()) {
		t.relistIn(j, t.tellChildren(j, previous))
	} else {
		t.relist(j)
	}
}

// adjustDeadline drops the deadline of a job that has started or ended, but keeps it aside for a revival.
func (t *txn) adjustDeadline(j *job) {
	deadline := max(j.deadline, -j.deadline)
	if j.revivable {
		deadline = -deadline
	} else if j.state >= queue.Running {
		deadline = 0
	}
	if deadline != j.deadline {
		j.deadline = deadline
		t.exec(`UPDATE jobmill_job SET deadline = ? WHERE seq = ?`, deadline, j.seq)
	}
}

func (t *txn) flag(j *job, flag int) {
	if j.flags&flag == 0 {
		j.flags |= flag
		t.exec(`UPDATE jobmill_job SET flags = ? WHERE seq = ?`, j.flags, j.seq)
	}
}

// stateAt returns the state and time of a job that may run from due on.
func (t *txn) stateAt(due int64) (queue.State, int64) {
	if due > t.now {
		return queue.Scheduled, due
	}
	return queue.Ready, t.now
}

func (t *txn) release(j *job, due int64) {
	state, at := t.stateAt(due)
	t.move(j, state, at)
}

func (j *job) claim() queue.Claim {
	return queue.Claim{
		Lease: queue.Lease{Job: j.id, Token: j.started}, Kind: j.stream.kind, Queue: j.stream.queue, Payload: j.payload, Meta: j.meta,
		Attempt: j.attempt, MaxAttempts: j.maxAttempts, Crashes: j.crashes,
	}
}

// leasedTo reports whether the lease is the job's latest, whatever has become of the job since.
func (j *job) leasedTo(worker queue.WorkerID, lease queue.Lease) bool {
	return j != nil && j.worker == worker && j.started == lease.Token
}
