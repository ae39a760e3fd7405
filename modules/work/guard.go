package work

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrGoexit is in the error of a callback that ended its goroutine instead of returning.
var ErrGoexit = errors.New("the goroutine exited through runtime.Goexit, which a failing test assertion calls; return an error")

// PanicError is a callback's panic, recovered, or its call of runtime.Goexit. It is retried like any other error.
type PanicError struct {
	Value any    // This is what was passed to panic, or [ErrGoexit].
	Stack string // This is the stack of the goroutine at that moment.
}

func (e *PanicError) Error() string {
	if e.Value == ErrGoexit { //nolint:errorlint // Only the bare value stands for the call.
		return ErrGoexit.Error()
	}
	return fmt.Sprintf("panic: %v", e.Value)
}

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

// Recover calls fn on this goroutine, and returns its error, or its panic as a [*PanicError].
// The error is safe to print, unwrap and compare: see [Safe].
// Nothing can stop runtime.Goexit, so use [Isolate] on a goroutine that must go on.
func Recover(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: printable(value), Stack: string(debug.Stack())}
		}
	}()
	return Safe(fn())
}

// Isolate is like [Recover], but calls fn on a goroutine of its own and waits for it.
// So it also returns if fn calls runtime.Goexit, with an error that wraps [ErrGoexit].
func Isolate(fn func() error) error {
	ended := make(chan error, 1)
	go guard(fn, func(err error) { ended <- err })
	return <-ended
}

// guard calls fn and then done, however fn ends. After runtime.Goexit, the goroutine ends when done returns.
func guard(fn func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = &PanicError{Value: ErrGoexit, Stack: string(debug.Stack())}
		}
		done(err)
	}()
	err = Recover(fn)
	returned = true
}

// printable returns the value of a panic, or a description of it if printing it would panic again.
func printable(value any) any {
	if err, ok := value.(error); ok {
		return Safe(err)
	}
	if panics(func() { _ = fmt.Sprint(value) }) {
		return fmt.Sprintf("a %T that cannot be printed", value)
	}
	return value
}

func panics(fn func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	fn()
	return false
}
