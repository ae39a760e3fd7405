package sqlitestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// A job's row number is the time in its id followed by a slot, so rows append in time order and
// a lookup by id is one seek. Ids of the same instant take the next free slot.
const slots = 256

func firstSeq(id driver.ID) int64 {
	high := binary.BigEndian.Uint64(id[:8]) // 48 bits of milliseconds, 4 of version, 12 of fraction.
	return int64((high>>16<<12 | high&0xfff) % (1 << 55) * slots)
}

func preferredSeq(id driver.ID) int64 { return firstSeq(id) + int64(id[15]) }

// neverStarted fills worker and started_at, and takes as many bytes in a row as their real values do.
const neverStarted = -1 << 62

// maxInline is the longest payload or record that stays in its own row.
const maxInline = 400

const (
	jobColumns = `version, state, at, entered_at, ticket, attempt, worker, started_at, crashes, errors, deadline, failure, flags, links,
		queue, kind, priority, max_attempts, created_at, unique_key, limit_key`
	payloadColumns = `meta, coalesce(payload, (SELECT data FROM jobmill_overflow o WHERE o.id = overflow))`
	whereJob       = ` WHERE seq BETWEEN ?1 AND ?1 + 255 AND id = ?2 AND prefix = ?3`
)

// readJob returns nil if the prefix has no such job.
func (t *txn) readJob(id driver.ID, payload bool) (job *driver.Job) {
	query := `SELECT ` + jobColumns + ` FROM jobmill_job` + whereJob
	if payload {
		query = `SELECT ` + jobColumns + `, ` + payloadColumns + ` FROM jobmill_job` + whereJob
	}
	for row := range t.rows(query, firstSeq(id), id[:], t.prefix) {
		return t.scanJob(id, row, payload)
	}
	return nil
}

func (t *txn) scanJob(id driver.ID, row sqlite.Row, payload bool) *driver.Job {
	c := columns{row: row}
	job := &driver.Job{
		ID: id, Version: driver.Version(c.int64()), State: driver.State(c.int()), At: c.time(), EnteredAt: c.time(),
		Ticket: driver.Version(c.int64()), Attempt: c.int(), Worker: driver.WorkerID(max(c.int64(), 0)), StartedAt: max(c.time(), 0),
		Crashes: c.int(), Errors: c.int(), Deadline: c.time(), Failure: c.int64(), Flags: c.int(), Links: c.bytes(),
		Queue: c.name(&t.lastQueue), Kind: c.name(&t.lastKind), Priority: c.int(), MaxAttempts: c.int(), CreatedAt: c.time(),
		UniqueKey: c.text(), LimitKey: c.text(),
	}
	if payload {
		job.Meta, job.Payload = c.bytes(), c.bytes()
	}
	return job
}

// columns reads a row from left to right.
type columns struct {
	row  sqlite.Row
	next int
}

func (c *columns) advance() int {
	c.next++
	return c.next - 1
}

func (c *columns) int64() int64      { return c.row.ColumnInt64(c.advance()) }
func (c *columns) int() int          { return int(c.int64()) }
func (c *columns) time() driver.Time { return driver.Time(c.int64()) }
func (c *columns) raw() []byte       { return c.row.ColumnRawBlob(c.advance()) }
func (c *columns) text() string      { return string(c.raw()) }

// bytes returns nil for NULL.
func (c *columns) bytes() []byte {
	if raw := c.raw(); len(raw) > 0 {
		return bytes.Clone(raw)
	}
	return nil
}

func (c *columns) id() (id driver.ID) {
	copy(id[:], c.raw())
	return id
}

// name is text for a column that mostly repeats the previous row's, whose string it then shares.
func (c *columns) name(previous *string) string {
	if raw := c.raw(); string(raw) != *previous {
		*previous = string(raw)
	}
	return *previous
}

func (t *txn) pinJob(pin driver.JobVersion) {
	t.guard(t.exists(`SELECT 1 FROM jobmill_job`+whereJob+` AND version = ?4`, firstSeq(pin.ID), pin.ID[:], t.prefix, int64(pin.Version)))
}

func (t *txn) deleteJob(job driver.JobVersion) {
	t.guard(t.exec(`DELETE FROM jobmill_job`+whereJob+` AND version = ?4`, firstSeq(job.ID), job.ID[:], t.prefix, int64(job.Version)) > 0)
}

func (t *txn) updateJob(job *driver.Job, version driver.Version) {
	update := func(seq int64) bool {
		return t.exec(`UPDATE jobmill_job SET version = ?, state = ?, at = ?, entered_at = ?, ticket = ?, attempt = ?, worker = ?,
			started_at = ?, crashes = ?, errors = ?, deadline = ?, failure = ?, flags = ?, links = ? WHERE seq = ? AND id = ? AND version = ?`,
			int64(version), int(job.State), t.resolve(job.At), t.resolve(job.EnteredAt), int64(job.Ticket), job.Attempt,
			cmp.Or(int64(job.Worker), neverStarted), cmp.Or(int64(job.StartedAt), neverStarted), job.Crashes, job.Errors,
			t.resolve(job.Deadline), job.Failure, job.Flags, sqlite.JSON(job.Links), seq, job.ID[:], int64(job.Version)) > 0
	}
	if update(preferredSeq(job.ID)) {
		return
	}
	seq, found := t.number(`SELECT seq FROM jobmill_job`+whereJob, firstSeq(job.ID), job.ID[:], t.prefix)
	t.guard(found && update(seq))
}

func (t *txn) insertJob(job *driver.Job, version driver.Version) {
	payload, overflow := t.storeText(job.Payload)
	seq := preferredSeq(job.ID)
	for tried := 1; !t.insertJobAt(seq, job, version, payload, overflow); tried++ {
		t.guard(!t.exists(`SELECT 1 FROM jobmill_job WHERE seq BETWEEN ?1 AND ?1 + 255 AND id = ?2`, firstSeq(job.ID), job.ID[:]))
		if tried == slots {
			t.fail(fmt.Errorf("more than %d job ids hold the instant of %v; make ids with queue.NewID", slots, job.ID))
		}
		if t.err != nil {
			return
		}
		seq = firstSeq(job.ID) + (seq+1)%slots
	}
}

// insertJobAt reports false if the row number is taken.
func (t *txn) insertJobAt(seq int64, job *driver.Job, version driver.Version, payload, overflow any) bool {
	const insert = `INSERT OR IGNORE INTO jobmill_job
		(seq, id, version, state, at, entered_at, ticket, prefix, queue, kind, priority, max_attempts, created_at, overflow, payload`
	const values = `) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?`
	t.args = append(t.args[:0], seq, job.ID[:], int64(version), int(job.State), t.resolve(job.At), t.resolve(job.EnteredAt), int64(job.Ticket),
		t.prefix, job.Queue, job.Kind, job.Priority, job.MaxAttempts, t.resolve(job.CreatedAt), overflow, payload)
	if isPlain(job) {
		return t.exec(insert+values+`)`, t.args...) > 0
	}
	t.args = append(t.args, job.Attempt, cmp.Or(int64(job.Worker), neverStarted), cmp.Or(int64(job.StartedAt), neverStarted),
		job.Crashes, job.Errors, t.resolve(job.Deadline), job.Failure, job.Flags, sqlite.JSON(job.Links),
		job.UniqueKey, job.LimitKey, sqlite.JSON(job.Meta))
	return t.exec(insert+`, attempt, worker, started_at, crashes, errors, deadline, failure, flags, links, unique_key, limit_key, meta`+
		values+`, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, t.args...) > 0
}

// isPlain reports whether a new job leaves every column that has a default at that.
func isPlain(job *driver.Job) bool {
	return job.Attempt == 0 && job.Worker == 0 && job.StartedAt == 0 && job.Crashes == 0 && job.Errors == 0 && job.Deadline == 0 &&
		job.Failure == 0 && job.Flags == 0 && job.Links == nil && job.UniqueKey == "" && job.LimitKey == "" && job.Meta == nil
}

// storeText returns the values of the two columns that hold a text: the text itself, or the row to which it has gone.
func (t *txn) storeText(text []byte) (inline, overflow any) {
	if len(text) <= maxInline {
		return sqlite.JSON(text), nil
	}
	row, _ := t.number(`INSERT INTO jobmill_overflow (data) VALUES (?) RETURNING id`, sqlite.JSON(text))
	return nil, row
}
