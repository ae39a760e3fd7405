package rules

import (
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The flags of a job. They are stored, so they never change.
const (
	Watched   = 1 << iota // It has children, so it leaves a note when it ends or is retried.
	Revivable             // It was cancelled for a parent's sake, and comes back if that parent is retried.
	Revoked               // It was cancelled as it ran, and that handler has not returned yet.
	Returned              // A worker gave it back unfinished, so it goes before the jobs that never started.
	HasResult             // It has a record of the type [TypeResult].
	FixedDue              // Its due time was given as a time, and not as a delay.
	Ordered               // It has a [Turn].
	InLine                // It stands in its key's line.
	Behind                // It is not first there, so no worker may take it.
	Followed              // It is not last there.
)

// SuspectCrashes is the number of crashes that makes a job a suspect, which runs apart from other suspects.
const SuspectCrashes = 2

// Job is a job as a unit has left it so far.
type Job struct {
	driver.Job

	stored    *driver.Job // The row that was read. Nil for a new job.
	edited    *Links      // Set once the unit has changed the links.
	changed   bool
	rewritten bool // Fields that an update does not write have changed.
	deleted   bool
	pinned    bool
	taken     bool // A worker has taken it from its lane.
}

// Is reports whether a job has a flag.
func Is(job *driver.Job, flag int) bool { return job.Flags&flag != 0 }

func (j *Job) is(flag int) bool { return Is(&j.Job, flag) }

// edit returns the job, marked as one to write.
func (u *Unit) edit(job *Job) *Job {
	job.changed = true
	u.edits++
	return job
}

func (u *Unit) setFlag(job *Job, flag int, on bool) {
	if job.is(flag) != on {
		u.edit(job).Flags ^= flag
	}
}

// links returns a job's links, which the caller must not change. Many jobs have the same, so they share a copy.
func (u *Unit) links(job *Job) *Links {
	if job.edited != nil {
		return job.edited
	}
	return u.decodeLinks(job.Links)
}

var noLinks Links

func (u *Unit) decodeLinks(data []byte) *Links {
	if data == nil {
		return &noLinks
	}
	if links := u.snapshot.links[string(data)]; links != nil {
		return links
	}
	links := &Links{}
	u.decode("links of a job", data, links)
	if u.damage == nil { // A later run of the rule must meet the damage too.
		set(&u.snapshot.links, string(data), links)
	}
	return links
}

// editLinks returns a job's links for the caller to change.
func (u *Unit) editLinks(job *Job) *Links {
	u.edit(job)
	if job.edited == nil {
		links := *u.decodeLinks(job.Links)
		links.Parents = slices.Clone(links.Parents)
		links.Batches = slices.Clone(links.Batches)
		job.edited = &links
	}
	return job.edited
}

// move puts a job in a state. Every change of state passes through here.
// If the job is stored as Ready, the caller must first have found out whether a worker holds it.
func (u *Unit) move(job *Job, state driver.State, at driver.Time) {
	previous := job.State
	u.edit(job)
	job.State, job.At, job.EnteredAt = state, at, driver.Now
	job.Flags &^= Returned | FixedDue
	job.Ticket = u.version
	if state != driver.Cancelled {
		job.Flags &^= Revivable
	}
	if state.Finished() && !job.is(Revivable) {
		job.Deadline = 0
	}
	u.keepInLine(job)
	if previous == state || !previous.Finished() && !state.Finished() {
		return
	}
	if !state.Finished() {
		u.editLinks(job).RevivedAt = u.Now()
	} else {
		u.noteForAwaiters(job)
	}
	if job.is(Watched) {
		u.noteForChildren(job)
	}
	for _, batch := range u.links(job).Batches {
		u.tellBatch(batch, previous, state)
	}
}

// StateAt returns the state in which users see a job that no worker holds. A Scheduled job is Ready
// from its due time on, whether or not upkeep has moved it yet.
func StateAt(job *driver.Job, now driver.Time) driver.State {
	if job.State == driver.Scheduled && job.At.Resolve(now) <= now {
		return driver.Ready
	}
	return job.State
}

// stateOf returns the state in which users see a job.
func (u *Unit) stateOf(job *Job) driver.State {
	if _, running := u.holdOf(job); running {
		return driver.Running
	}
	return StateAt(&job.Job, u.Now())
}

// Present returns a copy of a job's row as users see it: with the attempt that is running, if one is.
func Present(stored *driver.Job, holds Holds, now driver.Time) *driver.Job {
	job := *stored
	job.State = StateAt(stored, now)
	if job.State != stored.State {
		job.EnteredAt = max(job.EnteredAt, job.At)
	}
	if hold, running := holds.Of(stored); running {
		job.State, job.Attempt, job.Worker = driver.Running, job.Attempt+1, hold.Worker
		job.At, job.EnteredAt, job.StartedAt = hold.StartedAt, hold.StartedAt, hold.StartedAt
	}
	if job.State == driver.Running || job.State.Finished() {
		job.Deadline = 0
	}
	return &job
}
