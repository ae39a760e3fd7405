package queue

import "github.com/jobmill/jobmill/modules/queue/driver"

// State is where a job stands. Its Finished method reports whether it is one of the last four.
type State = driver.State

// These are the states.
const (
	Waiting   = driver.Waiting   // It waits for other jobs.
	Scheduled = driver.Scheduled // It waits for its due time. So does a job between attempts.
	Ready     = driver.Ready     // It waits for a worker.
	Running   = driver.Running   // A worker holds it.
	Succeeded = driver.Succeeded // Its handler returned nil.
	Failed    = driver.Failed    // It is a dead letter: its error was permanent, or its attempts are used up.
	Cancelled = driver.Cancelled // Someone cancelled it, or a job that it waited for ended the wrong way.
	Expired   = driver.Expired   // It did not start by its deadline.
)

// States returns every state, in the order of a job's life.
func States() []State { return driver.States() }

// ParseState reads a state's name, in any letter case.
func ParseState(name string) (State, error) { return driver.ParseState(name) }

// Counts is the number of jobs in each state.
type Counts map[State]int

// Unfinished returns the number of jobs that are waiting, scheduled, ready or running.
func (c Counts) Unfinished() int { return c[Waiting] + c[Scheduled] + c[Ready] + c[Running] }
