package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Action is something that an operator does to a job.
type Action uint8

// These are the actions.
const (
	// Cancel ends an unfinished job as Cancelled. A running handler's context ends with the cause
	// [ErrCancelled] at its worker's next poll, and nothing that it reports afterwards counts.
	// A flow that may have compensations stays unfinished until a worker has run them.
	// [Queue.Cancel] also takes a Failed job that holds up the [Ordered] jobs of its key.
	Cancel = Action(rules.Cancel)
	// Retry gives a finished job a fresh set of attempts, and revives the jobs that were cancelled
	// for its sake. It keeps the job's errors and checkpoint. The job waits again for its unfinished parents,
	// and for its own handler if that was cancelled and has not returned yet.
	Retry = Action(rules.Retry)
	// RunNow makes a Scheduled job ready. It ends the sleep of a flow.
	RunNow = Action(rules.RunNow)
	// Delete removes a job, which it first cancels if that is unfinished.
	Delete = Action(rules.Delete)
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
	states := action.States()
	if action == Cancel && before.State == Failed {
		states = append(states, Failed) // The rules allow it for a job that holds up its key.
	}
	refusals, unanswered, err := q.act(ctx, action, states, []rules.Target{action.target(before)})
	if err != nil {
		return err
	}
	err = refusals[0]
	if errors.Is(err, ErrWrongState) {
		err = q.explainRefusal(ctx, action, before, unanswered, err)
	}
	if err == nil || action == Delete && errors.Is(err, ErrNotFound) {
		return nil
	}
	return fmt.Errorf("queue: %v job %v: %w", action, id, err)
}

// nameStates lists states as a sentence does.
func nameStates(states []State) string {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = state.String()
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " or " + names[last]
	}
	return strings.Join(names, "")
}

// target names a job as it was read. A repeat of Retry or RunNow must not hit it after it has run again.
func (a Action) target(job *driver.Job) rules.Target {
	if a == Retry || a == RunNow {
		return rules.Target{ID: job.ID, At: job.At}
	}
	return rules.Target{ID: job.ID}
}

// explainRefusal returns nil if the job already is what the action would make it.
func (q *Queue) explainRefusal(
	ctx context.Context, action Action, before *driver.Job, unanswered bool, refusal error,
) error {
	job, err := q.brief(ctx, before.ID)
	if err != nil {
		return err
	}
	moved := job.State != before.State || job.At != before.At
	applied := slices.Contains(action.States(), before.State)
	switch {
	case action == Cancel && job.State == Cancelled,
		action == RunNow && (job.State == Ready || job.State == Running),
		action != Cancel && unanswered && applied && moved:
		return nil
	case applied && !moved: // The rules have said what else stands in the way.
		return refusal
	}
	return fmt.Errorf("%w: it is %v, and must be %s", ErrWrongState, job.State, nameStates(action.States()))
}

func (q *Queue) act(
	ctx context.Context, action Action, states []State, targets []rules.Target,
) (refusals []error, unanswered bool, err error) {
	if action.States() == nil {
		return nil, false, fmt.Errorf("queue: %v is not an action", action)
	}
	err = mayWrite(ctx)
	if err == nil {
		refusals, unanswered, err = q.engine.Act(ctx, rules.Action(action), states, targets)
	}
	return refusals, unanswered, failed(action.String(), err)
}
