package rules

import (
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Action is something that an operator does to a job.
type Action uint8

// The actions. Package queue documents each.
const (
	Cancel Action = 1
	Retry  Action = 2
	RunNow Action = 3
	Delete Action = 4
)

// CancelledOnRequest is the reason of a job that was not cancelled for another's sake.
const CancelledOnRequest = "it was cancelled on request"

// Target is a job to act on. If At is set, the job must still have that time.
type Target struct {
	ID driver.ID
	At driver.Time
}

// Act applies an action to a job that is in one of the given states. It returns nil, or else
// [ErrNotFound], an error that wraps [ErrWrongState], or a [*DuplicateError].
func (u *Unit) Act(action Action, states []driver.State, target Target) error {
	job := u.Job(target.ID)
	if job == nil {
		return ErrNotFound
	}
	if action == Cancel && job.State == driver.Failed && !job.is(InLine) {
		return ErrWrongState // A failed job is cancelled only to free its key.
	}
	if !slices.Contains(states, u.stateOf(job)) || target.At != 0 && target.At != job.At {
		return ErrWrongState
	}
	switch action {
	case Cancel:
		u.cancelOrUndo(job)
	case Retry:
		return u.retry(job, "")
	case RunNow:
		u.endSleeps(job)
		u.move(job, driver.Ready, driver.Now)
	case Delete:
		u.remove(job)
	}
	return nil
}

// cancel ends an unfinished job. If it is running, a record tells its worker.
func (u *Unit) cancel(job *Job) {
	if hold, running := u.holdOf(job); running {
		u.endAttempt(job, &hold)
		job.Flags |= Revoked
		u.Put(driver.Record{RecordKey: revocationKey(hold.Worker, job.ID)})
	}
	u.move(job, driver.Cancelled, driver.Now)
}

// retry gives a finished job fresh attempts. It waits again for those of its parents and members that
// are unfinished, and for its own handler if that is still running. A flow goes back to fromStep, if that is set.
func (u *Unit) retry(job *Job, fromStep string) error {
	links := *u.links(job)
	links.Parents = u.presentParents(links.Parents)
	if !links.Gated { // It has been let through before, so no end that is past holds it back.
		for i := range links.Parents {
			links.Parents[i].Excused = links.Parents[i].State.Finished()
		}
		links.Batch.Excused = links.Batch.When != 0 && links.Batch.Unfinished() == 0
	}
	if obstacle := links.Obstacle(); obstacle != "" {
		return fmt.Errorf("%w: %s; %s", ErrWrongState, obstacle, links.advice())
	}
	if err := u.retakeKey(job); err != nil {
		return err
	}

	links.Gated, links.Reason = true, ""
	*u.editLinks(job) = links
	u.rewindFlow(job, fromStep)
	job.Attempt, job.Crashes, job.Failure = 0, 0, 0
	u.Drop(ProgressKey(job.ID))
	if job.is(HasResult) {
		u.setFlag(job, HasResult, false)
		u.Drop(ResultKey(job.ID))
	}
	u.move(job, driver.Waiting, driver.Now)
	u.retried = append(u.retried, job)
	return nil
}

// FinishRetries lets the jobs that this unit has retried through, unless they wait for one another.
// Call it after the last [Unit.Act].
func (u *Unit) FinishRetries() {
	for _, job := range u.retried {
		links := u.editLinks(job)
		links.Parents = u.presentParents(links.Parents)
		u.obeyGate(job)
	}
}

// presentParents returns a copy of parents with the states that they have now, since notes may be on their way.
func (u *Unit) presentParents(parents []Parent) []Parent {
	parents = slices.Clone(parents)
	for i := range parents {
		if parents[i].Gone {
			continue
		}
		if parent := u.Job(parents[i].ID); parent != nil {
			parent.pinned = true
			parents[i].see(parent.State)
		}
	}
	return parents
}

// remove deletes a job and all that is kept about it.
func (u *Unit) remove(job *Job) {
	u.forgetFlow(job)
	if !job.State.Finished() {
		u.cancel(job)
	}
	u.freeKey(job)
	u.unlink(job)
	if job.StartedAt != 0 || u.links(job).Flow.Journal {
		u.clears = append(u.clears, Details(job.ID))
	}
	u.edit(job).deleted = true
	u.dropFromLine(job)
}

// Rewrite gives a job another payload. The caller supplies its meta, which a unit does not read.
func (u *Unit) Rewrite(id driver.ID, meta, payload []byte) {
	job := u.edit(u.Job(id))
	job.Meta, job.Payload, job.rewritten = meta, payload, true
}

// Revived reports whether this unit has brought back a job that was finished.
func (u *Unit) Revived(id driver.ID) bool {
	job := u.Job(id)
	return job != nil && job.stored != nil && job.stored.State.Finished() && !job.State.Finished()
}
