package durable

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

// Start enqueues a job unless this step has done so before, and returns the job's id.
func (r *Run) Start(ctx context.Context, name string, spec queue.Spec) (queue.ID, error) {
	step, err := r.enter(name, journal.Child)
	if err != nil {
		return queue.ID{}, err
	}
	defer r.calls.Done()
	if step.State == "" {
		if err := r.startChild(ctx, &step, spec); err != nil {
			return queue.ID{}, err
		}
	}
	r.passed(&step)
	return step.Child, nil
}

func (r *Run) startChild(ctx context.Context, step *journal.Step, spec queue.Spec) error {
	if err := r.mayAdvance(ctx, step); err != nil {
		return err
	}
	ctx, endSpan := r.startSpan(ctx, step, time.Time{})
	defer endSpan()
	child, err := r.e.Config().AdmitChild(ctx, spec)
	if err != nil {
		return misuse(step.Name, "%w", err)
	}
	fresh := *step
	fresh.Ended = r.tick()
	var stored journal.Step
	var refusal error
	err = r.write(len(child.Payload), func(u *rules.Unit, job *rules.Job) error {
		u.Arm(job)
		stored, refusal = u.StartChild(job, fresh, child)
		return refusal
	})
	switch {
	case errors.Is(err, rules.ErrCancelled) || err != nil && !errors.Is(err, refusal):
		return r.notStored(step.Name, err)
	case err != nil:
		return fmt.Errorf("flow: step %q: nothing was enqueued: %w", step.Name, err)
	}
	*step = stored
	r.remember(step)
	return r.crashAt(step.Name, true)
}

// Await returns the result of the job that the named step has started.
func (r *Run) Await(name string) ([]byte, error) {
	r.mu.Lock()
	step, _ := r.stored(name)
	started := r.used[name]
	r.mu.Unlock()
	switch {
	case !started || step.Kind != journal.Child:
		return nil, work.Permanent(errors.New("flow: Await needs a child that Start has returned in this run"))
	case step.State == journal.Succeeded:
		return step.Result, nil
	case step.State == journal.Failed:
		return nil, failure(&step, nil)
	case r.undoing:
		return nil, r.mayAdvance(context.Background(), &step)
	}
	return nil, r.suspend(time.Time{}, true)
}
