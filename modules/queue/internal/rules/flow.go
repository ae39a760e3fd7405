package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

// UndoAttempts is how often a compensation is tried unless it says otherwise, and how often in a row
// an attempt at undoing may be lost.
const UndoAttempts = 10

var (
	// ErrSuspended means that a flow's handler must return, and will be called again.
	ErrSuspended = errors.New("flow: the flow is suspended; return this error from the handler")
	// ErrUndoing is the kind of [ErrSuspended] in which the flow's compensations run next.
	ErrUndoing = fmt.Errorf("%w, so that it can be undone", ErrSuspended)
)

// Flow is the part of a job's [Links] that durable steps need. It is in the job's row, so that whoever
// changes it conflicts with the end of an attempt.
type Flow struct {
	// Journal means that the job may have steps or signals. So may one that is running without it.
	Journal bool `json:"journal,omitempty"`
	// Armed means that the running attempt may have done something that it has yet to register a compensation for.
	Armed bool `json:"armed,omitempty"`
	// Undoable means that the job may have compensations, so it must run once more before it fails or is cancelled.
	Undoable bool `json:"undoable,omitempty"`
	// Ending is Failed or Cancelled for as long as the job has compensations to run.
	Ending driver.State `json:"ending,omitempty"`
	// Round counts the retries that have thrown steps away. It is part of each step's key.
	Round int `json:"round,omitempty"`

	// Listening means that the job is Scheduled only until a signal comes or a child ends.
	Listening bool `json:"listening,omitempty"`
	// News counts the signals and the ends of children. An attempt that has missed some does not go to sleep.
	News int `json:"news,omitempty"`

	Children bool      `json:"children,omitempty"` // It has started jobs of its own.
	Awaiters []Awaiter `json:"awaiters,omitempty"` // The steps of other flows that stand for this job.
}

// FlowEnd is what a flow adds to the [Outcome] of an attempt. One that was lost, or came to no step, has none.
type FlowEnd struct {
	Row *driver.Job // The job's row as the attempt last saw it.

	Due       driver.Time // If it is set, the flow is suspended until then,
	Listening bool        // or until there is news.

	Progressed bool // A step has succeeded.
	Unsure     bool // A step may be stored although the handler got an error for it.
	Undone     bool // Every compensation has run.
	UndoFailed bool // A compensation has failed for good.
}

// LatestRow returns the job's row as the attempt last saw it.
func (o *Outcome) LatestRow() *driver.Job {
	if o.Flow != nil {
		return o.Flow.Row
	}
	return o.Row
}

// Undoing reports whether a job has compensations to run, so that it must not succeed.
func (u *Unit) Undoing(job *Job) bool { return job != nil && u.links(job).Flow.Ending != 0 }

// causeKey names the record of the [Error] for which a job is being undone.
func causeKey(job driver.ID) driver.RecordKey { return detailKey(job, "cause") }

// steerFlow returns the outcome that an attempt really has, given what its flow has yet to undo.
func (u *Unit) steerFlow(job *Job, reported *Outcome) *Outcome {
	mayHaveSteps := u.links(job).Flow.Journal || reported.Flow != nil || reported.Armed && reported.Crashed
	if !mayHaveSteps {
		return reported
	}
	outcome, flow := *reported, &u.editLinks(job).Flow
	if (flow.Armed || outcome.Armed) && (outcome.Crashed || outcome.Flow != nil && outcome.Flow.Unsure) {
		flow.Undoable = true
	}
	flow.Journal, flow.Armed, flow.Listening = true, false, false
	if outcome.Flow != nil && outcome.Flow.Progressed && job.Crashes >= SuspectCrashes {
		job.Crashes = 0
	}

	switch {
	case flow.Ending != 0:
		u.Drop(revocationKey(outcome.Worker, job.ID))
		return u.steerUndoing(job, &outcome)
	case outcome.State == driver.Failed && flow.Undoable:
		cause := Error{Attempt: job.Attempt + 1, Text: outcome.Error, Stack: outcome.Stack}
		u.Put(driver.Record{RecordKey: causeKey(job.ID), Data: encode(cause)})
		flow.Ending, job.Attempt = driver.Failed, 0
		return &Outcome{Claim: outcome.Claim, State: driver.Ready, Refund: true, Crashed: outcome.Crashed}
	}
	return &outcome
}

// steerUndoing is steerFlow for a job that is on its way to Failed or Cancelled.
func (u *Unit) steerUndoing(job *Job, outcome *Outcome) *Outcome {
	end := cmp.Or(outcome.Flow, &FlowEnd{})
	switch {
	case end.Undone || !u.links(job).Flow.Undoable:
		return u.endUndoing(job, outcome)
	case u.decodeLinks(outcome.Row.Links).Flow.Ending == 0: // It was cancelled during this attempt.
		return &Outcome{Claim: outcome.Claim, State: driver.Ready, Refund: true}
	case end.UndoFailed || outcome.Refund:
		return outcome
	case outcome.Flow == nil && !outcome.Crashed && !slices.ContainsFunc(u.steps(job), isUndo):
		return u.endUndoing(job, outcome)
	}

	// The attempt was lost, or its handler returned before it came to the flow.
	outcome.Result = nil
	outcome.Error = "the flow's compensations have not all run: " + cmp.Or(outcome.Error, "the handler returned before its first step")
	switch {
	case job.Attempt+1 >= max(job.MaxAttempts, UndoAttempts):
		outcome.State = driver.Failed
	case outcome.State.Finished():
		outcome.State, outcome.Delay = driver.Scheduled, work.Backoff{Initial: time.Second}.Delay(job.Attempt+1)
	}
	return outcome
}

func isUndo(step journal.Step) bool { return step.Kind == journal.Undo }

// endUndoing gives a job the end that its compensations have put off.
func (u *Unit) endUndoing(job *Job, last *Outcome) *Outcome {
	flow := &u.editLinks(job).Flow
	outcome := &Outcome{Claim: last.Claim, State: flow.Ending, HookAttempts: last.HookAttempts}
	flow.Ending, flow.Undoable = 0, false
	if outcome.State != driver.Failed {
		return outcome
	}
	if record := u.Record(causeKey(job.ID)); record != nil {
		var cause Error
		u.decode("cause of a failure", record.Data, &cause)
		job.Attempt, outcome.Error, outcome.Stack = cause.Attempt-1, cause.Text, cause.Stack
		u.Drop(record.RecordKey)
	}
	return outcome
}

// settleFlow follows up an outcome that has been stored: it suspends a flow, or passes on a child's result.
func (u *Unit) settleFlow(job *Job, outcome *Outcome) {
	flow := &u.links(job).Flow
	if len(flow.Awaiters) > 0 && job.State.Finished() {
		u.addToChildEnds(job, outcome)
	}
	end := outcome.Flow
	if end == nil || end.Due == 0 || outcome.State != driver.Scheduled {
		return
	}
	if end.Listening && flow.News != u.decodeLinks(outcome.Row.Links).Flow.News {
		u.move(job, driver.Ready, driver.Now)
		return
	}
	u.move(job, driver.Scheduled, end.Due)
	job.Flags |= FixedDue
	u.editLinks(job).Flow.Listening = end.Listening
}

// tellFlow gives a flow news. One that is listening runs now, and one that is running does not go to sleep.
func (u *Unit) tellFlow(job *Job) {
	flow := &u.editLinks(job).Flow
	flow.Journal = true
	flow.News++
	if flow.Listening && job.State == driver.Scheduled {
		u.move(job, driver.Ready, driver.Now)
	}
	flow.Listening = false
}

// cancelOrUndo cancels a job. One that may have compensations stays unfinished until a worker has run them.
func (u *Unit) cancelOrUndo(job *Job) {
	if job.State.Finished() { // A failed job gives up its place in a line.
		u.cancel(job)
		return
	}
	known := u.links(job).Flow
	if known.Children {
		u.notes = append(u.notes, note{Job: job.ID, Flow: &flowNote{CancelChildren: true}})
	}
	if known.Ending != 0 {
		return
	}
	hold, running := u.holdOf(job)
	if !known.Armed && !hold.Armed && !known.Undoable {
		u.cancel(job)
		return
	}
	links := u.editLinks(job)
	links.Flow.Journal, links.Flow.Ending, links.Flow.Listening, links.Gated = true, driver.Cancelled, false, false
	job.Attempt = 0
	if running {
		u.Put(driver.Record{RecordKey: revocationKey(hold.Worker, job.ID)})
	} else {
		u.move(job, driver.Ready, driver.Now)
	}
}
