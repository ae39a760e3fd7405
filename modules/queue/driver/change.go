package driver

// Change is one atomic write. If any of its guards does not hold, the store writes nothing and returns
// [ErrConflict]. The store applies the fields in the order in which they stand here.
//
// No job, record, place, lane or tally is named twice within one field. The engine sorts records and places.
// A store takes any order, but writes them as they come, so that two writers of the same rows do not deadlock.
type Change struct {
	// Version becomes the version of every job, record and worker that the change writes.
	Version Version

	// Worker, if set, is the worker that makes the change.
	Worker *WorkerWrite

	// Pins are jobs that must have the given version, and keep it until the change commits.
	Pins []JobVersion
	// Deletes are jobs to delete, which must have the given version.
	Deletes []JobVersion
	// Updates are jobs whose stored version must be their Version. Only the fields from State on are written.
	Updates []*Job
	// Inserts are new jobs, whose ids must not be stored. Their Version is not used.
	Inserts []*Job

	// Clears are ranges of records to delete.
	Clears  []RecordRange
	Records []RecordWrite

	// Leaving are places to delete, which must all exist.
	Leaving []Place
	// Joining are new places.
	Joining []Place
	// Lanes takes jobs from lanes, and brings the lanes' rows up to date.
	Lanes []LaneChange

	// Tallies are amounts to add. A counter stays, also at zero, until it is dropped.
	Tallies []Tally
	// DropTallies are counters to delete.
	DropTallies []TallyQuery
}

// JobVersion is a job as it was read.
type JobVersion struct {
	ID      ID
	Version Version
}

// WorkerWrite writes or removes a worker's row. The row's claims become those of this change.
type WorkerWrite struct {
	ID     WorkerID
	Expect Version // The version that the row must have. Zero means that it must not exist.
	Data   []byte  // Nil removes the row.
}

// RecordWrite is what a change does to one record.
type RecordWrite struct {
	// Record is what to store. Its Version is the guard: the version that the stored record must have,
	// zero if there must be none, or [AnyVersion].
	Record
	Action RecordAction
}

// IsNew reports whether the write stores a record that must not exist yet.
func (w *RecordWrite) IsNew() bool { return w.Action == Put && w.Version == 0 }

// AnyVersion is the guard of a [RecordWrite] that always holds.
const AnyVersion Version = -1

// RecordAction says what a [RecordWrite] does once its guard holds.
type RecordAction uint8

// The actions. The guard of a Delete is never zero, and that of a Check is never [AnyVersion].
const (
	Put    RecordAction = 1 // It stores the record.
	Delete RecordAction = 2 // It deletes the record, if there is one.
	Check  RecordAction = 3 // It changes nothing, and needs no lock.
)

// LaneChange is what a change does to one lane, after its places have left and joined.
//
// First the store takes up to Take of the lane's first places, passing over any that another transaction
// holds. It deletes them, and returns their jobs. Then it merges: it replaces the lane's rows that no other
// transaction holds by one. That row has their sum of jobs, plus Added, less the jobs taken. Its head is the
// lane's first place. There is no such row if the sum is zero and the lane is empty.
//
// Inside a caller's transaction a store should merge with no other row, so that it holds none.
type LaneChange struct {
	Lane
	ID    LaneID
	Added int // The places that joined the lane, less those that left it.
	Take  int
	// From lets a store pass over deleted rows. It may take from this position on, and it may look for the
	// head from the least of this position, the time of the write and the heads of the rows that it merges.
	From Position
	// Wake is the new row's [LaneRow.Wake], or [AtHead].
	Wake Time
}

// AtHead is the [LaneChange.Wake] that stands for the time of the lane's head.
const AtHead Time = -1

// Written is the answer to a [Change].
type Written struct {
	Now   Time    // The time to which the change's [Now] was resolved.
	Taken []Taken // In any order.
}

// Taken is a job that a change took from a lane, with its meta and payload.
type Taken struct {
	Lane int // The index of the lane in [Change.Lanes].
	Job  *Job
}
