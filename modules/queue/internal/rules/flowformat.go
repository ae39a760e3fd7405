package rules

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// storedStep is the JSON of a [journal.Step]. A commit writes a page for every few flows, so the fewer bytes
// the common step takes, the fewer pages it writes. That step is a function which has succeeded.
type storedStep struct {
	stepFacts
	Result json.RawMessage `json:"r,omitempty"`
}

// stepFacts is all of a stored step but its result.
type stepFacts struct {
	Began int   `json:"b"`
	Ended int   `json:"e,omitempty"`
	Took  int64 `json:"t,omitempty"` // In microseconds.

	Kind        journal.Kind  `json:"kind,omitempty"`
	State       journal.State `json:"state,omitempty"`
	Error       string        `json:"error,omitempty"`
	Failures    int           `json:"failures,omitempty"`
	StartedAt   driver.Time   `json:"started,omitempty"` // Zero if it ended when its record was written.
	Due         driver.Time   `json:"due,omitempty"`
	Signal      string        `json:"signal,omitempty"`
	Child       driver.ID     `json:"child,omitzero"`
	Undoes      string        `json:"undoes,omitempty"`
	RunsOnRetry bool          `json:"runs_on_retry,omitempty"`
}

// encodeStep keeps the very bytes of a step's result, so that each attempt gets the same.
func encodeStep(step *journal.Step) []byte {
	stored := stepFacts{
		Began: step.Began, Ended: step.Ended, Took: step.Took.Microseconds(), Error: step.Error, Failures: step.Failures,
		StartedAt: driver.TimeOf(step.StartedAt), Due: driver.TimeOf(step.Due),
		Signal: step.Signal, Child: step.Child, Undoes: step.Undoes, RunsOnRetry: step.RunsOnRetry,
	}
	if step.Kind != journal.Call || step.State != journal.Succeeded {
		stored.Kind, stored.State = step.Kind, step.State
	}
	data := stored.unclosedJSON(len(step.Result))
	if step.Result != nil {
		data = append(append(data, `,"r":`...), step.Result...)
	}
	return append(data, '}')
}

// unclosedJSON returns the step's JSON without its last brace. It writes the common step by itself, with room
// for its result, since all the flows of a commit wait while their steps are encoded.
func (s stepFacts) unclosedJSON(room int) []byte {
	if s != (stepFacts{Began: s.Began, Ended: s.Ended, Took: s.Took}) {
		data := encode(s)
		return data[:len(data)-1]
	}
	const usualLength, decimal = 40, 10
	data := make([]byte, 0, usualLength+room)
	data = strconv.AppendInt(append(data, `{"b":`...), int64(s.Began), decimal)
	data = strconv.AppendInt(append(data, `,"e":`...), int64(s.Ended), decimal)
	return strconv.AppendInt(append(data, `,"t":`...), s.Took, decimal)
}

func (u *Unit) decodeStep(record *driver.Record) journal.Step {
	var stored storedStep
	u.decode("step of a flow", record.Data, &stored)
	if stored.StartedAt == 0 && record.At > 0 {
		stored.StartedAt = record.At - driver.Time(stored.Took)
	}
	_, name, _ := strings.Cut(record.Name, "/step/")
	return journal.Step{
		Name: name, Kind: cmp.Or(stored.Kind, journal.Call), State: cmp.Or(stored.State, journal.Succeeded),
		Result: stored.Result, Error: stored.Error, Failures: stored.Failures,
		StartedAt: stored.StartedAt.UTC(), Took: time.Duration(stored.Took) * time.Microsecond, Due: stored.Due.UTC(),
		Signal: stored.Signal, Child: stored.Child, Undoes: stored.Undoes,
		Began: stored.Began, Ended: stored.Ended, RunsOnRetry: stored.RunsOnRetry,
	}
}
