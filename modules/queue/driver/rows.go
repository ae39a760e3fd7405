package driver

import (
	"bytes"
	"cmp"
	"strings"
)

// Version tells one write of a row from every other. Each [Change] has a random one, which all the rows
// that it writes take. Zero stands for a row that does not exist.
type Version int64

// WorkerID is a random number of at least 1<<62. A worker that has lost its lease takes a new one.
type WorkerID int64

// Job is a job's row. A store keeps the fields as they are, and indexes only the id.
//
// A claim does not write the row. So a running job's row says Ready, and only its worker's row shows
// that it runs.
type Job struct {
	ID      ID
	Version Version

	// These fields are written once, with a new job.
	Queue, Kind         string
	Priority            int
	MaxAttempts         int
	UniqueKey, LimitKey string // Up to 400 and 501 bytes of UTF-8 without NUL. Most are empty.
	CreatedAt           Time
	Meta                []byte // JSON, or nil.
	Payload             []byte // JSON.

	// An update writes the fields from here on.
	State     State
	At        Time    // Its place in its lanes: its due time if it is Scheduled, or else when it entered its state.
	EnteredAt Time    // When it entered its state, or was replaced.
	Ticket    Version // The change that last moved it. A claim holds the job while this stays the same.
	Attempt   int     // Attempts that have ended and were not given back.
	Crashes   int
	Errors    int      // How many errors it has had.
	Worker    WorkerID // The worker of the latest attempt that has ended,
	StartedAt Time     // and the start of that attempt.
	Deadline  Time
	Failure   int64  // The group of a Failed job.
	Flags     int    // Up to 31 bits.
	Links     []byte // JSON, or nil.
}

// Class says what a lane is for. The numbers are stored, and mean nothing to a store.
type Class uint8

// Lane names a list of jobs. Which of its fields are set depends on its class.
type Lane struct {
	Class       Class
	Queue, Kind string
	Key         string // Up to 501 bytes of UTF-8 without NUL.
	Rank        int    // Workers look at the lanes of a higher rank first. It fits 16 bits.
}

// LaneID is a hash of a prefix and a lane, made by the engine.
type LaneID [16]byte

// Position orders the jobs of a lane: by time, and then by the bytes of their ids.
type Position struct {
	At  Time
	Job ID
}

// Compare orders two stored positions.
func (p Position) Compare(other Position) int {
	if p.At != other.At {
		return cmp.Compare(p.At, other.At)
	}
	return p.Job.Compare(other.Job)
}

// Place is a job's position in one lane.
type Place struct {
	Lane LaneID
	Position
}

// Compare orders places by the bytes of their lanes' ids, and then by position.
func (p Place) Compare(other Place) int {
	if p.Lane != other.Lane {
		return bytes.Compare(p.Lane[:], other.Lane[:])
	}
	return p.Position.Compare(other.Position)
}

// LaneRow describes a lane that is not empty. A store may keep several rows for a lane, so that
// concurrent writers need not wait for each other. Their Jobs then add up to the lane's length,
// and the least of their heads is at or before its first job.
type LaneRow struct {
	Lane
	ID   LaneID
	Jobs int
	Head Position
	// Wake is [Open] if workers may take from the lane, the time at which the engine must look at it,
	// or [Never].
	Wake Time
}

// Open is the [LaneRow.Wake] of a lane that workers may take from.
const Open Time = 0

// RecordKey names a record within a prefix. Names are ordered by their bytes.
type RecordKey struct {
	Type string // Up to 20 ASCII letters.
	Name string // Up to 600 bytes of UTF-8 without NUL. Trailing spaces count.
}

// Compare orders keys by their type, and then by their name.
func (k RecordKey) Compare(other RecordKey) int {
	if k.Type != other.Type {
		return strings.Compare(k.Type, other.Type)
	}
	return strings.Compare(k.Name, other.Name)
}

// Record is a named piece of JSON. Only the engine knows what the types mean.
type Record struct {
	RecordKey
	Version Version
	At      Time   // When it was written.
	Due     Time   // If it is set, a [DueQuery] finds the record by it.
	Job     ID     // If it is set, a read of the record by its key also returns this job.
	Data    []byte // JSON, or nil.
}

// Worker is a worker's row.
type Worker struct {
	ID      WorkerID
	Version Version
	At      Time    // When it was written.
	Data    []byte  // JSON.
	Claims  []Claim // The jobs that the change which wrote it took from lanes.
}

// Claim is a job that a change took from a lane.
type Claim struct {
	Lane   int // The index of its lane in [Change.Lanes].
	Job    ID
	Ticket Version // The job's, at that moment.
}

// Tally is a counter. All its fields but Amount name it.
type Tally struct {
	Measure     string // Up to 20 ASCII letters.
	Queue, Kind string
	Item        int64
	Amount      int64
}

// ThisMinute is the Item of a tally in a [Change] that stands for the [Time.Minute] of the write.
const ThisMinute = -1
