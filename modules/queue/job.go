package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// Job is a stored job at the moment it was read. Its times are the database's.
type Job struct {
	ID          ID              `json:"id"`
	Kind        string          `json:"kind"`
	Queue       string          `json:"queue"` // Without the prefix.
	State       State           `json:"state"`
	Priority    int             `json:"priority"`
	Attempt     int             `json:"attempt"` // Attempts spent, a running one included.
	MaxAttempts int             `json:"max_attempts"`
	Crashes     int             `json:"crashes"` // How often a process died while it held the job.
	Payload     json.RawMessage `json:"payload,omitempty"`
	UniqueKey   string          `json:"unique_key,omitempty"`
	LimitKey    string          `json:"limit_key,omitempty"`
	CreatedAt   time.Time       `json:"created_at"`
	StartedAt   time.Time       `json:"started_at,omitzero"`      // The start of the latest attempt,
	Node        WorkerID        `json:"node,string,omitempty"`    // and the worker that made it.
	At          time.Time       `json:"at"`                       // Its place in lists: when a Scheduled job is due, a Ready one joined the line, or any other entered its state.
	EnteredAt   time.Time       `json:"entered_at"`               // When it entered its state, or was replaced.
	Deadline    time.Time       `json:"deadline,omitzero"`        // Until the job has started or ended.
	Errors      []AttemptError  `json:"errors,omitempty"`         // One for each failed attempt, oldest first.
	Failure     FailureID       `json:"failure,string,omitempty"` // The group of a Failed job.
	Progress    *Progress       `json:"progress,omitempty"`

	// Only [Queue.Job] fills the rest.

	Result     json.RawMessage `json:"result,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	Logs       []LogLine       `json:"logs,omitempty"`
	Parents    []Link          `json:"parents,omitempty"`  // The jobs that it waits, or waited, for.
	Children   []Link          `json:"children,omitempty"` // The first [MaxChildLinks] jobs and batches that wait for it.
	Batch      *Batch          `json:"batch,omitempty"`    // Set on a batch's follow-up.
	Reason     string          `json:"reason,omitempty"`   // Why it is Cancelled or Expired.
}

// AttemptError is why an attempt failed. Its text is valid UTF-8 with secrets masked,
// cut to [work.MaxErrorText] bytes.
type AttemptError struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Text    string    `json:"text"`
	Stack   string    `json:"stack,omitempty"` // Set when the handler panicked.
}

// LastError returns the text of the job's latest error, or "".
func (j *Job) LastError() string {
	if len(j.Errors) == 0 {
		return ""
	}
	return j.Errors[len(j.Errors)-1].Text
}

// Job returns one job in full, or an error that wraps [ErrNotFound].
func (q *Queue) Job(ctx context.Context, id ID) (*Job, error) {
	job, err := read(ctx, q, "job "+id.String(), func(ctx context.Context, prefix string) (*Job, error) { return q.store.Job(ctx, prefix, id) })
	if err != nil {
		return nil, err
	}
	job.Reason = job.reason()
	return job, nil
}

func (j *Job) reason() string {
	if j.State == Expired {
		return "it did not start by its deadline"
	}
	if j.State != Cancelled {
		return ""
	}
	if j.StartedAt.IsZero() {
		for _, parent := range j.Parents {
			if parent.State.Finished() && !parent.When.MetBy(parent.State) {
				return fmt.Sprintf("it waited for the %v of job %v, which ended as %v", parent.When, parent.ID, parent.State)
			}
		}
		if b := j.Batch; b != nil && b.Unfinished() == 0 && !b.Met() {
			return fmt.Sprintf("it waited for the %v of its batch, in which %d of %d jobs succeeded", b.When, b.Succeeded, b.Total)
		}
	}
	return "it was cancelled on request"
}

// brief reads a job from the store without its payload and details.
func (q *Queue) brief(ctx context.Context, id ID) (*Job, error) {
	return read(ctx, q, "job "+id.String(), func(ctx context.Context, prefix string) (*Job, error) {
		if id.IsZero() {
			return nil, ErrNotFound
		}
		listing, err := q.store.List(ctx, prefix, Query{Filter: Filter{ID: id}, Limit: 1})
		if err != nil {
			return nil, err
		} else if len(listing.Jobs) == 0 {
			return nil, ErrNotFound
		}
		return listing.Jobs[0], nil
	})
}
