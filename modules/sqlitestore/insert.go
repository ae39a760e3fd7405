package sqlitestore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// rowsAtOnce is how many rows share one INSERT. To start a statement costs a good part of what a row does.
const rowsAtOnce = 16

// insertion is an INSERT that leaves out the rows whose key is taken. It has a text for one row, and one for rowsAtOnce.
type insertion struct{ one, many string }

func newInsertion(table, columns string) insertion {
	row := "(?" + strings.Repeat(", ?", strings.Count(columns, ",")) + ")"
	one := "INSERT OR IGNORE INTO " + table + " (" + columns + ") VALUES " + row
	return insertion{one: one, many: one + strings.Repeat(", "+row, rowsAtOnce-1)}
}

var (
	jobInsertion    = newInsertion("jobmill_job", "seq, id, version, state, course, prefix, queue, kind, options, overflow, payload")
	recordInsertion = newInsertion("jobmill_record", recordColumns)
)

func (t *txn) insertJobs(jobs []*driver.Job, version driver.Version) {
	for some := range slices.Chunk(jobs, rowsAtOnce) {
		if len(some) < rowsAtOnce || !t.haveRoom(some) {
			for _, job := range some {
				t.insertJob(job, version)
			}
			continue
		}
		t.newRows, t.packed = t.newRows[:0], t.packed[:0]
		for _, job := range some {
			t.addJobRow(job, version)
		}
		t.guard(t.execWith(jobInsertion.many, t.newRows) == rowsAtOnce)
	}
}

// haveRoom reports whether each job is sure to get the row number that it prefers.
func (t *txn) haveRoom(jobs []*driver.Job) bool {
	for i := 1; i < len(jobs); i++ {
		if firstSeq(jobs[i].ID) <= firstSeq(jobs[i-1].ID) {
			return false
		}
	}
	first, last := firstSeq(jobs[0].ID), firstSeq(jobs[len(jobs)-1].ID)+slots-1
	return !t.exists(`SELECT 1 FROM jobmill_job WHERE seq BETWEEN ? AND ?`, first, last)
}

func (t *txn) insertJob(job *driver.Job, version driver.Version) {
	t.newRows, t.packed = t.newRows[:0], t.packed[:0]
	t.addJobRow(job, version)
	seq := preferredSeq(job.ID)
	for range slots {
		if t.execWith(jobInsertion.one, t.newRows) > 0 || t.err != nil {
			return
		}
		t.guard(!t.exists(`SELECT 1 FROM jobmill_job WHERE seq BETWEEN ?1 AND ?1 + 255 AND id = ?2`, firstSeq(job.ID), job.ID[:]))
		seq = firstSeq(job.ID) + (seq+1)%slots
		t.newRows[0] = sqlite.ValueOf(seq)
	}
	t.fail(fmt.Errorf("more than %d job ids hold the instant of %v; make ids with queue.NewID", slots, job.ID))
}

// addJobRow adds a job's values to newRows. They point into packed.
func (t *txn) addJobRow(job *driver.Job, version driver.Version) {
	courseAt := len(t.packed)
	t.packed = packCourse(t.packed, job, t.now)
	optionsAt := len(t.packed)
	t.packed = packOptions(t.packed, job, t.now)
	course, options := []byte(t.packed[courseAt:optionsAt]), []byte(t.packed[optionsAt:])
	payload, overflow := t.storeText(job.Payload)
	t.newRows = appendValues(t.newRows,
		preferredSeq(job.ID), job.ID[:], int64(version), int(job.State), course, t.prefix, job.Queue, job.Kind, options, overflow, payload)
}

// insertRecords stores one record, or rowsAtOnce of them. They must not exist yet.
func (t *txn) insertRecords(records []driver.RecordWrite, version driver.Version) {
	t.newRows = t.newRows[:0]
	for i := range records {
		t.addRecordRow(&records[i], version)
	}
	query := recordInsertion.many
	if len(records) == 1 {
		query = recordInsertion.one
	}
	t.guard(t.execWith(query, t.newRows) == len(records))
}

func (t *txn) addRecordRow(record *driver.RecordWrite, version driver.Version) {
	var job []byte
	if !record.Job.IsZero() {
		job = record.Job[:]
	}
	data, overflow := t.storeText(record.Data)
	t.newRows = appendValues(t.newRows,
		t.prefix, record.Type, record.Name, int64(version), t.resolve(record.At), t.resolve(record.Due), job, overflow, data)
}
