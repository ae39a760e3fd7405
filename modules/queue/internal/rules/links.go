package rules

import (
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Condition is how a parent or a batch must end for a job to run. The names are stored.
type Condition uint8

// The conditions. Package queue documents each.
const (
	OnSuccess Condition = 1
	OnFailure Condition = 2
	OnEnd     Condition = 3
	AsMember  Condition = 4
)

func (c Condition) String() string {
	if c < OnSuccess || c > AsMember {
		return fmt.Sprintf("condition(%d)", uint8(c))
	}
	return [...]string{"success", "failure", "end", "member"}[c-1]
}

// MarshalText implements [encoding.TextMarshaler].
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Condition) UnmarshalText(text []byte) error {
	for candidate := OnSuccess; candidate <= AsMember; candidate++ {
		if candidate.String() == string(text) {
			*c = candidate
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a condition", text)
}

// MetBy reports whether a parent that ended in the given state lets its child run.
func (c Condition) MetBy(state driver.State) bool {
	switch c {
	case OnSuccess:
		return state == driver.Succeeded
	case OnFailure:
		return state == driver.Failed || state == driver.Expired
	}
	return state.Finished()
}

// Links is what ties a job to others. Its JSON is stored in the job's row.
type Links struct {
	Parents []Parent    `json:"parents,omitempty"` // In the order of their ids.
	Batch   Batch       `json:"batch,omitzero"`    // Set if the job follows up a batch.
	Batches []driver.ID `json:"batches,omitempty"` // The batches that it is a member of.

	Turn Turn `json:"turn,omitzero"` // Set if the job is ordered.

	// Gated means that the job has yet to be let through. Once it is, it runs at Due.
	Gated bool `json:"gated,omitempty"`
	Due   Due  `json:"due,omitzero"`
	// Reason says for whose sake the job was cancelled.
	Reason string `json:"reason,omitempty"`
	// RevivedAt is when the job last came back from a finished state.
	RevivedAt driver.Time `json:"revived_at,omitempty"`

	Flow Flow `json:"flow,omitzero"`
}

// DecodeLinks reads a job's links.
func DecodeLinks(job *driver.Job) (*Links, error) {
	reader := Unit{snapshot: &Snapshot{}}
	return reader.decodeLinks(job.Links), reader.Err()
}

// Encode returns the stored form, which is nil for a job that has no links.
func (l *Links) Encode() []byte {
	data := encode(l)
	if string(data) == "{}" {
		return nil
	}
	return data
}

// Due is the earliest start of a job that waits for others.
type Due struct {
	At driver.Time `json:"at"`
	// Delay is set if At was worked out from one, in microseconds. It bounds the harm of a clock that was ahead.
	Delay int64 `json:"delay,omitempty"`
}

// Parent is a job that another waits for, as of the latest note from it.
type Parent struct {
	ID    driver.ID    `json:"id"`
	When  Condition    `json:"when"`
	State driver.State `json:"state"` // Waiting stands for every unfinished state.
	Gone  bool         `json:"gone,omitempty"`
	// Excused means that the child ran once and was retried after this end, which therefore does not hold it back.
	Excused bool `json:"excused,omitempty"`
}

// see takes in the parent's state, and reports whether that is news.
func (p *Parent) see(state driver.State) bool {
	if !state.Finished() {
		state = driver.Waiting
	}
	if p.State == state {
		return false
	}
	p.State, p.Excused = state, false
	return true
}

func (p *Parent) endedWrongly() bool {
	return p.State.Finished() && !p.Excused && !p.When.MetBy(p.State)
}

// Batch counts the members of a batch. It has not always heard of the latest ends.
type Batch struct {
	When      Condition `json:"when"`
	Total     int       `json:"total"`
	Succeeded int       `json:"succeeded"`
	Failed    int       `json:"failed"` // Expired jobs included.
	Cancelled int       `json:"cancelled"`

	Sealed  bool `json:"sealed,omitempty"`  // A member that did not meet the condition is gone.
	Excused bool `json:"excused,omitempty"` // As [Parent.Excused].
}

// Unfinished returns the number of members that have yet to end.
func (b Batch) Unfinished() int { return b.Total - b.Succeeded - b.Failed - b.Cancelled }

// Met reports whether the batch has finished in the way that its follow-up waits for.
func (b Batch) Met() bool {
	switch {
	case b.Unfinished() > 0:
		return false
	case b.When == OnSuccess:
		return b.Succeeded == b.Total
	case b.When == OnFailure:
		return b.Failed > 0
	}
	return true
}

// countEnds adds to the members that have ended in a state. An unfinished state counts nowhere.
func (b *Batch) countEnds(state driver.State, members int) {
	switch state {
	case driver.Succeeded:
		b.Succeeded += members
	case driver.Failed, driver.Expired:
		b.Failed += members
	case driver.Cancelled:
		b.Cancelled += members
	}
}
