package sqlitestore

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
)

// Job implements [queue.Reader].
func (s *Store) Job(ctx context.Context, id queue.ID) (found *queue.Job, err error) {
	err = s.read(ctx, func(t *txn) {
		j := t.firstJob(selectJobWithPayload+whereID, firstSeq(id), id[:])
		if j == nil {
			t.fail(queue.ErrNotFound)
			return
		}
		found = j.public()
		for row := range t.rows(`SELECT attempt, at, text, stack FROM jobmill_error WHERE job = ? ORDER BY id`, j.seq) {
			found.Errors = append(found.Errors, queue.AttemptError{
				Attempt: row.ColumnInt(0), At: timeOf(row.ColumnInt64(1)), Text: row.ColumnText(2), Stack: row.ColumnText(3),
			})
		}
	})
	return found, err
}

func (j *job) public() *queue.Job {
	public := &queue.Job{
		ID: j.id, Kind: j.stream.kind, Queue: j.stream.queue, State: j.state, Priority: j.priority,
		Attempt: j.attempt, MaxAttempts: j.maxAttempts, Crashes: j.crashes, Payload: j.payload,
		CreatedAt: timeOf(j.created), At: timeOf(j.at),
	}
	if j.started != neverLeased {
		public.StartedAt = timeOf(j.started)
	}
	return public
}

// Streams implements [queue.Reader].
func (s *Store) Streams(ctx context.Context) (streams []queue.Stream, err error) {
	err = s.read(ctx, func(t *txn) {
		for row := range t.rows(`SELECT waiting, scheduled, ready, running, succeeded, failed, cancelled, expired, queue, kind
			FROM jobmill_stream ORDER BY queue, kind`) {
			stream := queue.Stream{Queue: row.ColumnText(8), Kind: row.ColumnText(9), Counts: queue.Counts{}}
			for column, state := range queue.States() {
				stream.Counts[state] = row.ColumnInt(column)
			}
			streams = append(streams, stream)
		}
	})
	return streams, err
}
