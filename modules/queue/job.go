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
	Queue       string          `json:"queue"` // Without the prefix.
	State       State           `json:"state"`
	Priority    int             `json:"priority"`
	Attempt     int             `json:"attempt"` // Attempts spent, a running one included.
	MaxAttempts int             `json:"max_attempts"`
	Crashes     int             `json:"crashes"` // How often a process died while it held the job.
	Payload     json.RawMessage `json:"payload,omitempty"`
	UniqueKey   string          `json:"unique_key,omitempty"`
	LimitKey    string          `json:"limit_key,omitempty"`
	InLine      bool            `json:"in_line,omitempty"` // It is ordered, and the later jobs of its key wait for it.
	CreatedAt   time.Time       `json:"created_at"`
	StartedAt   time.Time       `json:"started_at,omitzero"`   // This is when the latest attempt began.
	Node        WorkerID        `json:"node,string,omitempty"` // This is the worker that made that attempt.
	// Its place in lists: when a Scheduled job is due, a Ready one joined the line, or any other entered its state.
	At         time.Time      `json:"at"`
	EnteredAt  time.Time      `json:"entered_at"`               // When it entered its state, or was replaced.
	Deadline   time.Time      `json:"deadline,omitzero"`        // Until the job has started or ended.
	Errors     []AttemptError `json:"errors,omitempty"`         // Its first 5 and latest 15 errors, oldest first.
	ErrorCount int            `json:"error_count,omitempty"`    // How many it has had in all.
	Failure    FailureID      `json:"failure,string,omitempty"` // The group of a Failed job.
	Progress   *Progress      `json:"progress,omitempty"`

	// Only [Queue.Job] fills the rest.

	Result     json.RawMessage `json:"result,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	Logs       []LogLine       `json:"logs,omitempty"`
	Parents    []Link          `json:"parents,omitempty"`  // The jobs that it waits, or waited, for.
	Children   []Link          `json:"children,omitempty"` // The first [MaxChildLinks] jobs and batches that wait for it.
	Batch      *Batch          `json:"batch,omitempty"`    // Set on a batch's follow-up.
	Reason     string          `json:"reason,omitempty"`   // Why it is Cancelled or Expired.
	// Held says what keeps a Ready job from starting: its turn, a pause, a window, a breaker or [HoldKey].
	Held   string `json:"held,omitempty"`
	Behind ID     `json:"behind,omitzero"` // The first job in its key's line, if that is another.

	Flow *journal.Timeline `json:"flow,omitempty"` // Set if the job has durable steps or signals.
}

// AttemptError is why an attempt failed. Its text is valid UTF-8 with secrets masked,
// cut to [work.MaxErrorText] bytes.
type AttemptError struct {
	Number  int       `json:"number"` // It counts the job's errors from 1, across retries.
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
func (q *Queue) Job(ctx context.Context, id ID) (*Job, error) { return readJob(ctx, q.engine, id) }

// brief reads a job's row from the store, as users see it.
func (q *Queue) brief(ctx context.Context, id ID) (*driver.Job, error) {
	jobs, _, err := q.engine.Present(ctx, q.engine.Store, []ID{id}, false)
	if err == nil && jobs[id] == nil {
		err = ErrNotFound
	}
	return jobs[id], failed("job "+id.String(), err)
}
