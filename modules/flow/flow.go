// Package flow lets a queue handler be a long process that is written as one function.
//
// The handler runs from the top at each attempt. A [Step] whose result is stored returns it without running,
// so the handler soon stands where it left off. [Sleep], [Wait] and [Await] suspend it without holding a slot,
// and [Undo] takes steps back if the job fails or is cancelled. Code outside a step runs at every attempt,
// so whatever has an effect, or may give another answer next time, belongs in a step.
//
// Each step, sleep, wait, child and compensation has a name of its own within its job, by which it is stored.
package flow

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/durable"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// These are the bounds of one flow. A result, and a signal's value, have the same limit as a payload.
const (
	MaxSteps       = journal.MaxSteps       // Sleeps, waits, children and compensations count as steps.
	MaxResultBytes = journal.MaxResultBytes // This bounds the results of all its steps together.
	MaxSignals     = journal.MaxSignals     // This bounds the signals that no wait has taken yet.
	MaxName        = journal.MaxName        // This bounds the bytes in the name of a step or a signal.
)

// ErrSuspended is in the error of a call that cannot go on in this attempt. Return it from the handler, which
// is called again when the time has come. Whatever the handler does with it, no further step runs and the job
// neither succeeds nor spends an attempt.
var ErrSuspended = durable.ErrSuspended

// StepError is the stored failure of a step, a wait or a child. Its fields Step and Text are the step's name and
// the error's words. The handler may go on after it, and every later attempt gets it again.
// If the handler returns it, the job fails at once.
//
// [errors.Is] finds a wrapped error by its words, so it gives the same answer in every attempt. [errors.As] does not.
type StepError = durable.StepError

// Step runs fn, and returns its result once that is on disk, as JSON. A later attempt gets the result without
// running fn. A step that succeeds gives the job fresh attempts. Steps may run in parallel goroutines.
//
// If the process dies before the result is stored, fn runs again; see [Key] and [StepTx].
//
// An error from fn is returned, and the job's next attempt runs fn again. It is final, as a [*StepError],
// if it is a work.Permanent or if the step has used up its own [Attempts].
func Step[T any](
	ctx context.Context, name string, fn func(context.Context) (T, error), options ...Option,
) (result T, _ error) {
	run, err := durable.Begin(ctx, "Step")
	if err != nil {
		return result, err
	}
	data, err := run.Call(ctx, name, settingsOf(options).policy, func(ctx context.Context) (any, error) { return fn(ctx) })
	return decode[T](name, data, err)
}

// Do is [Step] for a function that has no result.
func Do(ctx context.Context, name string, fn func(context.Context) error, options ...Option) error {
	run, err := durable.Begin(ctx, "Do")
	if err != nil {
		return err
	}
	_, err = run.Call(ctx, name, settingsOf(options).policy, withoutResult(fn))
	return err
}

// StepTx is [Step] for a function that writes to the queue's database. Its writes and its result are stored
// in one transaction, so they happen exactly once.
//
// Keep fn short, since it holds database locks. It must write only through tx, and neither commit nor roll it back.
// It runs on another goroutine, and again if its transaction is undone.
func StepTx[T any](
	ctx context.Context, name string, fn func(context.Context, *sql.Tx) (T, error), options ...Option,
) (result T, _ error) {
	run, err := durable.Begin(ctx, "StepTx")
	if err != nil {
		return result, err
	}
	data, err := run.CallTx(ctx, name, settingsOf(options).policy,
		func(ctx context.Context, tx *sql.Tx) (any, error) { return fn(ctx, tx) })
	return decode[T](name, data, err)
}

// Key returns the key of the step or compensation whose function received ctx, for an outside service's
// idempotency header. It is a UUID that stays the same however often the step is tried, and differs between
// steps and jobs. It changes once a retry has gone back behind the step. Outside a step it is empty.
func Key(ctx context.Context) string { return durable.Key(ctx) }

func withoutResult(fn func(context.Context) error) durable.Function {
	return func(ctx context.Context) (any, error) { return nil, fn(ctx) }
}

// decode gives the first attempt the very value that later ones get. Its error is not permanent,
// so that a deployment which has changed a type can be rolled back before the job fails.
func decode[T any](name string, data []byte, err error) (T, error) {
	var value, none T
	if err != nil || data == nil {
		return none, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return none, fmt.Errorf("flow: step %q: its stored result does not decode into %T; restore the type, "+
			"or rename the step: %w",
			name, none, err)
	}
	return value, nil
}
