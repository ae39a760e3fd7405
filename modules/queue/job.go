package queue

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// Job is a stored job at the moment it was read. Its times are the database's.
type Job struct {
	ID          ID              `json:"id"`
	Kind        string          `json:"kind"`
	Queue       string          `json:"queue"` // The name is given without the prefix.
	State       State           `json:"state"`
	Priority    int             `json:"priority"`
	Attempt     int             `json:"attempt"` // It counts the attempts spent, including one that is running.
	MaxAttempts int             `json:"max_attempts"`
	Crashes     int             `json:"crashes"` // It counts the processes that died while they held the job.
	Payload     json.RawMessage `json:"payload,omitempty"`
	UniqueKey   string          `json:"unique_key,omitempty"`
	LimitKey    string          `json:"limit_key,omitempty"`
	InLine      bool            `json:"in_line,omitempty"` // It is ordered, and the later jobs of its key wait for it.
	CreatedAt   time.Time       `json:"created_at"`
	StartedAt   time.Time       `json:"started_at,omitzero"`   // This is when the latest attempt began.
	Node        WorkerID        `json:"node,string,omitempty"` // This is the worker that made that attempt.
	// At orders lists. It is when a Scheduled job is due, a Ready one joined the line, or any other entered its state.
	At         time.Time      `json:"at"`
	EnteredAt  time.Time      `json:"entered_at"`               // This is when the job entered its state, or was replaced.
	Deadline   time.Time      `json:"deadline,omitzero"`        // The job must start by then. It is zero once the job has started or ended.
	Errors     []AttemptError `json:"errors,omitempty"`         // These are its first 5 and latest 15 errors, oldest first.
	ErrorCount int            `json:"error_count,omitempty"`    // It counts all the job's errors, including those not kept.
	Failure    FailureID      `json:"failure,string,omitempty"` // A Failed job belongs to this group of like failures.
	Progress   *Progress      `json:"progress,omitempty"`

	// Only [Queue.Job] fills the rest.

	Result     json.RawMessage `json:"result,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	Logs       []LogLine       `json:"logs,omitempty"`
	Parents    []Link          `json:"parents,omitempty"`  // The job waits, or waited, for these.
	Children   []Link          `json:"children,omitempty"` // These are the first [MaxChildLinks] jobs and batches that wait for it.
	Batch      *Batch          `json:"batch,omitempty"`    // It is set if the job is a batch's follow-up.
	Reason     string          `json:"reason,omitempty"`   // It says why the job is Cancelled or Expired.
	// Held says what keeps a Ready job from starting: its turn, a pause, a window, a breaker or [HoldKey].
	Held   string `json:"held,omitempty"`
	Behind ID     `json:"behind,omitzero"` // This is the first job in its key's line, unless the job itself is first.

	Flow *journal.Timeline `json:"flow,omitempty"` // It is set if the job has durable steps or signals.
}

// AttemptError is why an attempt failed. Its text is valid UTF-8 with secrets masked,
// cut to [work.MaxErrorText] bytes.
type AttemptError struct {
	Number  int       `json:"number"` // It counts the job's errors from 1, across retries.
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Text    string    `json:"text"`
	Stack   string    `json:"stack,omitempty"` // It is set if the handler panicked.
}

// LastError returns the text of the job's latest error, or "".
func (j *Job) LastError() string {
	if len(j.Errors) == 0 {
		return ""
	}
	return j.Errors[len(j.Errors)-1].Text
}

// Job returns one job in full, or an error that wraps [ErrNotFound].
func (q *Queue) Job(ctx context.Context, id ID) (*Job, error) { return readJob(ctx, q.engine, id) }

// brief reads a job's row from the store, as users see it.
func (q *Queue) brief(ctx context.Context, id ID) (*driver.Job, error) {
	jobs, _, err := q.engine.Present(ctx, q.engine.Store, []ID{id}, false)
	if err == nil && jobs[id] == nil {
		err = ErrNotFound
	}
	return jobs[id], failed("job "+id.String(), err)
}
