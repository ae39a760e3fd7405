package flow

import (
	"context"
	"database/sql"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// These are the refusals of a signal. One to a job that does not exist wraps [queue.ErrNotFound].
var (
	// ErrTooLate means that the [Wait] for the signal has timed out, or else it is [ErrFinished].
	ErrTooLate = journal.ErrTooLate
	// ErrFinished is the kind of [ErrTooLate] in which the job has ended, or is being undone.
	ErrFinished = journal.ErrFinished
	// ErrTooManySignals means that the job has [MaxSignals] which it has not taken.
	ErrTooManySignals = journal.ErrTooManySignals
)

// SignalOption sets something about one signal.
type SignalOption func(*journal.Signal)

// Once gives a signal an id of up to 200 bytes, such as that of the event which it passes on. A job takes one signal
// with each id, and a repeat is no error. So the caller can send it again after an error that wraps [queue.ErrNoReply].
func Once(id string) SignalOption { return func(s *journal.Signal) { s.ID = id } }

// Signal sends value to a job's [Wait] of that name, from any process, and returns once it is on disk.
// It is kept until the flow comes to that wait. If the database's reply is lost, Signal repeats it,
// and it is delivered once.
func Signal(ctx context.Context, q *queue.Queue, id queue.ID, name string, value any, options ...SignalOption) error {
	return q.Signal(ctx, with(options, journal.Signal{Job: id, Name: name, Value: value}))
}

// SignalKey is [Signal] to the job of a kind that holds a unique key.
func SignalKey[T any](
	ctx context.Context, q *queue.Queue, kind queue.Kind[T], key, name string, value any, options ...SignalOption,
) error {
	return q.Signal(ctx, with(options, journal.Signal{Kind: string(kind), UniqueKey: key, Name: name, Value: value}))
}

// SignalTx is [Signal] inside tx, which must be on the queue's database. It is sent if and when tx commits.
// Until then the flow can store no step, so keep tx short.
func SignalTx(
	ctx context.Context, q *queue.Queue, tx *sql.Tx, id queue.ID, name string, value any, options ...SignalOption,
) error {
	return q.SignalTx(ctx, tx, with(options, journal.Signal{Job: id, Name: name, Value: value}))
}

// SignalKeyTx is [SignalKey] inside tx, as with [SignalTx].
func SignalKeyTx[T any](
	ctx context.Context, q *queue.Queue, tx *sql.Tx, kind queue.Kind[T], key, name string, value any, options ...SignalOption,
) error {
	return q.SignalTx(ctx, tx, with(options, journal.Signal{Kind: string(kind), UniqueKey: key, Name: name, Value: value}))
}

func with(options []SignalOption, signal journal.Signal) journal.Signal {
	for _, option := range options {
		option(&signal)
	}
	return signal
}
