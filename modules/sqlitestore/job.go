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
	at                            int64
	attempt, maxAttempts, crashes int
	worker                        queue.WorkerID
	started, created              int64
	payload                       []byte // Only from selectJobWithPayload.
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
	jobColumns           = `seq, id, stream, priority, suspect, state, at, attempt, max_attempts, crashes, worker, started, created`
	payloadColumn        = `coalesce(payload, (SELECT payload FROM jobmill_payload WHERE job = seq))`
	selectJob            = `SELECT ` + jobColumns + `, NULL FROM jobmill_job `
	selectJobWithPayload = `SELECT ` + jobColumns + `, ` + payloadColumn + ` FROM jobmill_job `
	whereID              = `WHERE seq BETWEEN ?1 AND ?1 + 255 AND id = ?2`
)

func (t *txn) scanJob(row sqlite.Row) *job {
	j := &job{
		seq:  row.ColumnInt64(0),
		lane: lane{stream: t.stream(row.ColumnInt64(2)), priority: row.ColumnInt(3), suspect: row.ColumnInt(4) != 0},

		state: queue.State(row.ColumnInt(5)), at: row.ColumnInt64(6),
		attempt: row.ColumnInt(7), maxAttempts: row.ColumnInt(8), crashes: row.ColumnInt(9),
		worker: queue.WorkerID(row.ColumnInt64(10)), started: row.ColumnInt64(11), created: row.ColumnInt64(12),
		payload: bytes.Clone(row.ColumnRawBlob(13)),
	}
	copy(j.id[:], row.ColumnRawBlob(1))
	return j
}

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

func (t *txn) job(id queue.ID) *job { return t.firstJob(selectJob+whereID, firstSeq(id), id[:]) }

// move puts j in a state and saves its other changed fields. Every change of state passes through here.
func (t *txn) move(j *job, state queue.State, at int64) {
	t.leave(j)
	j.state, j.at, j.suspect = state, at, j.crashes >= queue.SuspectCrashes
	t.exec(`UPDATE jobmill_job SET state = ?, at = ?, suspect = ?, attempt = ?, crashes = ?, worker = ?, started = ? WHERE seq = ?`,
		int(j.state), j.at, j.suspect, j.attempt, j.crashes, int64(j.worker), j.started, j.seq)
	t.enter(j)
}

// stateAt returns the state and time of a job that may run from due on.
func (t *txn) stateAt(due int64) (queue.State, int64) {
	if due > t.now {
		return queue.Scheduled, due
	}
	return queue.Ready, t.now
}

func (j *job) claim() queue.Claim {
	return queue.Claim{
		Lease: queue.Lease{Job: j.id, Token: j.started}, Kind: j.stream.kind, Queue: j.stream.queue, Payload: j.payload,
		Attempt: j.attempt, MaxAttempts: j.maxAttempts, Crashes: j.crashes,
	}
}

// leasedTo reports whether the lease is the job's latest, whatever has become of the job since.
func (j *job) leasedTo(worker queue.WorkerID, lease queue.Lease) bool {
	return j != nil && j.worker == worker && j.started == lease.Token
}
