package rules

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

func (u *Unit) steps(job *Job) []journal.Step {
	query := Steps(job.ID)
	return u.decodeSteps(u.Range(query.RecordRange, query.Limit))
}

// endSleeps makes the sleeps and the backoffs of a Scheduled flow end now, and reports whether there were any.
func (u *Unit) endSleeps(job *Job) (ended bool) {
	if !u.links(job).Flow.Journal {
		return false
	}
	for _, step := range u.steps(job) {
		if !step.State.Final() && step.Kind != journal.Wait && !step.Due.IsZero() {
			step.Due, ended = u.Now().UTC(), true
			u.putStep(job.ID, &step)
		}
	}
	return ended
}

// Wake ends the sleep of a flow. The job must still have the target's time.
func (u *Unit) Wake(target Target) error {
	job := u.Job(target.ID)
	if job == nil {
		return ErrNotFound
	}
	if job.State != driver.Scheduled || job.At != target.At || !u.endSleeps(job) {
		return fmt.Errorf("%w: it is not a flow that sleeps; one that waits for a signal needs that signal", ErrWrongState)
	}
	u.move(job, driver.Ready, driver.Now)
	return nil
}

// RetryFrom retries a finished flow, which runs the named step again and all that came after.
// After an error, the edits that it has made must not be written.
func (u *Unit) RetryFrom(target Target, name string) error {
	step, exists := u.Step(target.ID, name)
	job := u.Job(target.ID)
	switch {
	case job == nil:
		return ErrNotFound
	case !job.State.Finished() || job.At != target.At:
		return fmt.Errorf("%w: it has not finished; cancel it first", ErrWrongState)
	case u.Undoing(job):
		return fmt.Errorf("%w: one of its compensations has failed; a plain retry goes on with those", ErrWrongState)
	case !exists || step.Kind == journal.Undo:
		return fmt.Errorf("the step %q was %w; choose one from the job's timeline that is no compensation", name, ErrNotFound)
	}
	if err := u.retry(job, name); err != nil {
		return err
	}
	u.FinishRetries()
	return nil
}

// rewindFlow prepares the steps of a job that is being retried. It drops the step with the given name, if any,
// each step that has been undone, all that came after those, and the failures that ended the job.
func (u *Unit) rewindFlow(job *Job, from string) {
	if !u.links(job).Flow.Journal {
		return
	}
	steps, flow := u.steps(job), &u.editLinks(job).Flow
	if flow.Ending != 0 {
		u.resumeUndoing(job, steps)
		return
	}
	point, latest := rewindPoint(steps, from), 0
	for _, step := range steps {
		if step.Kind != journal.Undo {
			latest = max(latest, step.Began)
		}
	}
	if point != math.MaxInt {
		flow.Round++
	}
	flow.Undoable, flow.Listening = false, false
	for _, step := range steps {
		received := step.Kind == journal.Wait && step.State == journal.Succeeded // Nobody would send its signal again.
		unhandled := step.RunsOnRetry || step.Kind != journal.Child && step.Ended >= latest
		switch {
		case step.Name == from, !received && max(step.Began, step.Ended) >= point:
			u.dropStep(job, &step)
		case step.Kind == journal.Child && step.State == journal.Failed && unhandled:
			u.retryChildStep(job, &step)
		case step.State == journal.Retrying, step.State == journal.Failed && unhandled:
			u.dropStep(job, &step)
		case step.Kind == journal.Undo:
			flow.Undoable = true
		}
	}
}

// rewindPoint returns the start of the first step that must run again, or math.MaxInt.
func rewindPoint(steps []journal.Step, from string) int {
	again := map[string]bool{from: true}
	for _, step := range steps {
		if step.Kind == journal.Undo && step.State == journal.Succeeded {
			again[step.Name], again[step.Undoes] = true, true
		}
	}
	if first := slices.IndexFunc(steps, func(step journal.Step) bool { return again[step.Name] }); first >= 0 {
		return steps[first].Began
	}
	return math.MaxInt
}

// resumeUndoing gives fresh attempts to the compensation that has failed.
func (u *Unit) resumeUndoing(job *Job, steps []journal.Step) {
	for _, step := range steps {
		if step.Kind == journal.Undo && step.State != journal.Succeeded && step.Failures > 0 {
			step.State, step.Failures, step.Due = journal.Retrying, 0, time.Time{}
			u.putStep(job.ID, &step)
		}
	}
}

// dropStep forgets a step. If that has started a job which is unfinished, the job is cancelled, since another takes its place.
func (u *Unit) dropStep(job *Job, step *journal.Step) {
	u.Drop(stepKey(job.ID, step.Name))
	started := driver.RecordKey{Type: TypeStarted, Name: job.ID.String() + "/" + step.Child.String()}
	if step.Kind == journal.Child && u.Record(started) != nil {
		u.Drop(started)
		u.cancelChild(step.Child)
	}
}

// retryChildStep has a child that did not succeed started again, unless someone has retried that job itself.
func (u *Unit) retryChildStep(job *Job, step *journal.Step) {
	child := u.Job(step.Child)
	if child == nil || child.State.Finished() && child.State != driver.Succeeded {
		u.dropStep(job, step)
		return
	}
	u.follow(job.ID, step, child)
	u.putStep(job.ID, step)
}
