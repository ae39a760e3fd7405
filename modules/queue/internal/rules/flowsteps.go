package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// Steps asks for all the steps of a job. Each is a record of its own, so no write grows with their number.
func Steps(job driver.ID) driver.RangeQuery {
	return driver.RangeQuery{RecordRange: Starting(TypeDetail, job.String()+"/step/"), Limit: journal.MaxSteps}
}

func stepKey(job driver.ID, name string) driver.RecordKey { return detailKey(job, "step/"+name) }

// DecodeSteps reads the answer to [Steps], and puts the steps in the order in which they began.
func DecodeSteps(records []driver.Record) ([]journal.Step, error) {
	var reader Unit
	return reader.decodeSteps(records), reader.Err()
}

func (u *Unit) decodeSteps(records []driver.Record) []journal.Step {
	steps := make([]journal.Step, len(records))
	for i := range records {
		steps[i] = u.decodeStep(&records[i])
	}
	slices.SortStableFunc(steps, func(a, b journal.Step) int { return cmp.Compare(a.Began, b.Began) })
	return steps
}

// Step returns a job's step as this unit has left it so far.
func (u *Unit) Step(job driver.ID, name string) (_ journal.Step, exists bool) {
	record := u.Record(stepKey(job, name))
	if record == nil {
		return journal.Step{}, false
	}
	return u.decodeStep(record), true
}

func (u *Unit) putStep(job driver.ID, step *journal.Step) {
	key := stepKey(job, step.Name)
	if u.AssumeNew && step.Kind == journal.Call && step.Failures == 0 { // Its function has most likely run for the first time.
		u.assumeAbsent(key)
	}
	u.Put(driver.Record{RecordKey: key, Data: encodeStep(step)})
}

// Holding returns the job of an attempt that still may write, and makes the change depend on that.
// The error is [ErrCancelled] or [ErrLeaseLost].
func (u *Unit) Holding(hold *Hold) (*Job, error) {
	job := u.Job(hold.Job)
	switch {
	case job == nil || job.State == driver.Cancelled:
		return nil, ErrCancelled
	case !hold.Covers(&job.Job):
		return nil, ErrLeaseLost
	}
	job.pinned = true
	return job, nil
}

// RowAfter returns the row that a job has once this unit's change is stored. The job must not have moved.
func (u *Unit) RowAfter(job *Job) *driver.Job {
	if !job.changed {
		return job.stored
	}
	row := job.Job
	row.Version = u.version
	if job.edited != nil {
		row.Links = job.edited.Encode()
	}
	return &row
}

// Arm must be stored before an attempt first runs a step, unless its hold is armed. From then on,
// neither a cancellation nor a crash
// ends the job without a look at its compensations.
func (u *Unit) Arm(job *Job) {
	flow := &u.editLinks(job).Flow
	flow.Journal, flow.Armed = true, true
}

// StoreStep stores a step of a running job. One that has succeeded gives the job fresh attempts.
func (u *Unit) StoreStep(job *Job, step *journal.Step) {
	u.putStep(job.ID, step)
	if step.State == journal.Succeeded && job.Attempt != 0 {
		u.edit(job).Attempt = 0
	}
	// Whatever ends an armed attempt sets Journal, so a function's result need not.
	known := &u.links(job).Flow
	if !known.Journal && step.Kind != journal.Call || step.Kind == journal.Undo && !known.Undoable {
		flow := &u.editLinks(job).Flow
		flow.Journal, flow.Undoable = true, flow.Undoable || step.Kind == journal.Undo
	}
}

// StoreFailure stores a step whose function has failed, with its next try due after delay if that is set.
// It returns the step as it stands, which differs if a transaction that got no reply has stored its success.
func (u *Unit) StoreFailure(job *Job, step journal.Step, delay time.Duration) journal.Step {
	if stored, _ := u.Step(job.ID, step.Name); stored.State == journal.Succeeded {
		return stored
	}
	if delay > 0 {
		step.Due = u.Now().Add(min(delay, Forever)).UTC()
	}
	u.StoreStep(job, &step)
	return step
}

// Pause starts a sleep or a wait that lasts for span, or ends it if it can, and returns it as it then stands.
// A wait takes a signal even after its time, since the sender has been told that it will be delivered.
func (u *Unit) Pause(job *Job, fresh journal.Step, span time.Duration) journal.Step {
	step, exists := u.Step(job.ID, fresh.Name)
	if step.State.Final() {
		return step
	}
	now := u.Now()
	if !exists {
		step = fresh
		step.State, step.StartedAt, step.Ended = journal.Waiting, now.UTC(), 0
		if span < Forever {
			step.Due = now.Add(max(span, 0)).UTC()
		}
	}
	due := !step.Due.IsZero() && driver.TimeOf(step.Due) <= now
	switch {
	case step.Kind == journal.Wait:
		u.receive(job, &step, due)
	case due:
		step.State = journal.Succeeded
	}
	if step.State.Final() {
		step.Ended, step.Took = fresh.Ended, now.UTC().Sub(step.StartedAt)
	}
	if !exists || step.State.Final() {
		u.StoreStep(job, &step)
	}
	return step
}

// TimelineQuery asks for what [DecodeTimeline] needs.
func TimelineQuery(job driver.ID) *driver.Query {
	return &driver.Query{Records: []driver.RecordKey{mailboxKey(job), causeKey(job)}, Ranges: []driver.RangeQuery{Steps(job)}}
}

// DecodeTimeline reads the answer to a [TimelineQuery]. It gives nil if there is nothing to show.
func DecodeTimeline(job driver.ID, flow *Flow, rows *driver.Rows) (*journal.Timeline, error) {
	var reader Unit
	timeline := &journal.Timeline{Steps: reader.decodeSteps(rows.Ranges[0]), Undoing: flow.Ending}
	for _, record := range rows.Records {
		if record.RecordKey == mailboxKey(job) {
			reader.decode("signals of a job", record.Data, &timeline.Signals)
			continue
		}
		var cause Error
		reader.decode("cause of a failure", record.Data, &cause)
		timeline.Cause = cause.Text
	}
	if len(timeline.Steps) == 0 && len(timeline.Signals) == 0 && flow.Ending == 0 {
		return nil, reader.Err()
	}
	return timeline, reader.Err()
}
