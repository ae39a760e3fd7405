package sqlitestore

import (
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

const (
	recordColumns = `prefix, type, name, version, at, due, job, overflow, data`
	selectRecord  = `SELECT name, version, at, due, job, coalesce(data, (SELECT o.data FROM jobmill_overflow o WHERE o.id = overflow))
		FROM jobmill_record `
	whereRecord = `WHERE prefix = ?1 AND type = ?2 AND name = ?3`
	whereRange  = `WHERE prefix = ?1 AND type = ?2 AND name > ?3 AND name < ?4`
)

// readRecords runs selectRecord with a condition whose first two parameters are the prefix and the type.
// Write a limit as "LIMIT +?": SQLite plans a bare parameter there again for each value.
func (t *txn) readRecords(records []driver.Record, query, recordType string, args ...any) []driver.Record {
	for row := range t.rows(query, append([]any{t.prefix, recordType}, args...)...) {
		c := columns{row: row}
		records = append(records, driver.Record{
			RecordKey: driver.RecordKey{Type: recordType, Name: c.text()},
			Version:   driver.Version(c.int64()), At: c.time(), Due: c.time(), Job: c.id(), Data: c.bytes(),
		})
	}
	return records
}

func (t *txn) writeRecords(records []driver.RecordWrite, version driver.Version) {
	mayExist := func(record driver.RecordWrite) bool { return !record.IsNew() }
	for len(records) > 0 {
		written := 1
		switch {
		case mayExist(records[0]):
			t.changeRecord(&records[0], version)
		case len(records) < rowsAtOnce || slices.ContainsFunc(records[:rowsAtOnce], mayExist):
			t.insertRecords(records[:1], version)
		default:
			t.insertRecords(records[:rowsAtOnce], version)
			written = rowsAtOnce
		}
		records = records[written:]
	}
}

// changeRecord writes a record that may exist.
func (t *txn) changeRecord(record *driver.RecordWrite, version driver.Version) {
	if record.Version != driver.AnyVersion {
		stored, _ := t.number(`SELECT version FROM jobmill_record `+whereRecord, t.prefix, record.Type, record.Name)
		t.guard(driver.Version(stored) == record.Version)
	}
	switch record.Action {
	case driver.Delete:
		t.exec(`DELETE FROM jobmill_record `+whereRecord, t.prefix, record.Type, record.Name)
	case driver.Put:
		t.newRows = t.newRows[:0]
		t.addRecordRow(record, version)
		t.execWith(`INSERT INTO jobmill_record (`+recordColumns+`) VALUES (?, ?, ?, ?4, ?5, ?6, ?7, ?8, ?9)
			ON CONFLICT DO UPDATE SET version = ?4, at = ?5, due = ?6, job = ?7, overflow = ?8, data = ?9`, t.newRows)
	}
}
