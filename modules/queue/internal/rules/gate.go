package rules

import (
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Obstacle says why a job cannot run unless a parent or a member is retried. It is empty if nothing stands in the way.
func (l *Links) Obstacle() string {
	for _, parent := range l.Parents {
		if parent.endedWrongly() {
			return fmt.Sprintf("it waited for the %v of job %v, which ended as %v", parent.When, parent.ID, parent.State)
		}
	}
	batch := l.Batch
	if batch.When != 0 && batch.Unfinished() == 0 && !batch.Excused && !batch.Met() {
		return fmt.Sprintf("it waited for the %v of its batch, in which %d of %d jobs succeeded", batch.When, batch.Succeeded, batch.Total)
	}
	return ""
}

// advice says what can be done about the job's [Links.Obstacle]. It never suggests repeating work that has succeeded.
func (l *Links) advice() string {
	missedFailure := func(parent Parent) bool { return parent.When == OnFailure && parent.endedWrongly() }
	batchMissedFailure := l.Batch.When == OnFailure && l.Batch.Unfinished() == 0 && !l.Batch.Met()
	switch {
	case batchMissedFailure || slices.ContainsFunc(l.Parents, missedFailure):
		return "without that failure it is not needed"
	case l.sealed():
		return "a job that it needs is gone, so enqueue a new one"
	}
	return "retry that first"
}

// sealed reports whether a job that ended the wrong way is gone, so that no retry can help.
func (l *Links) sealed() bool {
	return l.Batch.Sealed || slices.ContainsFunc(l.Parents, func(parent Parent) bool { return parent.Gone && parent.endedWrongly() })
}

func (l *Links) waits() bool {
	return l.Batch.Unfinished() > 0 || slices.ContainsFunc(l.Parents, func(parent Parent) bool { return !parent.State.Finished() })
}

// obeyGate brings a job that has not been let through into line with those that it waits for.
// It lets the job through, cancels it, or revives it. A job that was cancelled by hand stays as it is.
func (u *Unit) obeyGate(job *Job) {
	links := u.links(job)
	if !links.Gated || job.State != driver.Waiting && !job.is(Revivable) {
		return
	}
	if obstacle := links.Obstacle(); obstacle != "" {
		u.cancelForObstacle(job, obstacle, !links.sealed())
		return
	}
	if job.is(Revivable) {
		if u.retakeKey(job) != nil {
			u.setFlag(job, Revivable, false)
			return
		}
		u.editLinks(job).Reason = ""
		u.move(job, driver.Waiting, driver.Now)
	}
	if !links.waits() && !job.is(Revoked) {
		u.letThrough(job)
	}
}

func (u *Unit) cancelForObstacle(job *Job, obstacle string, revivable bool) {
	if u.links(job).Reason != obstacle {
		u.editLinks(job).Reason = obstacle
	}
	u.setFlag(job, Revivable, revivable)
	if job.State == driver.Waiting {
		u.move(job, driver.Cancelled, driver.Now)
	}
}

func (u *Unit) letThrough(job *Job) {
	links := u.editLinks(job)
	due := links.Due
	links.Gated, links.Due = false, Due{}
	if due.Delay > 0 {
		due.At = min(due.At, u.Now()+driver.Time(due.Delay))
	}
	if due.At == 0 || due.At <= u.Now() {
		u.move(job, driver.Ready, driver.Now)
		return
	}
	u.move(job, driver.Scheduled, due.At)
	u.setFlag(job, FixedDue, due.Delay == 0)
}

// link makes a new job wait for a parent.
func (u *Unit) link(parent, child *Job, when Condition) {
	links := u.editLinks(child)
	added := Parent{ID: parent.ID, When: when}
	added.see(parent.State)
	at, known := slices.BinarySearchFunc(links.Parents, added, CompareParents)
	if known {
		return
	}
	links.Parents = slices.Insert(links.Parents, at, added)

	// The parent must not end unnoticed between this read of its state and the commit of the link.
	parent.pinned = true
	u.setFlag(parent, Watched, true)
	u.Put(driver.Record{RecordKey: LinkKey(parent.ID, child.ID)})
	set(&u.newChildren, parent.ID, append(u.newChildren[parent.ID], child.ID))
}

// CompareParents is the order of [Links.Parents].
func CompareParents(a, b Parent) int {
	if a.ID == b.ID {
		return int(a.When) - int(b.When)
	}
	return a.ID.Compare(b.ID)
}

// join makes a job a member of a batch.
func (u *Unit) join(member, followUp *Job) {
	links := u.editLinks(member)
	links.Batches = append(links.Batches, followUp.ID)
	batch := &u.editLinks(followUp).Batch
	batch.Total++
	batch.countEnds(member.State, +1)
}

// tellBatch reports that a member has ended, or has been retried. An end goes by a note, so that
// members never contend for their follow-up's row. A retry cannot wait: the follow-up must not start.
func (u *Unit) tellBatch(id driver.ID, from, to driver.State) {
	if !from.Finished() {
		u.newsOf(id).Ends.countEnds(to, +1)
		return
	}
	followUp := u.Job(id)
	if followUp == nil {
		return
	}
	batch := &u.editLinks(followUp).Batch
	batch.countEnds(from, -1)
	batch.countEnds(to, +1)
	batch.Excused = false
	u.obeyGate(followUp)
}

// mostDependants bounds the children of one job that the search for a cycle reads.
const mostDependants = 1_000_000

// closesCycle reports whether one of some follow-ups now waits for itself. Two changes could each make half of a cycle.
// So it depends on the jobs that its search has met, and writes those that have gained a child, which the other's search meets.
func (u *Unit) closesCycle(followUps []*Job) bool {
	if len(followUps) == 0 {
		return false
	}
	for id := range u.newChildren {
		if parent := u.Job(id); parent != nil {
			u.edit(parent)
		}
	}
	return slices.ContainsFunc(followUps, u.waitsForItself)
}

// waitsForItself reports whether a follow-up is among the jobs that wait for it, at any distance.
func (u *Unit) waitsForItself(followUp *Job) bool {
	seen := map[driver.ID]bool{}
	for below := u.dependants(followUp); len(below) > 0; below = below[1:] {
		id := below[0]
		if id == followUp.ID {
			return true
		}
		if seen[id] {
			continue
		}
		seen[id] = true
		if job := u.Job(id); job != nil {
			job.pinned = true
			below = append(below, u.dependants(job)...)
		}
	}
	return false
}

// dependants returns a job's children, and the follow-ups of its batches.
func (u *Unit) dependants(job *Job) []driver.ID {
	ids := slices.Concat(u.links(job).Batches, u.newChildren[job.ID])
	if job.stored != nil && Is(job.stored, Watched) {
		for _, link := range u.Range(Children(job.ID), mostDependants) {
			ids = append(ids, LastID(link))
		}
	}
	return ids
}
