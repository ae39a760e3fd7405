package queue

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/combine"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// Signal stores a signal for a flow. Module flow documents it, and has shorter ways to call it.
func (q *Queue) Signal(ctx context.Context, signal journal.Signal) error {
	share, err := q.admitSignal(signal)
	err = cmp.Or(err, mayWrite(ctx))
	if err == nil {
		err = q.engine.Commit(ctx, share)
	}
	if errors.Is(err, combine.ErrLeftLate) {
		err = fmt.Errorf("%w: %w", ErrNoReply, err)
	}
	return failedSignal(signal, err)
}

// SignalTx is [Queue.Signal] inside tx, which must be on the queue's database.
func (q *Queue) SignalTx(ctx context.Context, tx *sql.Tx, signal journal.Signal) error {
	if tx == nil {
		return errors.New("queue: SignalTx needs a transaction; without one, use Signal")
	}
	return q.SignalIn(ctx, q.engine.Store.In(tx), signal)
}

// SignalIn is [Queue.SignalTx] for a transaction that is no *sql.Tx, as with [Queue.EnqueueIn].
func (q *Queue) SignalIn(ctx context.Context, tx driver.Tables, signal journal.Signal) error {
	share, err := q.admitSignal(signal)
	if err == nil {
		err = q.engine.CommitIn(ctx, tx, share.Rule)
	}
	return failedSignal(signal, err)
}

func failedSignal(signal journal.Signal, err error) error {
	if err == nil {
		return nil
	}
	to := "job " + signal.Job.String()
	if signal.Kind != "" { // The key is user data.
		to = fmt.Sprintf("the job of the kind %.100q with that unique key", signal.Kind)
	}
	return fmt.Errorf("queue: signal %.200q to %s: %w", signal.Name, to, err)
}

func (q *Queue) admitSignal(signal journal.Signal) (*engine.Share, error) {
	if signal.ID == "" {
		signal.ID = NewID().String()
	}
	if err := cmp.Or(journal.CheckName(signal.Name), journal.CheckName(signal.ID)); err != nil {
		return nil, fmt.Errorf("%w: the signal's name or id: %w", ErrInvalidName, err)
	}
	byKey := signal.Kind != "" || signal.UniqueKey != ""
	if byKey {
		signal.Kind, _ = Kind[any](signal.Kind).split()
		if err := cmp.Or(checkKindName(signal.Kind), checkKey("a unique key", signal.UniqueKey)); err != nil {
			return nil, err
		}
	}
	value, err := encode(signal.Value)
	err = cmp.Or(err, checkSize("signal", value, q.cfg.MaxPayload))
	if err != nil {
		return nil, err
	}
	return &engine.Share{Bytes: len(value), Rule: func(u *rules.Unit) error {
		if byKey && signal.Job.IsZero() { // A repeat goes to the same job, even if the key has passed on.
			signal.Job = u.Holder(signal.Kind, signal.UniqueKey)
		}
		if signal.Job.IsZero() {
			return ErrNotFound
		}
		return u.Signal(signal.Job, signal.Name, signal.ID, value)
	}}, nil
}

// Wake ends the sleep of a flow, or the backoff of one of its steps. For any other job its error wraps [ErrWrongState].
func (q *Queue) Wake(ctx context.Context, id ID) error {
	return q.steer(ctx, "wake", id, (*rules.Unit).Wake)
}

// RetryFrom is [Queue.Retry] for a flow that is to run the named step again, and all that came after it.
// It runs no compensation.
func (q *Queue) RetryFrom(ctx context.Context, id ID, step string) error {
	if err := journal.CheckName(step); err != nil {
		return fmt.Errorf("queue: %w: the step's name: %w", ErrInvalidName, err)
	}
	return q.steer(ctx, "retry", id, func(u *rules.Unit, target rules.Target) error { return u.RetryFrom(target, step) })
}

// steer applies a rule to a flow as it stands now, so that a repeat cannot hit it after it has moved on.
func (q *Queue) steer(ctx context.Context, verb string, id ID, rule func(*rules.Unit, rules.Target) error) error {
	before, err := q.brief(ctx, id)
	if err != nil {
		return err
	}
	err = mayWrite(ctx)
	if err == nil {
		err = q.engine.Update(ctx, func(u *rules.Unit) error { return rule(u, rules.Target{ID: id, At: before.At}) })
	}
	return failed(verb+" job "+id.String(), err)
}

// addTimeline reads the steps and signals of a job that has any.
func (j *Job) addTimeline(ctx context.Context, e *engine.Engine, flow *rules.Flow) error {
	if !flow.Journal && j.State != Running {
		return nil
	}
	rows, err := e.Read(ctx, e.Store, rules.TimelineQuery(j.ID))
	if err == nil {
		j.Flow, err = rules.DecodeTimeline(j.ID, flow, rows)
	}
	return err
}

// admitChild checks the [Spec] of a job that a flow starts.
func (q *Queue) admitChild(ctx context.Context, spec any) (*rules.NewJob, error) {
	child, _ := spec.(Spec) // The zero Spec is refused.
	jobs, err := q.admit(ctx, []Spec{child})
	if err != nil {
		return nil, err
	}
	return &jobs[0], nil
}

// encodeResult returns the JSON of a step's result.
func (q *Queue) encodeResult(value any) ([]byte, error) {
	data, err := encode(value)
	return data, cmp.Or(err, checkSize("result", data, q.cfg.MaxPayload))
}
