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

// Snooze asks for the item to run again after d, at no attempt's cost. Zero or less means at once.
func Snooze(d time.Duration) error { return &snoozeError{max(d, 0)} }

// SnoozeDelay returns the delay of the [Snooze] that err is or wraps.
func SnoozeDelay(err error) (time.Duration, bool) {
	if snooze, ok := errors.AsType[*snoozeError](err); ok {
		return snooze.delay, true
	}
	return 0, false
}
