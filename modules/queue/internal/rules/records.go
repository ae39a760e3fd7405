package rules

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The types of record, with the form of their names. They are stored, so they never change.
const (
	TypeUnique     = "unique"     // KEY, a separator and KIND. It points to the job that holds the key.
	TypeReceipt    = "receipt"    // The id of a job that replaced another. It points to that other.
	TypeLink       = "link"       // PARENT/CHILD.
	TypeNote       = "note"       // CAUSE/ID.
	TypeDetail     = "detail"     // JOB/PART: an error, a log, progress or a checkpoint.
	TypeResult     = "result"     // JOB.
	TypeRevocation = "revocation" // WORKER/JOB. The job was cancelled while that worker ran it.
	TypeSetting    = "setting"    // A scope, or a state's retention.
	TypeUse        = "use"        // A scope. It has the recent starts under a limit.
	TypeSchedule   = "schedule"   // The name of a recurring job.
	TypeLine       = "line"       // A word and a limit key. It points to a job in that key's line.
	TypeStreak     = "streak"     // A scope that has a breaker. It counts the failures in a row.
	TypeHoldBack   = "holdback"   // A key that a handler has held back, until the record is due.
	TypeLost       = "lost"       // A worker that died or fell silent.
	TypeUpkeep     = "upkeep"     // One of the few names below.
)

// ExpiringTypes returns the types of record that are deleted once they are due.
func ExpiringTypes() []string {
	return []string{TypeReceipt, TypeUse, TypeLine, TypeStreak, TypeHoldBack, TypeLost}
}

// The records of which a prefix has one.
var (
	// SettingsStamp is written with every change of a setting, so its version is that of them all.
	SettingsStamp = driver.RecordKey{Type: TypeUpkeep, Name: "settings"}
	// NextPurge is due when finished jobs should next be purged.
	NextPurge = driver.RecordKey{Type: TypeUpkeep, Name: "purge"}
	// TickStreak says since when recurring jobs have been fired without a break.
	TickStreak = driver.RecordKey{Type: TypeUpkeep, Name: "ticks"}
)

// keySeparator follows a unique key in its record's name. No kind has it, and few keys do.
const keySeparator = "\x1f"

// UniqueKey names the record of a kind's unique key.
func UniqueKey(kind, key string) driver.RecordKey {
	return driver.RecordKey{Type: TypeUnique, Name: key + keySeparator + kind}
}

// UniqueKeys is the records of a unique key in every kind. It may also hold those of some longer keys.
func UniqueKeys(key string) driver.RecordRange { return Starting(TypeUnique, key+keySeparator) }

// LinkKey names the record that leads from a parent to its child.
func LinkKey(parent, child driver.ID) driver.RecordKey {
	return driver.RecordKey{Type: TypeLink, Name: parent.String() + "/" + child.String()}
}

// Children is the links from a parent to its children, in the order of their ids.
func Children(parent driver.ID) driver.RecordRange { return Starting(TypeLink, parent.String()+"/") }

// ResultKey names the record of a job's result.
func ResultKey(job driver.ID) driver.RecordKey {
	return driver.RecordKey{Type: TypeResult, Name: job.String()}
}

// Revocations is the records of the jobs that were cancelled while a worker ran them.
func Revocations(worker driver.WorkerID) driver.RecordRange {
	return Starting(TypeRevocation, fmt.Sprintf("%x/", worker))
}

func revocationKey(worker driver.WorkerID, job driver.ID) driver.RecordKey {
	return driver.RecordKey{Type: TypeRevocation, Name: fmt.Sprintf("%x/%v", worker, job)}
}

// Starting returns the records whose names go on from start, which must end in an ASCII character.
func Starting(recordType, start string) driver.RecordRange {
	last := len(start) - 1
	return driver.RecordRange{Type: recordType, After: start, Before: start[:last] + string(start[last]+1)}
}

// All returns every record of a type whose names start with an ASCII character.
func All(recordType string) driver.RecordRange {
	return driver.RecordRange{Type: recordType, Before: string(rune(utf8.RuneSelf))}
}

// LastID returns the id with which the name of a link or a revocation ends.
func LastID(record driver.Record) driver.ID {
	id, _ := driver.ParseID(record.Name[strings.LastIndexByte(record.Name, '/')+1:]) // The zero id names no job.
	return id
}

// record is a record as a unit has left it so far.
type record struct {
	driver.RecordWrite // Its Action is zero while it has only been read.
	exists             bool
}

// Record returns a record as this unit has left it so far, or nil if there is none.
// A later write of the record is guarded by what this read found.
func (u *Unit) Record(key driver.RecordKey) *driver.Record {
	found := u.records[key]
	if found == nil {
		stored, read := u.snapshot.records[key]
		if !read {
			u.wants.Records = append(u.wants.Records, key)
			u.wanting = true
		}
		found = u.trackRecord(key, 0)
		if stored != nil {
			found.Record, found.exists = *stored, true
		}
	}
	if !found.exists {
		return nil
	}
	return &found.Record
}

// assumeAbsent makes a later Record find nothing without a read, unless the record is known already.
func (u *Unit) assumeAbsent(key driver.RecordKey) {
	if _, read := u.snapshot.records[key]; !read && u.records[key] == nil {
		u.trackRecord(key, 0)
	}
}

func (u *Unit) trackRecord(key driver.RecordKey, guard driver.Version) *record {
	tracked := u.recordRoom.next()
	tracked.RecordKey, tracked.Version = key, guard
	set(&u.records, key, tracked)
	u.recordOrder = append(u.recordOrder, tracked)
	return tracked
}

// editRecord returns the record to write. If the unit has not read it, the write has no guard.
func (u *Unit) editRecord(key driver.RecordKey) *record {
	u.edits++
	if known := u.records[key]; known != nil {
		return known
	}
	return u.trackRecord(key, driver.AnyVersion)
}

// Put stores a record. Unless it has an At, it gets the time of the write.
func (u *Unit) Put(content driver.Record) {
	target := u.editRecord(content.RecordKey)
	content.Version = target.Version
	if content.At == 0 {
		content.At = driver.Now
	}
	target.Record, target.Action, target.exists = content, driver.Put, true
}

// Drop deletes a record, if there is one.
func (u *Unit) Drop(key driver.RecordKey) {
	target := u.editRecord(key)
	target.Action, target.exists = driver.Delete, false
	if target.Version == 0 {
		target.Action = 0 // It was never stored.
	}
}

// Expect makes the change depend on a record's version, without writing the record.
func (u *Unit) Expect(key driver.RecordKey, version driver.Version) {
	u.trackRecord(key, version).Action = driver.Check
}

// relyOn makes the change depend on a record as the unit has read it, even if the unit does not write it.
// Rows are read one after the other, so what a record pointed to may have moved on by the time that it is read.
func (u *Unit) relyOn(key driver.RecordKey) {
	u.Record(key)
	if read := u.records[key]; read.Action == 0 && read.Version != driver.AnyVersion {
		read.Action = driver.Check
	}
}

// Range returns the first stored records of a range. It does not show this unit's edits.
func (u *Unit) Range(records driver.RecordRange, limit int) []driver.Record {
	query := driver.RangeQuery{RecordRange: records, Limit: limit}
	found, read := u.snapshot.ranges[query]
	if !read && !slices.Contains(u.wants.Ranges, query) {
		u.wants.Ranges = append(u.wants.Ranges, query)
		u.wanting = true
	}
	return found
}
