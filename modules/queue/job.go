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
	Queue       string          `json:"queue"`
	State       State           `json:"state"`
	Priority    int             `json:"priority"`
	Attempt     int             `json:"attempt"` // Attempts spent, a running one included.
	MaxAttempts int             `json:"max_attempts"`
	Crashes     int             `json:"crashes"` // How often a process died while it held the job.
	Payload     json.RawMessage `json:"payload,omitempty"`
	CreatedAt   time.Time       `json:"created_at"`
	StartedAt   time.Time       `json:"started_at,omitzero"` // The start of the latest attempt.
	At          time.Time       `json:"at"`                  // When a Scheduled job is due; when any other entered its state.
	Errors      []AttemptError  `json:"errors,omitempty"`    // One for each failed attempt, oldest first.
}

// AttemptError is why an attempt failed. Its text is valid UTF-8 with secrets masked,
// cut to [work.MaxErrorText] bytes.
type AttemptError struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Text    string    `json:"text"`
	Stack   string    `json:"stack,omitempty"` // Set when the handler panicked.
}

// Job returns one job, or an error that wraps [ErrNotFound].
func (q *Queue) Job(ctx context.Context, id ID) (*Job, error) {
	job, err := persist(ctx, func(ctx context.Context) (*Job, error) { return q.store.Job(ctx, id) })
	if err != nil {
		return nil, fmt.Errorf("queue: job %v: %w", id, err)
	}
	return job, nil
}

// Counts returns the number of jobs in every state. It reads kept totals, and scans no jobs.
func (q *Queue) Counts(ctx context.Context) (Counts, error) {
	streams, err := q.Streams(ctx)
	if err != nil {
		return nil, err
	}
	counts := Counts{}
	for _, state := range States() {
		counts[state] = 0
		for _, stream := range streams {
			counts[state] += stream.Counts[state]
		}
	}
	return counts, nil
}

// Streams returns the counts of each queue and kind that has had a job, sorted by both.
func (q *Queue) Streams(ctx context.Context) ([]Stream, error) {
	streams, err := persist(ctx, q.store.Streams)
	if err != nil {
		return nil, fmt.Errorf("queue: count jobs: %w", err)
	}
	return streams, nil
}
