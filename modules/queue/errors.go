package queue

import (
	"errors"
	"fmt"
)

var (
	// ErrNotFound means that no job has the given id.
	ErrNotFound = errors.New("not found")
	// ErrInvalidName means that a kind, queue or other name is empty, too long or has a forbidden character.
	ErrInvalidName = errors.New("invalid name")
	// ErrTooLarge means that a payload or a call is over its limit.
	ErrTooLarge = errors.New("too large")
	// ErrLeaseLost means that a worker no longer holds a job. It is the cause of that handler's context.
	ErrLeaseLost = errors.New("the job's lease is lost")
	// ErrEffectEndedTx means that the function given to [Complete] committed or rolled back its transaction.
	ErrEffectEndedTx = errors.New("the function given to Complete ended its transaction; return nil to commit, or an error to roll back")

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
