package work

import (
	"errors"
	"fmt"
	"time"
)

var (
	// ErrTimeout is in the error of an attempt that failed after running past [Policy.Timeout].
	ErrTimeout = errors.New("attempt timed out")
	// ErrShutdown is the cause of a handler's context that ended because its trigger stopped.
	ErrShutdown = errors.New("shutting down")
)

type permanentError struct{ cause error }

func (e *permanentError) Error() string { return e.cause.Error() }
func (e *permanentError) Unwrap() error { return e.cause }

// Permanent marks err as one that no retry can cure, so the item fails now. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

// IsPermanent reports whether err is, or wraps, the result of [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[*permanentError](err)
	return ok
}

type snoozeError struct{ delay time.Duration }

func (e *snoozeError) Error() string { return fmt.Sprintf("snoozed for %v", e.delay) }

// Snooze asks for the item to run again after d, at no attempt's cost.
func Snooze(d time.Duration) error { return &snoozeError{max(d, 0)} }

// SnoozeDelay returns the delay of the [Snooze] that err is or wraps.
func SnoozeDelay(err error) (time.Duration, bool) {
	if snooze, ok := errors.AsType[*snoozeError](err); ok {
		return snooze.delay, true
	}
	return 0, false
}

// PanicError is a handler's panic, recovered. It is retried like any other error.
type PanicError struct {
	Value any    // What was passed to panic.
	Stack string // The stack of the goroutine at the panic.
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Stack returns the stack of the panic that err is or wraps, or "".
func Stack(err error) string {
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		return panicked.Stack
	}
	return ""
}
