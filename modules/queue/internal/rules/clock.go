package rules

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Age does to a job what the passing of time asks for: it expires the job, or makes it ready.
func (u *Unit) Age(id driver.ID) {
	job := u.Job(id)
	if job == nil || job.State.Finished() {
		return
	}
	switch {
	case job.Deadline != 0 && job.Deadline < u.Now():
		u.expire(job)
	case job.State == driver.Scheduled && job.At <= u.Now():
		readySince := max(job.At, min(job.EnteredAt, u.Now()))
		u.move(job, driver.Ready, readySince)
		job.EnteredAt = readySince
	}
}

func (u *Unit) expire(job *Job) {
	if _, running := u.holdOf(job); running {
		u.edit(job).Deadline = 0 // Its worker knows whether it started in time.
		return
	}
	u.move(job, driver.Expired, driver.Now)
}

// Purge deletes a job if it ended before the cutoff of its state, and cannot be revived.
func (u *Unit) Purge(id driver.ID, cutoff func(driver.State) driver.Time) {
	job := u.Job(id)
	if job != nil && job.State.Finished() && job.At < cutoff(job.State) && !job.is(Revivable) {
		u.remove(job)
	}
}

// clockSlack is how far in the future a time that the database stamped may lie before its clock counts as
// having been wrong. A smaller correction delays work by no more than itself.
const clockSlack = time.Minute

// FromWrongClock reports whether a time that the database stamped shows that its clock was ahead.
func FromWrongClock(stamped, now driver.Time) bool { return stamped > now.Add(clockSlack) }

// Retime moves a job that was stamped by a clock that was ahead back to the present. A delay starts again.
func (u *Unit) Retime(id driver.ID) {
	job := u.Job(id)
	if job == nil || !FromWrongClock(job.EnteredAt, u.Now()) {
		return
	}
	switch u.stateOf(job) {
	case driver.Ready:
		u.move(job, driver.Ready, driver.Now)
	case driver.Scheduled:
		if !job.is(FixedDue) {
			u.move(job, driver.Scheduled, driver.Now+max(job.At-job.EnteredAt, 0))
		}
	}
}
