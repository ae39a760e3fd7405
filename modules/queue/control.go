package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Action is something that an operator does to a job. The numbers are stored.
type Action uint8

// The actions.
const (
	// Cancel ends an unfinished job as Cancelled. A running handler's context ends with the cause
	// [ErrCancelled] at its worker's next poll, and nothing that it reports afterwards counts.
	Cancel Action = 1
	// Retry gives a finished job a fresh set of attempts, and revives the jobs that were cancelled
	// for its sake. It keeps the job's errors and checkpoint.
	Retry Action = 2
	// RunNow makes a Scheduled job ready.
	RunNow Action = 3
	// Delete removes a job, which it first cancels if that is unfinished.
	Delete Action = 4
)

func (a Action) String() string {
	if a < Cancel || a > Delete {
		return fmt.Sprintf("action(%d)", uint8(a))
	}
	return [...]string{"cancel", "retry", "run now", "delete"}[a-1]
}

// States returns the states of the jobs that the action applies to.
func (a Action) States() []State {
	switch a {
	case Cancel:
		return []State{Waiting, Scheduled, Ready, Running}
	case Retry:
		return []State{Succeeded, Failed, Cancelled, Expired}
	case RunNow:
		return []State{Scheduled}
	case Delete:
		return States()
	}
	return nil
}

// Cancel is [Queue.Apply] with [Cancel]. Cancelling a Cancelled job is no error.
func (q *Queue) Cancel(ctx context.Context, id ID) error { return q.Apply(ctx, Cancel, id) }

// Retry is [Queue.Apply] with [Retry].
func (q *Queue) Retry(ctx context.Context, id ID) error { return q.Apply(ctx, Retry, id) }

// RunNow is [Queue.Apply] with [RunNow]. A job that is Ready or Running already is no error.
func (q *Queue) RunNow(ctx context.Context, id ID) error { return q.Apply(ctx, RunNow, id) }

// Delete is [Queue.Apply] with [Delete].
func (q *Queue) Delete(ctx context.Context, id ID) error { return q.Apply(ctx, Delete, id) }

// Apply acts on one job, from any process. Its error wraps [ErrNotFound], [ErrWrongState], or a
// [*DuplicateError] if a retry would make two unfinished jobs with one unique key.
func (q *Queue) Apply(ctx context.Context, action Action, id ID) error {
	before, err := q.brief(ctx, id)
	if err != nil {
		return err
	}
	refusals, repeated, err := q.control(ctx, action, action.States(), []*Job{before})
	if err != nil || refusals[0] == nil {
		return err
	}
	if err = refusals[0]; errors.Is(err, ErrWrongState) {
		err = q.explainRefusal(ctx, action, before, repeated)
	}
	if err == nil || action == Delete && errors.Is(err, ErrNotFound) {
		return nil
	}
	return fmt.Errorf("queue: %v job %v: %w", action, id, err)
}

// explainRefusal returns nil if the job already is what the action would make it.
func (q *Queue) explainRefusal(ctx context.Context, action Action, before *Job, repeated bool) error {
	job, err := q.Job(ctx, before.ID)
	switch {
	case err != nil:
		return err
	case action == Cancel && job.State == Cancelled,
		action == RunNow && (job.State == Ready || job.State == Running),
		repeated && action != Cancel && slices.Contains(action.States(), before.State) && (job.State != before.State || !job.At.Equal(before.At)):
		return nil
	case action == Retry && job.State == Cancelled && job.At.Equal(before.At):
		return fmt.Errorf("%w: %s; retry that first", ErrWrongState, job.Reason)
	}
	return fmt.Errorf("%w: it is %v, and must be one of %v", ErrWrongState, job.State, action.States())
}

// control also reports whether a try went unanswered, and so may be what a refusal is due to.
func (q *Queue) control(ctx context.Context, action Action, states []State, jobs []*Job) (refusals []error, repeated bool, err error) {
	if action.States() == nil {
		return nil, false, fmt.Errorf("queue: %v is not an action", action)
	}
	command := Command{Action: action, States: states, Targets: make([]Target, len(jobs))}
	for i, job := range jobs {
		command.Targets[i].ID = job.ID
		if action == Retry || action == RunNow { // A repeat must not hit the job after it has run again.
			command.Targets[i].At = job.At
		}
	}
	refusals, err = change(ctx, q, action.String(), func(ctx context.Context, prefix string) ([]error, error) {
		refusals, err := q.store.Control(ctx, prefix, command)
		repeated = repeated || errors.Is(err, ErrNoReply)
		return refusals, err
	})
	return refusals, repeated, err
}
