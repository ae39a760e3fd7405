package durable

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

var (
	// ErrSuspended means that the handler must return, and will be called again.
	ErrSuspended = rules.ErrSuspended
	// ErrTimeout means that no signal came in time.
	ErrTimeout = errors.New(rules.TimedOut)
	// ErrCrashed is what a handler gets once a test has made its attempt crash.
	ErrCrashed = errors.New("flow: the test has made this attempt crash")
)

// StepError is the stored failure of a step, a wait or a child. Every later attempt gets it again.
type StepError struct {
	Step string // The step's name.
	Text string // The error as it is stored, with secrets masked.

	cause error // Only the attempt in which a function failed has it.
}

func (e *StepError) Error() string { return fmt.Sprintf("flow: step %q failed: %s", e.Step, e.Text) }

func (e *StepError) Unwrap() error { return e.cause }

// Is knows an error by its words, since a later attempt has no more than those. It looks for
// the target's whole message between the colons of Text.
func (e *StepError) Is(target error) bool {
	return strings.Contains(": "+e.Text+": ", ": "+target.Error()+": ")
}

// failure returns the error of a step that has failed for good. No further attempt at the job could change it.
func failure(step *journal.Step, cause error) error {
	if step.Kind == journal.Wait {
		cause = ErrTimeout
	}
	return work.Permanent(&StepError{Step: step.Name, Text: step.Error, cause: cause})
}

// misuse returns the error of a mistake in the handler, which another attempt would only repeat.
func misuse(name, format string, args ...any) error {
	return work.Permanent(fmt.Errorf("flow: step %.200q: %w", name, fmt.Errorf(format, args...)))
}
