package queue

import (
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

var (
	// ErrNotFound means that there is no such job or recurring job.
	ErrNotFound = rules.ErrNotFound
	// ErrInvalidName means that a kind, queue or other name is empty, too long or has a forbidden character.
	ErrInvalidName = errors.New("invalid name")
	// ErrTooLarge means that a payload or a call is over its limit.
	ErrTooLarge = errors.New("too large")
	// ErrLeaseLost means that a worker no longer holds a job. It is the cause of that handler's context.
	ErrLeaseLost = rules.ErrLeaseLost
	// ErrCancelled is the cause of the context of a handler whose job was cancelled or deleted.
	ErrCancelled = rules.ErrCancelled
	// ErrWrongState means that an action does not apply to a job as it stands.
	ErrWrongState = rules.ErrWrongState
	// ErrBatchClosed means that a batch cannot grow, because all its jobs have finished.
	ErrBatchClosed = rules.ErrBatchClosed
	// ErrCycle means that a job would wait, through its batch, for itself.
	ErrCycle = rules.ErrCycle
	// ErrEffectEndedTx means that the function given to [Complete] committed or rolled back its transaction.
	ErrEffectEndedTx = driver.ErrEffectEndedTx

	// ErrNoSchema means that a store was told not to migrate, and its database lacks the queue's current tables.
	ErrNoSchema = driver.ErrNoSchema
	// ErrFormatTooOld is the kind of [ErrNoSchema] in which the tables are there, from an earlier release.
	ErrFormatTooOld = driver.ErrFormatTooOld
	// ErrFormatTooNew means that a later release has changed the queue's tables in a way that this one cannot follow.
	ErrFormatTooNew = driver.ErrFormatTooNew
	// ErrOlderWorkers means that a migration was refused, because workers of an older release are running.
	ErrOlderWorkers = driver.ErrOlderWorkers
	// ErrUnusable means that this process can no longer use the database, as when its file has been
	// replaced or its format raised. Workers stop with it, and only a restart helps.
	ErrUnusable = driver.ErrUnusable

	// ErrBusy means that the database stayed busy or out of reach, and that nothing was written.
	ErrBusy = driver.ErrBusy
	// ErrNoReply means that a write may or may not have happened.
	ErrNoReply = driver.ErrNoReply
)

// OutcomeUnknownError means that jobs may or may not be stored: the caller's context ended, or the
// database stopped answering, during the commit. Either all of them are stored or none is.
type OutcomeUnknownError struct {
	IDs []ID  // The jobs have these ids if they are stored. Look one up with [Queue.Job].
	Err error // It says why no answer came.
}

func (e *OutcomeUnknownError) Error() string {
	return fmt.Sprintf("queue: it is unknown whether %d job(s) were stored; look up %v to find out: %v",
		len(e.IDs), e.IDs[0], e.Err)
}

func (e *OutcomeUnknownError) Unwrap() error { return e.Err }

// DuplicateError means that another job holds the unique key. Its fields Holder and State are that job's id and state.
type DuplicateError = rules.DuplicateError

// MissingError means that a job names a parent or batch that does not exist. Its field ID is that name.
// It wraps [ErrNotFound].
type MissingError = rules.MissingError
