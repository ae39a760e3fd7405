package durable

import (
	"context"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// Sleep returns nil once span has passed since the flow first came here.
func (r *Run) Sleep(ctx context.Context, name string, span time.Duration) error {
	_, err := r.pause(ctx, name, journal.Sleep, "", span)
	return err
}

// Wait returns the value of a signal, unless span passes first.
func (r *Run) Wait(ctx context.Context, name, signal string, span time.Duration) ([]byte, error) {
	if err := journal.CheckName(signal); err != nil {
		return nil, misuse(name, "%w: the signal's name: %w", queue.ErrInvalidName, err)
	}
	return r.pause(ctx, name, journal.Wait, signal, span)
}

func (r *Run) pause(ctx context.Context, name string, kind journal.Kind, signal string, span time.Duration) ([]byte, error) {
	step, err := r.enter(name, kind)
	if err != nil {
		return nil, err
	}
	defer r.calls.Done()
	if !step.State.Final() {
		if err := r.advancePause(ctx, &step, signal, span); err != nil {
			return nil, err
		}
	}
	if step.State == journal.Failed {
		return nil, failure(&step, nil)
	}
	return step.Result, nil
}

// advancePause returns nil if a sleep or a wait has now ended.
func (r *Run) advancePause(ctx context.Context, step *journal.Step, signal string, span time.Duration) error {
	if err := r.mayAdvance(ctx, step); err != nil {
		if step.State == journal.Waiting && !r.undoing { // Another goroutine has halted the flow, which must wake for this too.
			_ = r.suspend(step.Due, step.Kind == journal.Wait)
		}
		return err
	}
	fresh := *step
	fresh.Signal, fresh.Ended = signal, r.tick()
	var stored journal.Step
	err := r.write(0, func(u *rules.Unit, job *rules.Job) error {
		stored = u.Pause(job, fresh, span)
		return nil
	})
	if err != nil {
		return r.notStored(step.Name, err)
	}
	*step = stored
	r.remember(step)
	if !step.State.Final() {
		return r.suspend(step.Due, step.Kind == journal.Wait)
	}
	_, endSpan := r.startSpan(ctx, step, time.Now().Add(-step.Took))
	endSpan()
	return r.crashAt(step.Name, true)
}
