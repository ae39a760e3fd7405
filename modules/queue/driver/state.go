package driver

import (
	"fmt"
	"strings"
)

// State is where a job stands. The numbers are stored, so they never change.
type State uint8

// The states. The last four are finished.
const (
	Waiting   State = 1 // Waits for other jobs.
	Scheduled State = 2 // Waits for its due time; so does a job between attempts.
	Ready     State = 3 // Waits for a worker.
	Running   State = 4 // A worker holds its lease.
	Succeeded State = 5 // Its handler returned nil.
	Failed    State = 6 // A dead letter: its error was permanent, or its attempts are used up.
	Cancelled State = 7 // Someone cancelled it, or a job that it waited for ended the wrong way.
	Expired   State = 8 // It did not start by its deadline.
)

// States returns every state, in the order of a job's life.
func States() []State {
	return []State{Waiting, Scheduled, Ready, Running, Succeeded, Failed, Cancelled, Expired}
}

// Finished reports whether a job in this state will not run again unless someone retries it.
func (s State) Finished() bool { return s >= Succeeded }

// String returns the state's name in lower case.
func (s State) String() string {
	if s < Waiting || s > Expired {
		return fmt.Sprintf("state(%d)", uint8(s))
	}
	return [...]string{"waiting", "scheduled", "ready", "running", "succeeded", "failed", "cancelled", "expired"}[s-1]
}

// ParseState reads a state's name, in any letter case.
func ParseState(name string) (State, error) {
	for _, state := range States() {
		if strings.EqualFold(name, state.String()) {
			return state, nil
		}
	}
	const names = "waiting, scheduled, ready, running, succeeded, failed, cancelled or expired"
	return 0, fmt.Errorf("%.40q is not a job state; use %s", name, names)
}

// MarshalText implements [encoding.TextMarshaler].
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *State) UnmarshalText(text []byte) (err error) {
	*s, err = ParseState(string(text))
	return err
}
