package rules

import (
	"cmp"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The ordered jobs of a key stand in a line, and only the first may start. Each job's row names its two
// neighbours, so an enqueue writes only the end of the line, and an outcome only its front.

// Order says what an ordered job does to its line when it fails. The numbers are stored.
type Order uint8

// The orders. Zero means that a job is not ordered.
const (
	HoldOnFailure Order = 1 // A failed job stays first in line.
	SkipOnFailure Order = 2
)

// Turn is an ordered job's place in its line. Its JSON is stored.
type Turn struct {
	Order Order `json:"order"`
	// At and then Stamp order the jobs of a key as they were enqueued, even if the clock was set back meanwhile.
	At    driver.Time `json:"at"`
	Stamp driver.ID   `json:"stamp"`
	// Previous is the job that it waits for. That may have been deleted, while its handler has yet to return.
	// Once a job has left the line, it is only a hint of where it stood.
	Previous driver.ID `json:"previous,omitzero"`
	Next     driver.ID `json:"next,omitzero"`
}

// FirstKey names the record that points to the first job in a key's line.
func FirstKey(limitKey string) driver.RecordKey {
	return driver.RecordKey{Type: TypeLine, Name: "first " + limitKey}
}

func lastKey(limitKey string) driver.RecordKey {
	return driver.RecordKey{Type: TypeLine, Name: "last " + limitKey}
}

// rejoinedKey names the record of the job that last came back into a line. A bulk retry goes on from there.
func rejoinedKey(limitKey string) driver.RecordKey {
	return driver.RecordKey{Type: TypeLine, Name: "rejoined " + limitKey}
}

const rejoinedKept = 10 * time.Minute

// Compare orders the turns of two jobs as they were enqueued.
func (t Turn) Compare(other Turn) int {
	return cmp.Or(cmp.Compare(t.At, other.At), t.Stamp.Compare(other.Stamp))
}

func (u *Unit) comesBefore(a, b *Job) bool { return u.links(a).Turn.Compare(u.links(b).Turn) < 0 }

// EndsLine reports whether an enqueue may write a job's row at any time, since it is the last in its line.
func EndsLine(job *driver.Job) bool { return Is(job, InLine) && !Is(job, Followed) }

// pointedTo returns the job that a record points to, or nil.
func (u *Unit) pointedTo(key driver.RecordKey) *Job {
	if record := u.Record(key); record != nil {
		return u.Job(record.Job)
	}
	return nil
}

// neighbour returns the job with an id that may be zero, or nil.
func (u *Unit) neighbour(id driver.ID) *Job {
	if id.IsZero() {
		return nil
	}
	return u.Job(id)
}

// addToLine puts a new job at the end of its key's line.
func (u *Unit) addToLine(job *Job, order Order) {
	job.Flags |= Ordered
	turn := Turn{Order: order, At: u.Now(), Stamp: driver.NewID()}
	var last driver.ID
	if record := u.Record(lastKey(job.LimitKey)); record != nil {
		last = record.Job
	}
	if before := u.neighbour(last); before != nil && turn.Compare(u.links(before).Turn) <= 0 {
		turn.At = u.links(before).Turn.At + 1
	}
	u.editLinks(job).Turn = turn
	u.standBetween(last, job, driver.ID{})
}

// standBetween links a job to two neighbours, either of which may be zero.
func (u *Unit) standBetween(previous driver.ID, job *Job, next driver.ID) {
	u.setFlag(job, InLine, true)
	u.connect(job.LimitKey, previous, job.ID)
	u.connect(job.LimitKey, job.ID, next)
}

// connect makes two jobs neighbours. A zero id stands for an end of the line.
func (u *Unit) connect(limitKey string, front, back driver.ID) {
	point := func(key driver.RecordKey, job driver.ID) {
		if job.IsZero() {
			u.Drop(key)
		} else {
			u.Put(driver.Record{RecordKey: key, Job: job})
		}
	}
	if job := u.neighbour(front); job != nil {
		u.editLinks(job).Turn.Next = back
		u.setFlag(job, Followed, !back.IsZero())
	} else {
		point(FirstKey(limitKey), back)
	}
	if job := u.neighbour(back); job != nil {
		u.editLinks(job).Turn.Previous = front
		u.setFlag(job, Behind, !front.IsZero())
	} else {
		point(lastKey(limitKey), front)
	}
}

// keepInLine puts an ordered job in its line or takes it out, as its state requires. It is in line while it is unfinished,
// while its cancelled handler runs, and by default while it is Failed.
func (u *Unit) keepInLine(job *Job) {
	if !job.is(Ordered) {
		return
	}
	belongs := !job.State.Finished() || job.is(Revoked) || job.State == driver.Failed && u.links(job).Turn.Order == HoldOnFailure
	if !belongs || u.overtook(job) {
		u.leaveLine(job)
	}
	if belongs && !job.is(InLine) {
		u.rejoinLine(job)
	}
}

// overtook reports whether a job is ahead of an older one, which was retried while this job ran.
func (u *Unit) overtook(job *Job) bool {
	if !job.is(InLine) || job.is(Behind) || job.is(Revoked) {
		return false
	}
	next := u.neighbour(u.links(job).Turn.Next)
	return next != nil && u.comesBefore(next, job)
}

func (u *Unit) leaveLine(job *Job) {
	if !job.is(InLine) {
		return
	}
	turn := u.links(job).Turn
	u.edit(job).Flags &^= InLine | Behind | Followed
	u.connect(job.LimitKey, turn.Previous, turn.Next)
}

// dropFromLine takes out a job that has been deleted. While its handler runs, the next job goes on waiting for it.
func (u *Unit) dropFromLine(job *Job) {
	if job.is(InLine) && job.is(Revoked) {
		u.connect(job.LimitKey, job.ID, u.links(job).Turn.Next)
	} else {
		u.leaveLine(job)
	}
}

// stopWaitingFor lets a line go on, once the handler of its deleted first job has returned.
func (u *Unit) stopWaitingFor(hold *Hold) {
	if hold.Key == "" {
		return
	}
	first, last := u.pointedTo(FirstKey(hold.Key)), u.Record(lastKey(hold.Key))
	if first != nil && first.is(InLine) && !first.is(Behind) {
		return // The line is moving.
	}
	u.relyOn(FirstKey(hold.Key))
	switch {
	case first != nil && u.links(first).Turn.Previous == hold.Job:
		u.connect(hold.Key, driver.ID{}, first.ID)
	case last != nil && last.Job == hold.Job:
		u.Drop(last.RecordKey)
	}
}

// rejoinLine puts a job back where it stood: behind those that were enqueued before it, and behind one that runs.
func (u *Unit) rejoinLine(job *Job) {
	key := job.LimitKey
	lastRecord, first := u.Record(lastKey(key)), u.pointedTo(FirstKey(key))
	u.relyOn(FirstKey(key))
	u.relyOn(lastKey(key))
	var front *Job // The latest job that is known to come before it.
	for _, hint := range []*Job{u.pointedTo(lastKey(key)), u.pointedTo(rejoinedKey(key)), u.neighbour(u.links(job).Turn.Previous)} {
		isAhead := hint != nil && hint.is(InLine) && hint.LimitKey == key && u.comesBefore(hint, job)
		if isAhead && (front == nil || u.comesBefore(front, hint)) {
			front = hint
		}
	}
	u.Put(driver.Record{RecordKey: rejoinedKey(key), Job: job.ID, Due: driver.Now.Add(rejoinedKept)})

	switch {
	case front != nil:
	case first == nil && lastRecord != nil:
		u.standBetween(lastRecord.Job, job, driver.ID{})
		return
	case first == nil:
		u.standBetween(driver.ID{}, job, driver.ID{})
		return
	case u.comesBefore(job, first) && !first.is(Revoked) && u.stateOf(first) != driver.Running:
		u.standBetween(u.links(first).Turn.Previous, job, first.ID)
		return
	default:
		front = first
	}
	for {
		// If two neighbours disagree, one has changed since it was read, and the write will conflict.
		next := u.neighbour(u.links(front).Turn.Next)
		if next == nil || u.links(next).Turn.Previous != front.ID || !u.comesBefore(next, job) {
			break
		}
		front = next
	}
	u.standBetween(front.ID, job, u.links(front).Turn.Next)
}
