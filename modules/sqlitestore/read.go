package sqlitestore

import (
	"context"
	"log/slog"

	"github.com/jobmill/jobmill/modules/queue"
)

// Job implements [queue.Reader].
func (s *Store) Job(ctx context.Context, prefix string, id queue.ID) (*queue.Job, error) {
	return view(ctx, s, prefix, func(t *txn) *queue.Job {
		j := t.own(t.firstJob(selectJobWithPayload+whereID, firstSeq(id), id[:]))
		if j == nil {
			t.fail(queue.ErrNotFound)
			return nil
		}
		job := t.public(j, true)
		if j.flags&hasDetails != 0 {
			for row := range t.rows(`SELECT checkpoint, result FROM jobmill_detail WHERE job = ?`, j.seq) {
				job.Checkpoint, job.Result = blobOf(row, 0), blobOf(row, 1)
			}
			for row := range t.rows(`SELECT attempt, at, level, text FROM jobmill_log WHERE job = ? ORDER BY id`, j.seq) {
				job.Logs = append(job.Logs, queue.LogLine{
					Attempt: row.ColumnInt(0), At: timeOf(row.ColumnInt64(1)), Level: slog.Level(row.ColumnInt(2)), Text: row.ColumnText(3),
				})
			}
		}
		if j.flags&hasGate != 0 {
			job.Parents = t.links(`SELECT parent_id, stream, iif(ended, ended, state), condition FROM jobmill_edge
				LEFT JOIN jobmill_job ON seq = parent AND ended = 0 WHERE child = ? AND condition < 4 ORDER BY parent`, j.seq)
			if batch := t.readGate(j.seq).batch; batch.When != 0 {
				job.Batch = &batch
			}
		}
		if j.flags&hasChildren != 0 {
			job.Children = t.links(`SELECT id, stream, state, condition FROM jobmill_edge JOIN jobmill_job ON seq = child
				WHERE parent = ? AND ended = 0 ORDER BY child LIMIT +?`, j.seq, queue.MaxChildLinks)
		}
		return job
	})
}

func (t *txn) links(query string, args ...any) (links []queue.Link) {
	for row := range t.rows(query, args...) {
		links = append(links, queue.Link{
			ID: idOf(row, 0), Kind: t.stream(row.ColumnInt64(1)).kind, State: stateOf(row.ColumnInt(2)), When: queue.Condition(row.ColumnInt(3)),
		})
	}
	return links
}

// public returns j as a list shows it, with all its errors or only the latest.
func (t *txn) public(j *job, allErrors bool) *queue.Job {
	job := &queue.Job{
		ID: j.id, Kind: j.stream.kind, Queue: j.stream.queue, State: j.state, Priority: j.priority,
		Attempt: j.attempt, MaxAttempts: j.maxAttempts, Crashes: j.crashes, Payload: j.payload, UniqueKey: j.uniqueKey, LimitKey: j.key,
		CreatedAt: timeOf(j.created), StartedAt: timeOrZero(j.started), Node: max(j.worker, 0), At: timeOf(j.at), Deadline: timeOrZero(j.deadline),
		EnteredAt: timeOf(j.entered()),
	}
	if j.flags&hasDetails == 0 {
		return job
	}
	if j.state == queue.Failed {
		job.Failure = queue.FailureID(t.failureOf(j))
	}
	errors := `SELECT attempt, at, text, stack FROM jobmill_error WHERE job = ? ORDER BY id`
	if !allErrors {
		errors += ` DESC LIMIT 1`
	}
	for row := range t.rows(errors, j.seq) {
		job.Errors = append(job.Errors, queue.AttemptError{
			Attempt: row.ColumnInt(0), At: timeOf(row.ColumnInt64(1)), Text: row.ColumnText(2), Stack: row.ColumnText(3),
		})
	}
	for row := range t.rows(`SELECT fraction, message FROM jobmill_detail WHERE job = ? AND fraction IS NOT NULL`, j.seq) {
		job.Progress = &queue.Progress{Fraction: row.ColumnFloat(0), Message: row.ColumnText(1)}
	}
	return job
}

// Result implements [queue.Reader].
func (s *Store) Result(ctx context.Context, prefix string, id queue.ID) ([]byte, error) {
	return view(ctx, s, prefix, func(t *txn) []byte {
		for row := range t.rows(`SELECT result FROM jobmill_detail WHERE job BETWEEN ?1 AND ?1 + 255 AND id = ?2 AND prefix = ?3`, firstSeq(id), id[:], prefix) {
			return blobOf(row, 0)
		}
		return nil
	})
}
