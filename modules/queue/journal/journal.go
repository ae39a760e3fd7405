// Package journal describes what the queue keeps about a flow: its steps, and the signals that it has yet to take.
// Module flow writes them, and a job that is read in full shows them as its [Timeline].
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// These are the bounds of one flow. One result or signal has the same limit as a payload.
const (
	MaxSteps       = 10_000    // Sleeps, waits, children and compensations count as steps.
	MaxResultBytes = 128 << 20 // This bounds the results of all its steps together.
	MaxSignals     = 1000      // This bounds the signals that no wait has taken yet.
	MaxName        = 200       // This bounds the bytes in the name of a step or a signal, or in a signal's id.
)

var (
	// ErrTooLate refuses a signal that can no longer be delivered.
	ErrTooLate = errors.New("it comes too late")
	// ErrFinished is the kind of [ErrTooLate] in which the job has ended, or is being undone.
	ErrFinished = fmt.Errorf("%w for a job that has finished or is being undone", ErrTooLate)
	// ErrTooManySignals refuses a signal to a job that has [MaxSignals] waiting.
	ErrTooManySignals = fmt.Errorf("the job has %d signals that it has not taken; send this one once it has caught up",
		MaxSignals)
)

// Kind is what sort of thing a [Step] is. The names are stored.
type Kind string

// These are the kinds.
const (
	Call  Kind = "step"  // A function and its result.
	Sleep Kind = "sleep" // A pause.
	Wait  Kind = "wait"  // A wait for a signal, whose value is the result.
	Child Kind = "child" // Another job, whose result is the result.
	Undo  Kind = "undo"  // A compensation.
)

// State is where a [Step] stands. The names are stored.
type State string

// These are the states.
const (
	Registered State = "registered" // A compensation that has not been needed.
	Waiting    State = "waiting"    // It waits for its time, its signal or its job.
	Retrying   State = "retrying"   // It has failed, and a later attempt runs it again.
	Succeeded  State = "succeeded"
	Failed     State = "failed" // It has failed for good, timed out, or its job did not succeed.
)

// Final reports whether every later attempt gets the step's stored outcome.
func (s State) Final() bool { return s == Succeeded || s == Failed }

// Step is one entry of a flow's timeline.
type Step struct {
	Name     string          `json:"name"`
	Kind     Kind            `json:"kind"`
	State    State           `json:"state"`
	Result   json.RawMessage `json:"result,omitempty"`
	Error    string          `json:"error,omitempty"`    // This is the latest error, with secrets masked.
	Failures int             `json:"failures,omitempty"` // How often its function has failed.

	StartedAt time.Time     `json:"started_at,omitzero"` // For a function, this is the start of its latest run.
	Took      time.Duration `json:"took_ns,omitempty"`
	Due       time.Time     `json:"due,omitzero"` // When a sleep ends, a wait times out or the next try comes.

	Signal string    `json:"signal,omitempty"` // A wait is for the signal with this name.
	Child  driver.ID `json:"child,omitzero"`
	Undoes string    `json:"undoes,omitempty"` // The step that a compensation takes back.

	// Began and Ended put the starts and ends of a flow's steps in one order. A child's job does not count for Ended.
	Began int `json:"began"`
	Ended int `json:"ended,omitempty"`
	// RunsOnRetry marks a failed step that a retry of the job runs again, though the flow went on after it.
	RunsOnRetry bool `json:"runs_on_retry,omitempty"`
}

// Timeline is how a flow stands.
type Timeline struct {
	Steps   []Step    `json:"steps"`             // They are in the order in which they began.
	Signals []Pending `json:"signals,omitempty"` // No wait has taken these yet. The oldest comes first.
	// Undoing is the state in which the job ends once its compensations have run. It is zero unless they are due.
	Undoing driver.State `json:"undoing,omitempty"`
	Cause   string       `json:"cause,omitempty"` // The error for which it is being undone.
}

// WaitsFor says in words what the flow's unfinished steps wait for.
func (t *Timeline) WaitsFor() (things []string) {
	for _, step := range t.Steps {
		switch {
		case t.Undoing != 0 && step.Kind != Undo:
		case step.State == Retrying:
			things = append(things, fmt.Sprintf("another try at %q", step.Name))
		case step.State != Waiting:
		case step.Kind == Sleep:
			things = append(things, fmt.Sprintf("the end of the sleep %q", step.Name))
		case step.Kind == Wait:
			things = append(things, fmt.Sprintf("the signal %q", step.Signal))
		case step.Kind == Child:
			things = append(things, fmt.Sprintf("the child %q", step.Name))
		}
	}
	return things
}

// Pending is a signal that no wait has taken. Its JSON is stored.
type Pending struct {
	Name   string    `json:"name"`
	ID     string    `json:"id"`
	SentAt time.Time `json:"sent_at"`
}

// Signal is a signal on its way to a job.
type Signal struct {
	Job       driver.ID // If it is zero, the signal goes to the job of Kind that holds UniqueKey.
	Kind      string
	UniqueKey string

	Name  string
	Value any    // It is stored as JSON.
	ID    string // A job takes one signal with each id. Empty means a fresh one.
}

// CheckName returns an error unless name is fit for a step, a signal or a signal's id.
func CheckName(name string) error {
	if name == "" || len(name) > MaxName || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		return fmt.Errorf("it must be 1 to %d bytes of UTF-8 without NUL, and has %d", MaxName, len(name))
	}
	return nil
}
