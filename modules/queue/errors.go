package queue

import (
	"errors"
	"fmt"
)

var (
	// ErrNotFound means that there is no such job or recurring job.
	ErrNotFound = errors.New("not found")
	// ErrUnknownName means that nothing in the database has a queue's or kind's name, which may thus be mistyped.
	ErrUnknownName = errors.New("unknown name")
	// ErrInvalidName means that a kind, queue or other name is empty, too long or has a forbidden character.
	ErrInvalidName = errors.New("invalid name")
	// ErrTooLarge means that a payload or a call is over its limit.
	ErrTooLarge = errors.New("too large")
	// ErrLeaseLost means that a worker no longer holds a job. It is the cause of that handler's context.
	ErrLeaseLost = errors.New("the job's lease is lost")
	// ErrCancelled is the cause of the context of a handler whose job was cancelled or deleted.
	ErrCancelled = errors.New("the job was cancelled")
	// ErrWrongState means that an action does not apply to a job as it stands.
	ErrWrongState = errors.New("the job's state does not allow it")
	// ErrBatchClosed means that a batch cannot grow, because all its jobs have finished.
	ErrBatchClosed = errors.New("the batch has finished; add jobs from one of its own handlers, or in the call that creates it")
	// ErrCycle means that a job would wait, through its batch, for itself.
	ErrCycle = errors.New("a job in a batch cannot wait for that batch's follow-up")
	// ErrEffectEndedTx means that the function given to [Complete] committed or rolled back its transaction.
	ErrEffectEndedTx = errors.New("the function given to Complete ended its transaction; return nil to commit, or an error to roll back")

	// ErrNoSchema means that a store was told not to migrate, and its database lacks the queue's current tables.
	ErrNoSchema = errors.New("there is no queue of a usable format there")
	// ErrFormatTooOld is the kind of [ErrNoSchema] in which the tables are there, from an earlier release.
	ErrFormatTooOld = fmt.Errorf("%w, only an older one", ErrNoSchema)
	// ErrFormatTooNew means that a later release has changed the queue's tables in a way that this one cannot follow.
	ErrFormatTooNew = errors.New("the queue's format is too new")

	// ErrBusy marks a store error that wrote nothing and may pass. The queue tries such a call again.
	ErrBusy = errors.New("the database is busy or out of reach")
	// ErrNoReply marks a store error after which the write may or may not have happened.
	// The queue tries such a call again, which every [Store] method allows.
	ErrNoReply = errors.New("the database did not confirm the write")
)

// OutcomeUnknownError means that jobs may or may not be stored: the caller's context ended, or the
// database stopped answering, during the commit. Either all of them are stored or none is.
type OutcomeUnknownError struct {
	IDs []ID  // The ids that the jobs have if they are stored; look one up with [Queue.Job].
	Err error // Why no answer came.
}

func (e *OutcomeUnknownError) Error() string {
	return fmt.Sprintf("queue: it is unknown whether %d job(s) were stored; look up %v to find out: %v", len(e.IDs), e.IDs[0], e.Err)
}

func (e *OutcomeUnknownError) Unwrap() error { return e.Err }

// DuplicateError means that another job holds the unique key.
type DuplicateError struct {
	Holder ID
	State  State // The holder's.
}

func (e *DuplicateError) Error() string {
	return fmt.Sprintf("the unique key is held by job %v, which is %v; delete that job to free the key", e.Holder, e.State)
}

// MissingError means that a job names a parent or batch that does not exist. It wraps [ErrNotFound].
type MissingError struct{ ID ID }

func (e *MissingError) Error() string {
	return fmt.Sprintf("the parent or batch %v was not found; enqueue it earlier or in the same call, and make a batch with Kind.Batch", e.ID)
}

func (e *MissingError) Unwrap() error { return ErrNotFound }
