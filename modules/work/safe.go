package work

import (
	"context"
	"errors"
	"fmt"
	"reflect"
)

// maxWrapping is the depth past which an error is taken to wrap itself.
const maxWrapping = 10_000

// Safe returns err itself, unless printing, unwrapping or comparing it would panic or never end.
// The usual case is a nil pointer that was returned as an error. Safe then returns a sound error that names
// the fault, and keeps what it can: the message, a [Permanent] or [Snooze], and the sound causes.
func Safe(err error) error {
	if err == nil {
		return nil
	}
	var found inspection
	found.visit(err, 0)
	var message string
	if !found.endless && panics(func() { message = err.Error() }) {
		found.blame(err, "its Error method panics")
	}
	if found.fault == "" {
		return comparableForm(err)
	}
	if message != "" {
		found.fault = message + "; " + found.fault
	}
	return &repairedError{text: found.fault, causes: found.causes}
}

// comparableForm wraps a struct that holds a slice or a map in an interface. errors.Is takes such an error for
// one that == can compare, and panics when it is the target.
func comparableForm(err error) error {
	if value := reflect.ValueOf(err); value.Type().Comparable() && !value.Comparable() {
		return fmt.Errorf("%w", err)
	}
	return err
}

// repairedError stands in for an error that is not safe to use.
type repairedError struct {
	text   string
	causes []error
}

func (e *repairedError) Error() string   { return e.text }
func (e *repairedError) Unwrap() []error { return e.causes }

// inspection is what a walk over an error and its causes has found.
type inspection struct {
	fault   string  // It describes the first thing that is wrong, or is empty.
	endless bool    // The walk was given up at maxWrapping.
	causes  []error // A repairedError can keep these.
}

var errUnsound = errors.New("the error is not safe to use")

func (in *inspection) visit(err error, depth int) {
	if err == nil || in.endless {
		return
	}
	if depth > maxWrapping {
		in.endless = true
		in.blame(err, "it wraps itself")
		return
	}
	var causes []error
	if panics(func() { causes = unwrap(err) }) {
		in.blame(err, "its Unwrap method panics")
		return
	}
	switch {
	case panics(func() { compare(err) }):
		in.blame(err, "comparing it panics")
	case len(causes) > 0:
		in.keepMark(err)
	case panics(func() { _ = err.Error() }):
		in.blame(err, "its Error method panics")
	default:
		in.causes = append(in.causes, err)
	}
	for _, cause := range causes {
		in.visit(cause, depth+1)
	}
}

// keepMark keeps what one of this package's wrappers says, without the cause that may be unsound.
func (in *inspection) keepMark(err error) {
	switch mark := err.(type) { //nolint:errorlint // The walk looks at one error at a time.
	case *permanentError:
		in.causes = append(in.causes, Permanent(errUnsound))
	case *PanicError:
		in.causes = append(in.causes, &PanicError{Value: errUnsound, Stack: mark.Stack})
	}
}

func (in *inspection) blame(err error, why string) {
	if in.fault != "" {
		return
	}
	if value := reflect.ValueOf(err); value.Kind() == reflect.Pointer && value.IsNil() {
		in.fault = fmt.Sprintf("a nil %T was returned as an error; return a plain nil for success", err)
		return
	}
	in.fault = fmt.Sprintf("an error of type %T cannot be used, because %s", err, why)
}

func unwrap(err error) []error {
	switch wrapper := err.(type) { //nolint:errorlint // The walk looks at one error at a time.
	case interface{ Unwrap() error }:
		if cause := wrapper.Unwrap(); cause != nil {
			return []error{cause}
		}
	case interface{ Unwrap() []error }:
		return wrapper.Unwrap()
	}
	return nil
}

// compare does to err, but not to its causes, what errors.Is and errors.As would.
func compare(err error) {
	if matcher, ok := err.(interface{ Is(error) bool }); ok {
		for _, target := range []error{errUnsound, context.Canceled, context.DeadlineExceeded} {
			matcher.Is(target)
		}
	}
	if matcher, ok := err.(interface{ As(any) bool }); ok {
		matcher.As(new(*repairedError))
	}
}
