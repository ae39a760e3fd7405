package durable

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

// Function is the work of a step. Its result is stored as JSON.
type Function func(context.Context) (any, error)

// performer runs a step's function and stores its success. It returns the function's error, or else the store's.
type performer func(ctx context.Context, step *journal.Step) (failed, notStored error)

// identity is what a step's key is made from.
type identity struct {
	job   driver.ID
	round int
	name  string
}

type identityKey struct{}

// Key returns the key of the step whose function received ctx, or "".
func Key(ctx context.Context) string {
	step, inside := ctx.Value(identityKey{}).(*identity)
	if !inside {
		return ""
	}
	const ownMaking = 8 // The version of a UUID whose bits follow no standard.
	return uuid.NewHash(sha256.New(), uuid.UUID(step.job), fmt.Appendf(nil, "%d/%s", step.round, step.name), ownMaking).String()
}

// Call returns the result of a step, for which it runs function unless an outcome is stored.
func (r *Run) Call(ctx context.Context, name string, policy work.Policy, function Function) ([]byte, error) {
	return r.call(ctx, name, policy, r.plain(function))
}

func (r *Run) call(ctx context.Context, name string, policy work.Policy, perform performer) ([]byte, error) {
	if err := policy.Validate(); err != nil {
		return nil, misuse(name, "%w", err)
	}
	step, err := r.enter(name, journal.Call)
	if err != nil {
		return nil, err
	}
	defer r.calls.Done()
	if policy.Backoff != (work.Backoff{}) {
		policy.MaxAttempts = cmp.Or(policy.MaxAttempts, r.e.Claim().Row.MaxAttempts)
	}
	if !step.State.Final() {
		if err := r.mayAdvance(ctx, &step); err != nil {
			return nil, err
		}
		if err := r.try(ctx, &step, policy, perform); err != nil {
			return nil, err
		}
	}
	if step.State == journal.Failed {
		return nil, failure(&step, nil)
	}
	r.passed(&step)
	return step.Result, nil
}

// try runs a step once, if it is due, and stores what came of it.
func (r *Run) try(ctx context.Context, step *journal.Step, policy work.Policy, perform performer) error {
	if step.Due.After(r.loadedAt) {
		return r.suspend(step.Due, false)
	}
	if err := r.arm(step.Name); err != nil {
		return err
	}
	if halt := r.Halted(); errors.Is(halt, rules.ErrUndoing) && step.Kind != journal.Undo {
		return halt
	}
	step.Due, step.StartedAt = time.Time{}, time.Time{}

	inner, endSpan := r.startSpan(ctx, step, time.Time{})
	defer endSpan()
	inner = context.WithValue(inner, identityKey{}, &identity{job: r.e.Claim().Job, round: r.round, name: step.Name})
	if policy.Timeout > 0 {
		var cancel context.CancelFunc
		inner, cancel = context.WithTimeoutCause(inner, policy.Timeout, work.ErrTimeout)
		defer cancel()
	}
	failed, notStored := perform(inner, step)
	switch {
	case notStored != nil:
		return notStored
	case failed == nil:
		return r.crashAt(step.Name, true)
	case errors.Is(context.Cause(inner), work.ErrTimeout) && !errors.Is(failed, work.ErrTimeout):
		failed = fmt.Errorf("%w: %w", work.ErrTimeout, failed)
	}
	return r.storeFailure(ctx, step, policy, failed)
}

// plain returns the performer that stores a result after its function has returned.
func (r *Run) plain(function Function) performer {
	return func(ctx context.Context, step *journal.Step) (failed, notStored error) {
		success, failed := r.execute(ctx, step, function)
		if failed != nil {
			return failed, nil
		}
		if err := r.crashAt(step.Name, false); err != nil {
			return nil, err
		}
		*step = success
		return nil, r.store(step)
	}
}

// execute runs a function, and returns the step that stands for its success.
func (r *Run) execute(ctx context.Context, step *journal.Step, function Function) (journal.Step, error) {
	var value any
	began := time.Now()
	err := work.Recover(func() (err error) {
		value, err = function(ctx)
		return err
	})
	step.Took, step.Ended = time.Since(began), r.tick()
	success := *step
	success.State = journal.Succeeded
	if err != nil || value == nil {
		return success, err
	}
	success.Result, err = r.e.Config().EncodeResult(value)
	if err != nil {
		return success, work.Permanent(err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes+len(success.Result) > journal.MaxResultBytes {
		err = fmt.Errorf("the flow's results are %w: together they pass %d MiB; store the data elsewhere and return references",
			queue.ErrTooLarge, journal.MaxResultBytes>>20)
	}
	return success, work.Permanent(err)
}

// storeFailure decides whether a failed function runs again, and returns what the handler gets.
// A step that has no attempts of its own leaves that to the job.
func (r *Run) storeFailure(ctx context.Context, step *journal.Step, policy work.Policy, failed error) error {
	named := fmt.Errorf("flow: step %q: %w", step.Name, failed)
	policy.Backoff = cmp.Or(policy.Backoff, r.e.Policy().Backoff)
	result := policy.Decide(step.Failures+1, failed)
	permanent := work.IsPermanent(failed)
	if result.Verdict == work.Snoozed || !permanent && errors.Is(ctx.Err(), context.Canceled) {
		return named // This says nothing about the step.
	}

	step.State, step.Error = journal.Retrying, cmp.Or(r.e.Config().Telemetry.ErrorText(failed), "(an error with no text)")
	step.Failures++
	var delay time.Duration
	switch {
	case permanent, policy.MaxAttempts > 0 && result.Verdict == work.Failed:
		step.State = journal.Failed
	case policy.MaxAttempts > 0:
		delay = max(result.Delay, time.Microsecond)
		r.e.Log().Warn("a step failed and will be retried", "step", r.masked(step.Name), "error", step.Error, "retry_in", delay)
	}
	var stored journal.Step
	err := r.write(len(step.Error), func(u *rules.Unit, job *rules.Job) error {
		stored = u.StoreFailure(job, *step, delay)
		return nil
	})
	if err != nil {
		return r.notStored(step.Name, err)
	}
	*step = stored
	r.remember(step)
	switch {
	case step.State == journal.Succeeded:
		return nil
	case step.State == journal.Failed:
		return failure(step, failed)
	case delay > 0:
		return r.suspend(step.Due, false)
	}
	return named
}
