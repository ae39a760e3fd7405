package rules

import (
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The refusals of the rules. Package queue exports and documents each.
var (
	ErrNotFound    = errors.New("not found")
	ErrWrongState  = errors.New("the job's state does not allow it")
	ErrLeaseLost   = errors.New("the job's lease is lost")
	ErrCancelled   = errors.New("the job was cancelled")
	ErrCycle       = errors.New("a job in a batch cannot wait for that batch's follow-up")
	ErrBatchClosed = errors.New("the batch has finished; add jobs from one of its own handlers, or in the call that creates it")
)

// DuplicateError means that another job holds the unique key.
type DuplicateError struct {
	Holder driver.ID
	State  driver.State // The holder's.
}

func (e *DuplicateError) Error() string {
	return fmt.Sprintf("the unique key is held by job %v, which is %v; delete that job to free the key", e.Holder, e.State)
}

// MissingError means that a job names a parent or batch that does not exist. It wraps [ErrNotFound].
type MissingError struct{ ID driver.ID }

func (e *MissingError) Error() string {
	return fmt.Sprintf("the parent or batch %v was not found; "+
		"enqueue it earlier or in the same call, and make a batch with Kind.Batch", e.ID)
}

func (e *MissingError) Unwrap() error { return ErrNotFound }
