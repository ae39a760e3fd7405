package rules

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Unit is one run of some rules over a [Snapshot], and becomes one atomic change.
type Unit struct {
	// AssumeNew spares new rows a read: the ids and unique keys of jobs, and the names of steps, are taken to be free.
	// If one is not, the change conflicts, and the engine tries again without the assumption.
	AssumeNew bool
	// Cause is the first part of the name of each note that the unit leaves, so that whoever made the
	// change can find those notes and all that follow from them.
	Cause string
	// Settings are the latest that the process has read, or nil.
	Settings *Settings

	prefix   string
	snapshot *Snapshot
	version  driver.Version
	wants    driver.Query
	wanting  bool
	damage   error // A stored row that could not be decoded.

	*workspace
	retried        []*Job
	clears         []driver.RecordRange
	evicted        *driver.WorkerWrite
	droppedTallies []driver.TallyQuery
	notes          []note
	notedJobs      map[driver.ID]bool
	batchNews      map[driver.ID]*batchNews
	newChildren    map[driver.ID][]driver.ID // The links that this unit has added, by parent.
	edits          int
}

// NewUnit returns a unit that has made no edit yet.
func NewUnit(prefix string, snapshot *Snapshot) *Unit { return newUnit(prefix, snapshot, &workspace{}) }

func newUnit(prefix string, snapshot *Snapshot, w *workspace) *Unit {
	w.lanes.prefix = prefix
	return &Unit{prefix: prefix, snapshot: snapshot, version: driver.Version(1<<62 | rand.Int64()), workspace: w}
}

// Wants returns what the rules asked for and the snapshot lacks, or nil. Unless it is nil,
// whatever the rules have concluded is void.
func (u *Unit) Wants() *driver.Query {
	if !u.wanting {
		return nil
	}
	return &u.wants
}

// Err returns an error if a rule met a stored row that it could not decode.
func (u *Unit) Err() error { return u.damage }

// Edits counts the edits so far. It tells whether a rule that failed has left some behind.
func (u *Unit) Edits() int { return u.edits }

// Now returns the database's clock, for comparing with stored times. To store a time, use [driver.Now].
func (u *Unit) Now() driver.Time {
	if u.snapshot.Now == 0 {
		u.wanting = true
	}
	return u.snapshot.Now
}

// Job returns a job as this unit has left it so far, or nil if there is none.
func (u *Unit) Job(id driver.ID) *Job {
	if job, seen := u.jobs[id]; seen {
		if job == nil || job.deleted {
			return nil
		}
		return job
	}
	stored, read := u.snapshot.jobs[id]
	if !read {
		u.wants.Jobs = append(u.wants.Jobs, id)
		u.wanting = true
	}
	if stored == nil {
		set(&u.jobs, id, nil)
		return nil
	}
	return u.track(stored, stored)
}

// track adds a job to the unit. A new job has no stored row.
func (u *Unit) track(row, stored *driver.Job) *Job {
	job := u.jobRoom.next()
	job.Job, job.stored = *row, stored
	set(&u.jobs, job.ID, job)
	u.jobOrder = append(u.jobOrder, job)
	return job
}

// counter names a figure of the history. Only the ends of attempts are counted by kind.
type counter struct{ measure, kind string }

// count adds to this minute's history.
func (u *Unit) count(measure string, amount int64) { u.countForKind(measure, "", amount) }

func (u *Unit) countForKind(measure, kind string, amount int64) {
	name := counter{measure, kind}
	set(&u.history, name, u.history[name]+amount)
}

// DropHistory deletes the history of the minutes from first to last.
func (u *Unit) DropHistory(first, last int64) {
	u.edits++
	for _, measure := range HistoryMeasures() {
		u.droppedTallies = append(u.droppedTallies, driver.TallyQuery{Measure: measure, From: first, To: last})
	}
}

// decode reads stored JSON. A failure is kept for [Unit.Err].
func (u *Unit) decode(what string, data []byte, into any) {
	err := json.Unmarshal(data, into)
	if err != nil && u.damage == nil {
		u.damage = fmt.Errorf("the stored %s is unreadable; change the queue's tables only through its API: %w", what, err)
	}
}

// encode writes one of this package's own types, none of which can fail to encode.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// set writes to a map that it makes on first use, since most units need few of their maps.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
