package sqlitestore

import (
	"bytes"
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

// maxInline is the longest payload or record that stays in its own row.
const maxInline = 400

const (
	jobColumns    = `SELECT version, state, course, queue, kind, options`
	payloadColumn = `, coalesce(payload, (SELECT data FROM jobmill_overflow o WHERE o.id = overflow))`
	whereJob      = ` WHERE seq BETWEEN ?1 AND ?1 + 255 AND id = ?2 AND prefix = ?3`
)

// readJob returns nil if the prefix has no such job.
func (t *txn) readJob(id *driver.ID, payload bool) (job *driver.Job) {
	query := jobColumns + ` FROM jobmill_job` + whereJob
	if payload {
		query = jobColumns + payloadColumn + ` FROM jobmill_job` + whereJob
	}
	for row := range t.rows(query, firstSeq(*id), id[:], t.prefix) {
		return t.scanJob(*id, row, payload)
	}
	return nil
}

// readJobsAt reads the jobs of some places, with their payloads. Jobs that follow each other in a lane mostly
// do so in the table too, and are then read in one pass.
func (t *txn) readJobsAt(places []driver.Position, found func(*driver.Job)) {
	const pass = jobColumns + payloadColumn + `, id FROM jobmill_job WHERE seq >= ?`
	const idColumn, worthAPass = 7, 3
	for len(places) >= worthAPass {
		read := 0
		for row := range t.rows(pass, preferredSeq(places[0].Job)) {
			if !bytes.Equal(row.ColumnRawBlob(idColumn), places[read].Job[:]) {
				break
			}
			found(t.scanJob(places[read].Job, row, true))
			read++
			if read == len(places) {
				break
			}
		}
		places = places[read:]
		if read < worthAPass {
			break
		}
	}
	for i := range places {
		if job := t.readJob(&places[i].Job, true); job != nil {
			found(job)
		}
	}
}

func (t *txn) scanJob(id driver.ID, row sqlite.Row, payload bool) *driver.Job {
	c := columns{row: row}
	job := &driver.Job{ID: id, Version: driver.Version(c.int64()), State: driver.State(c.int())}
	whole := unpackCourse(c.raw(), job)
	job.Queue, job.Kind = c.name(&t.lastQueue), c.name(&t.lastKind)
	if !unpackOptions(c.raw(), job, payload) || !whole {
		t.fail(fmt.Errorf("the row of job %v is damaged; change the queue's tables only through its API", job.ID))
	}
	if payload {
		job.Payload = c.bytes()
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

func (t *txn) pinJob(pin *driver.JobVersion) {
	const pinned = `SELECT 1 FROM jobmill_job` + whereJob + ` AND version = ?4`
	t.guard(t.exists(pinned, firstSeq(pin.ID), pin.ID[:], t.prefix, int64(pin.Version)))
}

func (t *txn) deleteJob(job *driver.JobVersion) {
	const remove = `DELETE FROM jobmill_job` + whereJob + ` AND version = ?4`
	t.guard(t.exec(remove, firstSeq(job.ID), job.ID[:], t.prefix, int64(job.Version)) > 0)
}

func (t *txn) updateJob(job *driver.Job, version driver.Version) {
	t.course = packCourse(t.course[:0], job, t.now)
	update := func(seq int64) bool {
		return t.exec(`UPDATE jobmill_job SET version = ?, state = ?, course = ? WHERE seq = ? AND id = ? AND version = ?`,
			int64(version), int(job.State), []byte(t.course), seq, job.ID[:], int64(job.Version)) > 0
	}
	if update(preferredSeq(job.ID)) {
		return
	}
	seq, found := t.number(`SELECT seq FROM jobmill_job`+whereJob, firstSeq(job.ID), job.ID[:], t.prefix)
	t.guard(found && update(seq))
}

// storeText returns the values of the two columns that hold a text: the text itself, or the row to which it has gone.
func (t *txn) storeText(text []byte) (inline sqlite.JSON, overflow any) {
	if len(text) <= maxInline {
		return text, nil
	}
	row, _ := t.number(`INSERT INTO jobmill_overflow (data) VALUES (?) RETURNING id`, sqlite.JSON(text))
	return nil, row
}
