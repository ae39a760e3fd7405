package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

// compensation is what this pass has given to [Run.Undo].
type compensation struct {
	ctx      context.Context // It has the values that the handler had.
	policy   work.Policy
	function Function
}

var errNotReached = errors.New("the handler no longer comes to this Undo; " +
	"before it there must be no new step, and no code outside a step that fails")

// Undo registers a compensation for the step named undoes, or for the latest if that is empty.
// Any error fails the attempt.
func (r *Run) Undo(ctx context.Context, name, undoes string, policy work.Policy, function Function) {
	if err := policy.Validate(); err != nil {
		_ = r.fail(misuse(name, "%w", err))
		return
	}
	step, err := r.enter(name, journal.Undo)
	if err != nil {
		_ = r.fail(err)
		return
	}
	defer r.calls.Done()
	if step.State == "" {
		if !r.attach(&step, undoes) || r.store(&step) != nil {
			return
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.compensations == nil {
		r.compensations = map[string]compensation{}
	}
	r.compensations[name] = compensation{ctx: context.WithoutCancel(ctx), policy: policy, function: function}
}

// attach ties a new compensation to its step, and reports whether it is to be stored.
//
// Once the flow has halted, a compensation may come from a goroutine whose step has just succeeded.
// It may also come from a handler that has swallowed an error, and be for a step that never ran.
// So it then counts only if its step has succeeded, and nothing has been stored since.
func (r *Run) attach(undo *journal.Step, undoes string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	undo.State, undo.Undoes = journal.Registered, cmp.Or(undoes, r.latest)
	if r.halt == nil {
		return true
	}
	if r.fault != nil && !work.IsPermanent(r.fault) { // An earlier one may be missing. The next pass registers them in order.
		return false
	}
	target, _ := r.stored(undo.Undoes)
	done := target.State == journal.Succeeded || target.Kind == journal.Child
	if !done || r.crashed {
		return false
	}
	for _, step := range r.steps {
		if undoes == "" && step.Kind != journal.Undo && step.Began > target.Ended {
			return false
		}
	}
	return true
}

// undoAll runs the compensations that have yet to succeed, the latest first. The handler has returned handlerErr.
func (r *Run) undoAll(ctx context.Context, handlerErr error) error {
	if r.fault != nil && !work.IsPermanent(r.fault) { // A compensation may be missing.
		return r.fault
	}
	r.end.Due = 0
	steps := slices.SortedFunc(maps.Values(r.steps), func(a, b *journal.Step) int { return b.Began - a.Began })
	for _, step := range steps {
		if step.Kind != journal.Undo || step.State == journal.Succeeded {
			continue
		}
		if !r.used[step.Name] && r.wentPast(steps, step, handlerErr) {
			r.e.Log().Warn("a compensation is skipped, since the handler no longer has it", "step", r.masked(step.Name))
			continue
		}
		err := r.undo(ctx, step)
		switch {
		case step.State == journal.Failed:
			r.end.UndoFailed = true
			return work.Permanent(fmt.Errorf("flow: the compensation %q failed for good, after %d attempt(s): %s",
				step.Name, step.Failures, step.Error))
		case errors.Is(err, ErrSuspended):
			return work.Snooze(0)
		case err != nil:
			return err
		}
	}
	r.end.Undone = true
	return work.Snooze(0) // It is neither a success nor a new failure. The outcome ends the job.
}

// wentPast reports whether the handler went all the way to the flow's latest step, which came after
// a compensation. If it did not register that on its way, a deployment has removed it.
func (r *Run) wentPast(latestFirst []*journal.Step, undo *journal.Step, handlerErr error) bool {
	at := slices.IndexFunc(latestFirst, func(step *journal.Step) bool { return step.Kind != journal.Undo })
	_, stepFailed := errors.AsType[*StepError](handlerErr)
	stoppedByFlow := stepFailed || errors.Is(handlerErr, ErrSuspended)
	return stoppedByFlow && at >= 0 && latestFirst[at].Began > undo.Began && r.used[latestFirst[at].Name]
}

// undo tries one compensation, with the values of the context that registered it.
func (r *Run) undo(attempt context.Context, step *journal.Step) error {
	if err := context.Cause(attempt); err != nil || step.State == journal.Failed {
		return err
	}
	found, registered := r.compensations[step.Name]
	if !registered {
		found = compensation{ctx: attempt, function: func(context.Context) (any, error) { return nil, errNotReached }}
	}
	found.policy.MaxAttempts = cmp.Or(found.policy.MaxAttempts, rules.UndoAttempts)
	return r.try(withValues{Context: attempt, values: found.ctx}, step, found.policy, r.plain(found.function))
}

// withValues is a context that ends with one context, and first looks for values in another, which never ends.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// Fail makes the attempt that ctx belongs to fail, for a caller that has no way to return an error.
func Fail(ctx context.Context, err error) {
	if e := worker.Current(ctx); e != nil && !e.Grouped() {
		_ = runOf(e).fail(err)
	}
}
